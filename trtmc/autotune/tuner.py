"""Tunes what the cache lacks, and hands the results to kernels and networks."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import math
import numbers
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtmc._base.files import PathLike
from trtmc._base.log import say, warn
from trtmc._base.overwrites import check_output
from trtmc._base.samples import MakeInput
from trtmc._cuda import device
from trtmc._library.module import portable_library
from trtmc._signature.dispatch_table import Choice, mode_key
from trtmc._signature.search import describe_config
from trtmc._tensorrt.kernel_layer import warn_of_default_config
from trtmc._tensorrt.profiles import ShapeRange
from trtmc._tensorrt.tracked_network import track
from trtmc.autotune.buckets import (
    Bucket,
    BucketOf,
    MakeBuckets,
    chosen_for,
    describe_sizes,
    is_covered,
    make_buckets,
)
from trtmc.autotune.cache import Entry, StoredMeasurement, StoredTrial, TuningCache
from trtmc.autotune.contest import Contest, Settings
from trtmc.autotune.networks import problems_of, write_tables
from trtmc.autotune.problem import Problem, described_problem
from trtmc.autotune.remote_bench import RemoteBench
from trtmc.byok.kernel import Kernel, Tuned
from trtmc.errors import TuningError

_Reference = Callable[..., Any]


@dataclass(frozen=True)
class Report:
    """What timing one bucket gave. A config is known by its text, such as `tile=8 stages=2`."""

    kernel: str
    bucket: dict[str, tuple[int, int]]
    sizes: dict[str, int]  # at which it was timed
    best: str
    microseconds: dict[str, float]
    dropped: dict[str, str]  # with the cause


@functools.cache
def library_digest(library: Path) -> bytes:
    return hashlib.sha256(portable_library(library).read_bytes()).digest()


def content_of(kernel: Kernel) -> str:
    assert kernel.search
    own = json.dumps([kernel.signature.split(), kernel.search.record()], sort_keys=True).encode()
    return hashlib.sha256(library_digest(kernel.library) + own).hexdigest()[:32]


def _check_number(name: str, value: Any, bound: str) -> None:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not 0 <= value < math.inf or (value == 0 and bound == "above"):
        raise ValueError(f"{name} is {value!r}; use a number {bound} 0")


class Tuner:
    """Times a kernel's configs for each bucket of sizes, and keeps the best in a cache.

    Candidates run in another process. Inside a `with` block, that process is kept between calls.

    Args:
        cache: A file that holds the results. With none, they last as long as the object.
        measure: True insists on timing, and False only reads the cache. By default, whether there
            is a GPU.
        seconds: A budget for all timing. A later run finishes the buckets that it cut short.
        buckets: The sizes at which buckets end, or a function from a min and a max size to them; or
            a dict of either, by dimension. By default, the powers of 2.
        bucket_of: A function from a size to its bucket, or a dict of them. By default, the next one
            up.
        make_input: Given an input's name, shape and NumPy type, returns its values, or None for
            random ones. It can be a dict by kernel name.
        reference: Given the inputs and scalars by name, returns the right outputs. By default,
            those of the default config are. It can be a dict by kernel name.
        tolerance: The largest error of a sound config. By default, a few units in the last place.
        cold: Whether to empty the L2 cache before each run.
        exhaustive: Whether to time the clear losers to the end too.
        retune: Whether to time again what the cache has.
        timeout: The seconds after which a candidate counts as hung.
        gpu: The name of the GPU whose entries to use. By default this machine's, or the cache's
            only one.

    Attributes:
        reports: For each bucket that it has timed, the `kernel`, `bucket`, `sizes`, the `best`
            config, each one's `microseconds`, and those `dropped` with their causes.

    Raises:
        TuningError: If the cache is damaged.
    """

    def __init__(
        self,
        cache: PathLike | None = None,
        *,
        measure: bool | None = None,
        seconds: float | None = None,
        buckets: MakeBuckets | Mapping[str, MakeBuckets] | None = None,
        bucket_of: BucketOf | Mapping[str, BucketOf] | None = None,
        make_input: MakeInput | Mapping[str, MakeInput] | None = None,
        reference: _Reference | Mapping[str, _Reference] | None = None,
        tolerance: float | None = None,
        cold: bool = True,
        exhaustive: bool = False,
        retune: bool = False,
        timeout: float = 10,
        gpu: str | None = None,
    ) -> None:
        for name, value in (("seconds", seconds), ("tolerance", tolerance)):
            _check_number(name, 0 if value is None else value, "from")
        _check_number("timeout", timeout, "above")
        if (
            cache is not None and measure
        ):  # or another of the inputs would be called a damaged cache
            check_output(cache, "tuning cache")
        self.reports: list[Report] = []
        self._cache, self._measure, self._named_gpu = TuningCache(cache), measure, gpu
        self._seconds = math.inf if seconds is None else seconds
        self._buckets = functools.partial(make_buckets, make=buckets, bucket_of=bucket_of)
        self._settings: Callable[[str], Settings] = lambda name: Settings(
            chosen_for(make_input, name),
            chosen_for(reference, name),
            tolerance,
            exhaustive,
            timeout,
        )
        self._bench, self._holders, self._retune = RemoteBench(cold), 0, retune
        self._timed: set[tuple[Any, ...]] = set()  # the keys of this object's own entries
        self._trials: dict[str, StoredTrial] = {}  # its own, by their keys
        self._warn_once = functools.cache(warn)

    def __enter__(self) -> "Tuner":
        self._holders += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._holders -= 1
        if not self._holders:
            self._bench.close()

    def tune(self, kernel: Kernel, /, **problem: Any) -> Kernel:
        """Tunes a kernel over ranges of sizes, where the cache lacks them.

        Args:
            kernel: One that has a search.
            **problem: By the signature's names: a dimension's size or its `(min, max)`, a type, a
                scalar, True for an optional input, or an input's own values.

        Returns:
            The kernel with all that is known of it, for direct calls and for any network.

        Raises:
            SignatureError: If a size or a type is missing, or does not fit.
            TuningError: If no config is sound, or `measure` is True and there is no GPU.
        """
        if not isinstance(kernel, Kernel) or kernel.search is None:
            raise ValueError(
                f"{getattr(kernel, 'name', kernel)!r} has no search; compile it with one, or give "
                "load_kernel search="
            )
        described = described_problem(kernel, problem)
        if pins := described.usage.pins:
            raise ValueError(f"{kernel.name}: {min(pins)} is what the tuner finds; leave it out")
        self._solve([described])
        return self._tuned(kernel)

    def apply(
        self, network: Any, profiles: Sequence[Mapping[str, ShapeRange]] | None = None
    ) -> None:
        """Tunes a network's kernels, and writes a table of configs into each of their layers.

        `EngineBuilder` and `trtmc.finalize` do this themselves.

        Args:
            network: A TensorRT `INetworkDefinition`.
            profiles: The min, opt and max shapes of the dynamic inputs, for each optimization
                profile. By default, those given to `EngineBuilder`.

        Raises:
            TuningError: If no config is sound, or `measure` is True and there is no GPU.
        """
        tracked = track(network)
        problems = problems_of(tracked, profiles)
        self._solve([each for own in problems.values() for each in own])
        write_tables(tracked, functools.cache(self._tuned))

    def _gpu(self, entries: Sequence[Entry | StoredTrial]) -> str | None:
        if self._named_gpu is not None:
            return self._named_gpu
        if not device.why_no_gpu():
            return device.describe_gpu().name
        if len(names := sorted({each.gpu for each in entries})) > 1:
            raise TuningError(
                f"{self._cache} is for {' and '.join(names)}; name the GPU to build for"
            )
        return names[0] if names else None

    def _entries(self, kernel: Kernel) -> list[Entry]:
        content = content_of(kernel)
        same = [each for each in self._cache.entries if each.function == kernel.function]
        own = [each for each in same if each.content == content]
        if stale := sum(each.kernel == kernel.name and each.content != content for each in same):
            self._warn_once(
                f"{self._cache} has {stale} stale entries, for another build of {kernel.name}; "
                "they are kept, and not used"
            )
        gpu = self._gpu(own)
        if own and not (own := [each for each in own if each.gpu == gpu]):
            self._warn_once(f"{self._cache} has {kernel.name} only for other GPUs than {gpu}")
        return own

    def _tuned(self, kernel: Kernel) -> Kernel:
        fresh = [each.choice for each in self._entries(kernel)]
        taken = {(mode_key(each.mode), *sorted(each.bucket.items())) for each in fresh}
        kept = [
            c
            for c in kernel._tuned.choices
            if (mode_key(c.mode), *sorted(c.bucket.items())) not in taken
        ]
        return dataclasses.replace(kernel, _tuned=Tuned(fresh + kept))

    def _lacks(self, problem: Problem, bucket: Bucket, choices: Sequence[Choice]) -> bool:
        covers = [each.bucket for each in problem.usage.relevant(choices)]
        return not is_covered(bucket.ranges, covers) and bool(problem.points(bucket))

    def _final(self, kernel: Kernel) -> list[Choice]:
        """Returns the results that need no more timing."""
        return [
            each.choice
            for each in self._entries(kernel)
            if each.key in self._timed or (each.complete and not self._retune)
        ]

    def _solve(self, problems: Sequence[Problem]) -> None:
        self._cache.refresh()
        distinct = {
            (content_of(p.kernel), p.kernel.function, mode_key(p.usage.mode), *p.ranges.items()): p
            for p in problems
        }
        work = [
            (p, bucket)
            for p in distinct.values()
            for bucket in self._buckets(p.ranges, key=p.usage.search.key)
        ]
        final = functools.cache(self._final)
        work = [(p, bucket) for p, bucket in work if self._lacks(p, bucket, final(p.kernel))]
        if work and self._can_measure():
            self._cache.check_writable()
            with self, self._spending() as deadline:
                for done, (problem, bucket) in enumerate(work):
                    now = time.monotonic()
                    if now >= deadline:
                        warn(f"The time for tuning is spent, with {len(work) - done} buckets to go")
                        break
                    if self._lacks(problem, bucket, self._final(problem.kernel)):
                        own = now + (deadline - now) / (len(work) - done)
                        self._time(problem, bucket, own, f"{done + 1}/{len(work)}")
        known = functools.cache(self._tuned)
        for problem, bucket in work:
            if self._lacks(problem, bucket, known(problem.kernel)._tuned.choices):
                warn_of_default_config(problem.kernel.name)

    def _can_measure(self) -> bool:
        if self._measure is False:
            return False
        cause = device.why_no_gpu()
        if not cause and self._named_gpu not in (None, own := device.describe_gpu().name):
            cause = f"this one is {own}, not {self._named_gpu}"
        if cause and self._measure:
            raise TuningError(f"tuning needs a GPU, and {cause}")
        return not cause

    @contextlib.contextmanager
    def _spending(self) -> Iterator[float]:
        start = time.monotonic()
        try:
            yield start + self._seconds
        finally:
            self._seconds -= time.monotonic() - start

    def _time(self, problem: Problem, bucket: Bucket, deadline: float, progress: str) -> None:
        kernel, points = problem.kernel, problem.points(bucket)
        title = f"Tuning {kernel.name} {progress}, {describe_sizes(bucket.ranges)}"
        configs = problem.usage.allowed_throughout(bucket.ranges)
        if not configs:
            warn(f"{title}: the rule allows no config at all of these sizes; cut them finer")
            return
        settings = self._settings(kernel.name)
        contest = Contest(self._bench, problem, configs, points, settings, deadline)
        winner, names = contest.run(), list(map(describe_config, configs))
        dropped = {names[i]: cause for i, cause in contest.faults.items()}
        for name, cause in dropped.items():
            warn(f"{title}: dropped {name}: {cause}")
        if winner is None:
            return
        times = {names[i]: statistics.median(each) for i, each in contest.samples.items() if each}
        entry = Entry(
            kernel.name,
            kernel.function,
            content_of(kernel),
            device.describe_gpu().name,
            **problem.usage.mode,
            bucket={name: list(ends) for name, ends in bucket.ranges.items()},
            config=configs[winner],
            microseconds=round(times[names[winner]], 2),
            complete=contest.complete,
        )
        self._cache.add(entry)
        self._timed.add(entry.key)
        self.reports.append(
            Report(kernel.name, bucket.ranges, points[0], names[winner], times, dropped)
        )
        cut = "" if contest.complete else ", cut short"
        say(f"{title}: {names[winner]}, {entry.microseconds} us, the best of {len(times)}{cut}")


def with_cached_configs(tuner: Tuner, kernel: Kernel) -> Kernel:
    """Returns a kernel with all that a tuner's cache has for it, at any sizes. It times nothing."""
    tuner._cache.refresh()
    return tuner._tuned(kernel)


def stored_trial(tuner: Tuner, key: str) -> StoredTrial | None:
    """Returns what a trial gave on the tuner's GPU, unless it is to be timed again."""
    if key in tuner._trials or tuner._retune:
        return tuner._trials.get(key)
    found = [each for each in tuner._cache.trials if each.key == key]
    gpu = tuner._gpu(found)
    return next((each for each in found if each.gpu == gpu), None)


def store_trial(tuner: Tuner, key: str, kernel: str, measurements: list[StoredMeasurement]) -> None:
    """Remembers a trial. The cache gets it only if its kernels could be tuned to the end."""
    tuner._trials[key] = trial = StoredTrial(kernel, key, tuner._gpu([]) or "", measurements)
    if tuner._can_measure() and tuner._seconds == math.inf:
        tuner._cache.check_writable()
        tuner._cache.add(trial)
