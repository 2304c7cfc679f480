"""Builds the engines of several bundles side by side, each in a process of its own."""

import concurrent.futures
import contextlib
import dataclasses
import itertools
import multiprocessing
import os
import time
from collections.abc import Iterable

from trtmc._build import builder, reading
from trtmc._build.request import BuildRequest
from trtmc._bundle.bundle import EngineFacts

_Built = tuple[reading.Model, EngineFacts, bytes]

_BYTES_A_BUILD = 9 << 30  # it takes 6 GiB, and the other parts are building too


def _build(request: BuildRequest, index: int) -> _Built:
    start = time.monotonic()
    with open(f"{request.output_path}.{index}.log", "w", 1) as log, contextlib.redirect_stderr(log):
        model = reading.read_model(request)
        network = next(itertools.islice(model.networks, index, None))
        facts, plan = builder.build_engine(request, model, network, index, {})
        print(f"It took {time.monotonic() - start:.0f} s", file=log)
    return dataclasses.replace(model, networks=iter(())), facts, bytes(plan)


def _build_apart(request: BuildRequest, index: int) -> _Built:
    """Its process ends with it, and so frees the builder's memory."""
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, spawn) as process:
        return process.submit(_build, request, index).result()


def build_bundles(bundles: Iterable[tuple[BuildRequest, BuildRequest]], reuse: bool) -> None:
    """Builds each pair: the request for the prefill engine, and that for the rest of a bundle."""
    bundles = [pair for pair in bundles if not (reuse and os.path.exists(pair[1].output_path))]
    jobs = dict.fromkeys((request, i) for pair in bundles for i, request in enumerate(pair))
    room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _BYTES_A_BUILD
    with concurrent.futures.ThreadPoolExecutor(
        min(len(os.sched_getaffinity(0)), room) or 1
    ) as pool:
        futures = {job: pool.submit(_build_apart, *job) for job in jobs}
        for pair in bundles:
            built = [futures[request, i].result() for i, request in enumerate(pair)]
            builder.write_model(pair[1], built[1][0], [each[1:] for each in built])
