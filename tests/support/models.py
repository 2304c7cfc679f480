"""Builds a small checkpoint, and holds its logits against a reference's."""

import collections

import numpy as np
import pytest

import trtmc
from tests.support.engines import need_builder, need_gpu
from trtmc import graph
from trtmc._build.engine_facts import describe_engine
from trtmc._bundle.bundle import Bundle
from trtmc._cuda import device
from trtmc._tensorrt.plan_contents import stored_layers
from trtmc.errors import VerificationError
from trtmc.graph.changes import BlockTrial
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


def let_swaps_gain(monkeypatch, but=(), blocks_lose=None, failing=(), builds=False):
    """Nothing is timed, so it needs no GPU to build, and no swap is left out by chance.

    The kernels whose names start with one of `but` lose on their own, and those of `failing`
    fail. A trial of blocks loses if
    it has one of `blocks_lose`, by default the same, and otherwise the more kernels the better.
    Returns the kernels of each trial of blocks, which with `builds` is really built.
    """
    tried, build_blocks = [], BlockTrial.build

    def run(trial, *_):
        name = trial.record.kernel.name.removeprefix("trtmc.")
        if name.startswith(failing):
            raise VerificationError("it is wrong")
        return [graph.Measurement({"x": ()}, 0, 0.5 if name.startswith(but) else 2, 1)]

    def build(trial):
        tracked = trial._tracked
        if builds:
            names = [each.kernel for each in stored_layers(build_blocks(trial).plan)]
        else:
            names = [each.kernel for each in describe_engine(tracked, "").kernel_layers]
        tried.append(collections.Counter(name.removeprefix("trtmc.") for name in names))
        return tried[-1]

    def compare(_, __, kernels):
        loses = any(
            name.startswith(but if blocks_lose is None else blocks_lose) for name in kernels
        )
        return [graph.Measurement({"x": ()}, 0, 999, 1000 if loses else 999 - kernels.total())]

    monkeypatch.setattr(graph.verification.Trial, "run_over_range", run)
    monkeypatch.setattr(BlockTrial, "build", build)
    monkeypatch.setattr(BlockTrial, "compare", compare)
    if device.why_no_gpu():
        monkeypatch.setattr("trtmc._tensorrt.adapter.TensorRT.require_gpu", lambda _: None)
        monkeypatch.setattr("trtmc.byok.shipped.runs_here", lambda _: True)
    return tried
