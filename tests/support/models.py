"""Builds a small checkpoint, and holds its logits against a reference's."""

import numpy as np
import pytest

import trtmc
from tests.support.engines import need_builder, need_gpu
from trtmc.runtime import TextGenerator


def build(folder, **options):
    need_builder()
    trtmc.build(trtmc.BuildRequest(folder, folder / "bundle", optimization_level=0, **options))
    return folder / "bundle"


def check_logits(bundle, reference, rng, tolerance, capacity=48):
    need_gpu()
    generator = TextGenerator(bundle)
    tokens = rng.integers(0, 256, capacity).tolist()
    expected = reference(tokens)
    for length in (30, 1, capacity):
        found = [generator.prefill(tokens[:length]), *map(generator.step, tokens[length:])]
        assert np.abs(found - expected[length - 1 :]).max() < tolerance * expected.std()
    with pytest.raises(ValueError, match=f"{capacity + 1} tokens, but the bundle holds {capacity}"):
        generator.step(0)
