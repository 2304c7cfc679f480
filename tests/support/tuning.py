"""Entries of a tuning cache, for a machine that cannot time any."""

import dataclasses

from trtmc.autotune.cache import Entry, TuningCache
from trtmc.autotune.problem import described_problem
from trtmc.autotune.tuner import content_of


def add_entry(path, kernel, config, gpu="GPU A", microseconds=1.5, **problem):
    """`problem` is as for Tuner.tune, and its ranges are the bucket."""
    described = described_problem(kernel, problem)
    bucket = {name: list(ends) for name, ends in described.ranges.items()}
    entry = Entry(
        *(kernel.name, kernel.function, content_of(kernel), gpu),
        **described.usage.mode,
        bucket=bucket,
        config=config,
        microseconds=microseconds,
    )
    TuningCache(path).add(entry)
    return entry


def without_search(kernel):
    """Its parts are then plain scalars, which no rule restricts."""
    return dataclasses.replace(kernel, search=None)
