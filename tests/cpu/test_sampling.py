import numpy as np
import pytest

from trtmc.errors import TrtmcError
from trtmc.runtime.sampling import Sampling

CHANCES = np.array([0.1, 0.4, 0.05, 0.3, 0.15])


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [0, 1, 0, 0, 0]),
        ({"temperature": 0, "top_k": 3}, [0, 1, 0, 0, 0]),
        ({"temperature": 1e-320}, [0, 1, 0, 0, 0]),
        ({"temperature": 1}, CHANCES),
        ({"temperature": 0.5}, CHANCES**2),
        ({"top_k": 2}, CHANCES * [0, 1, 0, 1, 0]),
        ({"top_k": 99}, CHANCES),
        ({"top_p": 0.8}, CHANCES * [0, 1, 0, 1, 1]),
        ({"top_p": 1}, CHANCES),
        ({"top_k": 3, "top_p": 0.8}, CHANCES * [0, 1, 0, 1, 0]),
    ],
)
def test_tokens_come_as_often_as_they_should(rng, options, weights):
    sampling, logits = Sampling(**options), np.log(CHANCES).astype(np.float32) - 100
    counts = np.bincount([sampling.choose(logits, rng) for _ in range(4000)], minlength=5)
    np.testing.assert_allclose(counts / 4000, weights / np.sum(weights), atol=0.025)
    assert list(counts > 0) == [each > 0 for each in weights]


def test_logits_that_are_not_numbers(rng):
    with pytest.raises(TrtmcError, match="not finite"):
        Sampling().choose(np.array([1, np.nan, 2]), rng)
