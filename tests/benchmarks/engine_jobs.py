"""Builds the engines of several bundles side by side, each in a process of its own."""

import concurrent.futures
import contextlib
import dataclasses
import itertools
import multiprocessing
import os
import time

from trtmc import builder


def _build(request, index):
    start = time.monotonic()
    with open(f"{request.output_path}.{index}.log", "w", 1) as log, contextlib.redirect_stderr(log):
        model = builder.read_model(request)
        network = next(itertools.islice(model.networks, index, None))
        facts, plan = builder.build_engine(request, network, index, {})
        print(f"It took {time.monotonic() - start:.0f} s", file=log)
    return dataclasses.replace(model, networks=None), facts, bytes(plan)


def build_bundles(bundles, reuse):
    """Each is the request for its prompt engine, and that for its step engine and its path."""
    bundles = [pair for pair in bundles if not (reuse and os.path.exists(pair[1].output_path))]
    jobs = dict.fromkeys((request, i) for pair in bundles for i, request in enumerate(pair))
    spawn, cores = multiprocessing.get_context("spawn"), len(os.sched_getaffinity(0))
    with concurrent.futures.ProcessPoolExecutor(min(len(jobs) or 1, cores), spawn) as pool:
        futures = {job: pool.submit(_build, *job) for job in jobs}
        for pair in bundles:
            built = [futures[request, i].result() for i, request in enumerate(pair)]
            builder.write_model(pair[1], built[1][0], [each[1:] for each in built])
