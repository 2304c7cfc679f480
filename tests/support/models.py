"""Builds a small checkpoint, and holds its logits against a reference's."""

import collections

import numpy as np
import pytest

import trtmc
from tests.support.engines import need_builder, need_gpu
from trtmc import graph
from trtmc._bundle.bundle import Bundle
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


def kernels_in(bundle):
    return [
        collections.Counter(each.kernel.removeprefix("trtmc.") for each in engine.kernel_layers)
        for engine in Bundle(bundle).manifest.engines
    ]


def let_swaps_gain(microseconds, monkeypatch, but=()):
    """Nothing is timed, so it needs no GPU to build, and no swap is left out by chance."""

    def run(trial, *_):
        loses = trial.record.kernel.name.removeprefix("trtmc.").startswith(but)
        return [graph.Measurement({"x": ()}, 0, 0.5 if loses else 1 + microseconds, 1)]

    monkeypatch.setattr(graph.verification.Trial, "run_over_range", run)
    monkeypatch.setattr("trtmc._tensorrt.adapter.TensorRT.require_gpu", lambda _: None)
