"""One bucket's candidates: each is checked, the sound ones race, and the winner is rechecked."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtmc._base.dtypes import DType
from trtmc._base.samples import MakeInput, default_tolerance
from trtmc._library.module import portable_library
from trtmc._signature.call import Call
from trtmc._signature.search import Config, describe_config
from trtmc.autotune.buckets import describe_sizes
from trtmc.autotune.problem import Problem, Sizes
from trtmc.autotune.remote_bench import Lost, RemoteBench
from trtmc.errors import TuningError

ROUNDS = 31
_SURE_ROUNDS = 3  # enough for a winner that has no rival left
# From a round on: how far behind the leader a candidate may be, and how many go on.
_CUTS = {1: (1.2, 16), 2: (1.1, 8), 3: (1.06, 6), 5: (1.04, 4), 9: (1.02, 3), 15: (1.0, 1)}
_SET_UP_SECONDS = 600


@dataclass(frozen=True)
class Settings:
    make_input: MakeInput | None
    reference: Callable[..., Any] | None
    tolerance: float | None
    exhaustive: bool
    timeout: float


def survivors(samples: dict[int, list[float]]) -> list[int]:
    """Returns the candidates that go on to the next round.

    Noise only adds time, so a candidate's best is held against the leader's median.
    """
    margin, count = _CUTS[max(n for n in _CUTS if n <= min(map(len, samples.values())))]
    ranked = sorted(samples, key=lambda each: statistics.median(samples[each]))
    bar = margin * statistics.median(samples[ranked[0]])
    return [each for each in ranked if min(samples[each]) <= bar][:count]


class Contest:
    """Finds the fastest sound config for one bucket.

    Candidates are known by their place in `configs`, whose first is the default.
    """

    def __init__(
        self,
        bench: RemoteBench,
        problem: Problem,
        configs: Sequence[Config],
        points: Sequence[Sizes],
        settings: Settings,
        deadline: float,
    ) -> None:
        self._bench, self._problem, self._settings = bench, problem, settings
        self._configs, self._points, self._deadline = configs, points, deadline
        self._ready: Sizes | None = None  # what the bench is set up for
        self.samples: dict[int, list[float]] = {}
        self.faults: dict[int, str] = {}
        self.complete = True

    def run(self) -> int | None:
        """Returns the winner, or None if time ran out before there was one."""
        for each in range(len(self._configs)):
            if not (self.samples and self._is_late()) and self._passes(each, self._points[0]):
                self.samples[each] = []
        while self.samples:
            if (winner := self._race()) is None:
                continue
            failed = next((p for p in self._points[::-1] if not self._passes(winner, p)), None)
            if failed is None:
                return winner
            for each in list(self.samples):  # a shape that trips one often trips many
                self._passes(each, failed)
        if not self.complete:
            return None
        causes = (
            f"{describe_config(self._configs[i])}: {cause}" for i, cause in self.faults.items()
        )
        raise self._error(f"no config is sound; {next(causes)}")

    def _error(self, cause: str) -> TuningError:
        return TuningError(f"{self._problem.kernel.name} cannot be tuned: {cause}")

    def _is_late(self) -> bool:
        self.complete &= time.monotonic() < self._deadline
        return not self.complete

    def _ask(self, seconds: float, method: str, *arguments: Any) -> Any:
        try:
            return self._bench.ask(seconds, method, *arguments)
        except Lost:
            self._ready = None
            raise

    def _spec(self, candidate: int) -> str:
        return self._problem.spec(self._configs[candidate])

    def _drop(self, candidate: int, sizes: Sizes, cause: object) -> None:
        self.samples.pop(candidate, None)
        self.faults[candidate] = f"at {describe_sizes(sizes)}, {cause}"

    def _passes(self, candidate: int, sizes: Sizes) -> bool:
        self._set_up(sizes)
        try:
            fault = self._ask(self._settings.timeout, "check", self._spec(candidate))
        except Lost as error:
            fault = str(error)
        if fault:
            self._drop(candidate, sizes, fault)
        return not fault

    def _race(self) -> int | None:
        """Times the candidates. Returns the fastest, or None if all in the race were dropped."""
        running = list(self.samples)
        for each in running:
            self.samples[each] = []
        for done in range(1, ROUNDS + 1):
            self._sample(running[done % len(running) :] + running[: done % len(running)])
            running = [each for each in running if each in self.samples]
            if not running:
                return None
            if not self._settings.exhaustive:
                running = survivors({each: self.samples[each] for each in running})
                if len(running) == 1 and done >= _SURE_ROUNDS:
                    break
            if done < ROUNDS and self._is_late():
                break
        return min(running, key=lambda each: statistics.median(self.samples[each]))

    def _sample(self, candidates: Sequence[int]) -> None:
        self._set_up(self._points[0])
        known = [self.samples[each][-1] for each in candidates if self.samples[each]]
        seconds = self._settings.timeout * (1 + len(candidates) - len(known)) + 1e-5 * sum(known)
        try:
            times = self._ask(seconds, "sample", list(map(self._spec, candidates)))
        except Lost as error:
            if len(candidates) == 1:
                self._drop(candidates[0], self._points[0], error)
                return
            # One that fails only now and then must not be chosen, so it has to be found.
            before = len(self.samples)
            for each in (each for _ in range(ROUNDS) for each in candidates):
                if each in self.samples:
                    self._sample([each])
            if len(self.samples) == before:
                raise self._error(f"a config is faulty now and then: {error}") from None
            return
        for each, microseconds in zip(candidates, times, strict=True):
            self.samples[each].append(microseconds)

    def _set_up(self, sizes: Sizes) -> None:
        if self._ready == sizes:
            return
        kernel, call = self._problem.kernel, self._problem.call_at(sizes)
        tolerances = [self._tolerance(call, each.dtype) for each in call.outputs]
        what = "the reference" if self._settings.reference else describe_config(self._configs[0])
        for positive in (False, True):  # the second, for a kernel with a root or a logarithm
            values = self._problem.values(call, self._settings.make_input, positive)
            library = portable_library(kernel.library)
            try:
                self._ask(_SET_UP_SECONDS, "set_up", library, kernel.function, call, values)
            except Lost as error:
                raise self._error(f"in setting up {describe_sizes(sizes)}, {error}") from None
            source = self._references(call, values) if self._settings.reference else self._spec(0)
            try:
                patience = self._settings.timeout if isinstance(source, str) else _SET_UP_SECONDS
                fault = self._ask(patience, "expect", source, tolerances)
            except Lost as error:
                fault = str(error)
                break
            if not fault:
                self._ready = sizes
                return
        raise self._error(
            f"the others are checked against {what}, but at {describe_sizes(sizes)}, {fault}; "
            "mend that, or give the tuner a reference or make_input"
        )

    def _tolerance(self, call: Call, dtype: DType) -> float:
        if self._settings.tolerance is not None:
            return self._settings.tolerance
        # An 8-bit input is exact in any arithmetic, so it excuses no error.
        return default_tolerance([dtype, *(t.dtype for t in call.inputs if t.dtype.bits > 8)])

    def _references(self, call: Call, values: Sequence[np.ndarray]) -> list[np.ndarray]:
        assert self._settings.reference
        inputs = {
            t.name: np.resize(v, t.type.shape) for t, v in zip(call.inputs, values, strict=True)
        }
        results = self._settings.reference(**inputs, **self._problem.usage.mode["scalars"])
        results = results if isinstance(results, tuple | list) else [results]
        shapes = [each.type.shape for each in call.outputs]
        for i, own in enumerate(call.outputs if len(results) == len(shapes) else ()):
            if own.count is not None:  # past its count, it stays poisoned on both sides
                shapes[i] = min(int(results[own.count]), shapes[i][0]), *shapes[i][1:]
        if list(map(np.shape, results)) != shapes:
            raise ValueError(
                f"the reference gives the shapes {list(map(np.shape, results))}, not {shapes}"
            )
        return [
            np.asarray(r).astype(t.dtype.numpy) for r, t in zip(results, call.outputs, strict=True)
        ]
