"""Checks a kernel on many shapes, and narrows a failure down to the smallest."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtmc._base.files import PathLike
from trtmc._base.samples import (
    MakeInput,
    default_tolerance,
    given_values,
    index_limit,
    random_values,
)
from trtmc._check.memory import check_memory
from trtmc._check.references import Reference, run_reference
from trtmc._check.saved_calls import read_saved_call
from trtmc._check.sizes import ANY_SIZE, Sizes, awkward_sizes, smaller_sizes
from trtmc._check.values import compare, describe_elements
from trtmc._cuda import device
from trtmc._signature.call import Call
from trtmc._signature.dispatch_table import truth_of
from trtmc._signature.expressions import Name
from trtmc._signature.model import Signature
from trtmc._signature.shape_tensors import scalars_of_extents
from trtmc.autotune.buckets import describe_sizes
from trtmc.autotune.problem import Problem, described_problem, dimensions_of
from trtmc.byok.kernel import Kernel, call_of, signature_of
from trtmc.errors import SignatureError, TrtmcError, VerificationError

_MAX_ELEMENTS = 1 << 22  # of a call's tensors, unless its sizes leave no choice
_MAX_NARROWING_RUNS = 256


def checked_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not 0 <= tolerance < np.inf:
        raise ValueError(f"the tolerance is {tolerance}; use a number from 0 up")


def _counted(signature: Signature, outputs: list[np.ndarray]) -> dict[str, np.ndarray]:
    named = {spec.name: each for spec, each in zip(signature.outputs, outputs, strict=True)}
    counts = {spec.name: signature.count_of(spec) for spec in signature.outputs}
    return {n: each[: int(named[c])] if (c := counts[n]) else each for n, each in named.items()}


def check_call(
    kernel: Kernel,
    call: Call,
    named: Mapping[str, Any],
    reference: Reference | None,
    tolerance: float | None,
) -> tuple[dict[str, np.ndarray], float | None]:
    """Runs one call between guard bands. Returns its outputs, and their largest error.

    `named` has all the arguments, with an array for each input.
    """
    signature, parts = signature_of(kernel), kernel.search.names if kernel.search else ()
    found = _counted(
        signature, check_memory(kernel.name, call, [named[x.name] for x in call.inputs])
    )
    if reference is None:
        return found, None
    given = {each.name: named[each.name] for each in signature.parameters if each.name not in parts}
    expected = run_reference(reference, scalars_of_extents(signature, given))
    compared = [
        each for each in call.outputs if len(expected) == len(found) or each.at_most is None
    ]
    if len(expected) != len(compared):
        raise ValueError(
            f"the reference returns {len(expected)} outputs, and not {', '.join(found)}"
        )
    errors = []
    # An 8-bit input is exact in any arithmetic, so it excuses no error.
    inputs = [each.dtype for each in call.inputs if each.dtype.bits > 8]
    for output, right in zip(compared, expected, strict=True):
        usual = default_tolerance([output.dtype, *inputs]) if output.dtype.is_float else None
        own = usual if tolerance is None else tolerance
        errors.append(compare(output.name, found[output.name], right, own, "the reference gives"))
    return found, max(errors)


def _has_context() -> bool:
    try:
        device.call("cuCtxSynchronize")
    except TrtmcError:
        return False
    return True


@dataclass
class _Case:
    """One choice of types and of optional inputs, over ranges of sizes."""

    problem: Problem
    reference: Reference | None
    tolerance: float | None
    make_input: MakeInput | None

    def __post_init__(self) -> None:
        problem = self.problem
        values: dict[str, Any] = {n: v for n, v in problem.arguments.items() if type(v) is int}
        values |= {name: Name(name) for name in problem.ranges}
        self.admitted = truth_of(signature_of(problem.kernel).conditions, values)

    def call(self, sizes: Sizes) -> Call:
        return call_of(self.problem.kernel, self.problem.named(sizes))

    def points(self) -> list[Sizes]:
        """Returns the sizes to check, the smallest tensors first."""
        weighed, refusal = (
            [],
            SignatureError(f"{self.problem.kernel.name} takes none of these sizes"),
        )
        for sizes in awkward_sizes(self.admitted, self.problem.ranges):
            try:
                call = self.call(sizes)
            except SignatureError as error:
                refusal = error
                continue
            tensors = *call.inputs, *call.outputs, *call.workspaces
            weighed.append((sum(math.prod(each.type.shape) for each in tensors), sizes))
        if not weighed:
            raise refusal
        weighed.sort(key=lambda each: each[0])
        return [sizes for count, sizes in weighed if count <= max(_MAX_ELEMENTS, 8 * weighed[0][0])]

    def _inputs(self, call: Call, positive: bool) -> dict[str, np.ndarray]:
        rng, shapes = np.random.default_rng(0), {x.name: x.type.shape for x in call.inputs}
        found = {}
        for each in call.inputs:
            name, shape = each.name, shapes[each.name]
            if name in self.problem.constants:
                found[name] = self.problem.constants[name].reshape(shape)
            elif (given := given_values(self.make_input, name, shape, each.dtype)) is not None:
                found[name] = given
            else:
                limit = index_limit(name, each.dtype, shapes)
                found[name] = random_values(rng, each.dtype, shape, limit, positive)
        return found

    def run(self, sizes: Sizes, positive: bool = False) -> dict[str, np.ndarray]:
        call = self.call(sizes)
        named = self.problem.arguments | self._inputs(call, positive)
        return check_call(self.problem.kernel, call, named, self.reference, self.tolerance)[0]

    def fault(self, sizes: Sizes) -> str | None:
        try:
            if any(np.isnan(each).any() for each in self.run(sizes).values()):
                self.run(
                    sizes, positive=True
                )  # a root or a logarithm would leave little to compare
        except VerificationError as error:
            return str(error)
        except SignatureError:  # a search's rule allows no config here
            pass
        return None

    def smallest_failure(self, sizes: Sizes, fault: str) -> tuple[Sizes, str]:
        """An illegal address ends the search, as nothing more can run in this process."""
        tried: list[Sizes] = []
        while _has_context():
            for smaller in smaller_sizes(self.admitted, self.problem.ranges, sizes):
                if smaller not in tried and len(tried) < _MAX_NARROWING_RUNS:
                    tried.append(smaller)
                    if own := self.fault(smaller):
                        sizes, fault = smaller, own
                        break
            else:
                break
        return sizes, fault

    def describe(self, sizes: Sizes) -> str:
        inputs = ", ".join(f"{each.name}: {each.type}" for each in self.call(sizes).inputs)
        return f"{describe_sizes(sizes)} ({inputs})".lstrip()


def _problems(kernel: Kernel, given: Mapping[str, Any]) -> Iterator[Problem]:
    """Yields one for each combination of types, with no optional input and with all."""
    signature = signature_of(kernel)
    arrays = [each for each in signature.inputs if isinstance(given.get(each.name), np.ndarray)]
    free = {x.dtype for x in signature.inputs if isinstance(x.dtype, str) and not x.optional}
    free -= {*given, *(each.dtype for each in arrays)}
    choices = {name: dict(signature.type_choices).get(name, ["fp32"]) for name in sorted(free)}
    optional = [each.name for each in signature.inputs if each.optional and each.name not in given]
    fixed = {name for each in arrays for name in dimensions_of(signature, each)}
    for types in itertools.product(*choices.values()):
        for present in dict.fromkeys([(), tuple(optional)]):
            own = (
                dict(zip(choices, types, strict=True)) | dict.fromkeys(present, True) | dict(given)
            )
            inputs = (x for x in signature.inputs if not x.optional or own.get(x.name) is True)
            names = {name for each in inputs for name in dimensions_of(signature, each)}
            unused = (
                {n for x in signature.inputs for n in dimensions_of(signature, x)} - names - fixed
            )
            settings = dict.fromkeys(names - fixed, ANY_SIZE) | own
            yield described_problem(kernel, {n: v for n, v in settings.items() if n not in unused})


def check(
    kernel: Kernel,
    reference: Reference | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    replay: PathLike | None = None,
    tolerance: float | None = None,
    make_input: MakeInput | None = None,
) -> list[dict[str, int]]:
    """Checks a kernel on awkward shapes within its signature, between guard bands, with no engine.

    It tries each of the signature's types, and both with and without the optional inputs.

    Args:
        kernel: From `trtmc.load_kernel`.
        reference: A NumPy or torch function that takes the inputs and scalars, and returns the
            right outputs. By default the kernel's own. With none, only memory is checked.
        settings: By the signature's names: a scalar, a dimension's size or its `(min, max)`, a
            type, True or None for an optional input, an input's own values, or a part of a search.
        replay: A folder that a failing layer has saved. Only that call is checked, and a NaN in an
            output is then a fault too.
        tolerance: The largest error to accept. By default, a few units in the last place.
        make_input: Given an input's name, shape and NumPy type, returns its values, or None for
            random ones.

    Returns:
        The dimensions' sizes in each call that was checked.

    Raises:
        VerificationError: If the kernel gives a wrong value, or touches memory that is not its own.
            The message has the smallest failing shape that was found, and where the values lie.
        SignatureError: If the settings do not fit the signature.
        TrtmcError: If there is no GPU.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must come from trtmc.load_kernel, and not be {kernel!r}")
    checked_tolerance(tolerance)
    given = (read_saved_call(replay, kernel) if replay is not None else {}) | dict(settings or {})
    reference = reference or kernel.reference
    cases = [_Case(each, reference, tolerance, make_input) for each in _problems(kernel, given)]
    work = [(case, sizes) for case in cases for sizes in case.points()]
    device.activate()
    for case, sizes in work:
        fault = case.fault(sizes)
        if replay is not None and not fault:
            nans = {name: np.isnan(each) for name, each in case.run(sizes).items()}
            faults = (describe_elements(m, f"the output {n!r}") for n, m in nans.items() if m.any())
            fault = next((f"it has NaN in {each}" for each in faults), None)
        if fault:
            sizes, fault = case.smallest_failure(sizes, fault)
            raise VerificationError(f"{kernel.name} is faulty at {case.describe(sizes)}: {fault}")
    return [sizes for _, sizes in work]
