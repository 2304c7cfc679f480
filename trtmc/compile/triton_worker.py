"""The process that imports a Triton script, and writes ARCHITECTURE.json and its cubins."""

import hashlib
import inspect
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompilationError

from trtmc._signature.expressions import to_record
from trtmc._signature.search import Config, describe_config, listed_search
from trtmc.compile.assumed_gpu import AssumedGpu
from trtmc.compile.launch_plan import Planner, variants_of
from trtmc.compile.parameters import Record
from trtmc.compile.scripts import chosen_search, serve
from trtmc.compile.triton_constants import Constants
from trtmc.compile.triton_decorators import OPTIONS, Decorated, choose_kernel, kernels_in
from trtmc.compile.triton_jobs import MAX_VARIANTS, MULTIPLE, Job, jobs_of
from trtmc.errors import CompileError


def _source(
    kernel: Any, free: list[Any], constants: dict[str, Any], job: Job, multiples: list[int]
) -> Any:
    types, values = dict.fromkeys(kernel.arg_names, "constexpr"), dict(constants)
    for parameter, kind in zip(free, job.kinds, strict=True):
        if parameter.name in values:
            continue
        own = parameter.annotation_type
        if kind is None:
            values[parameter.name] = None
        elif own and kind[0] == "*" and own.replace("*k", "*") in (kind, kind.replace("u1", "i1")):
            types[parameter.name] = own  # `*k` points to constants
        elif (
            own
            and (own[0] in "iu") == (kind[0] in "iu")
            and own not in ("fp16", "bf16")
            and kind[0] != "*"
        ):
            types[parameter.name] = own
        elif own:
            raise CompileError(
                f"{parameter.name} is annotated {own}, but the signature passes {kind}"
            )
        else:
            types[parameter.name] = kind
    hints = {(free[i].num,): [["tt.divisibility", MULTIPLE]] for i in multiples if job.kinds[i]}
    return ASTSource(kernel, types, values, hints)


def _located(error: BaseException, kernels: Mapping[str, Decorated]) -> str:
    """Describes an error with its line in the file. Triton counts from the start of a function."""
    while isinstance(error.__cause__, CompilationError):
        error = error.__cause__
    assert isinstance(error, CompilationError)
    cause = error.error_message or error.__cause__ or ""
    for kernel in (each.function for each in kernels.values()):
        if kernel.src == error.src and hasattr(error.node, "lineno"):
            lines, first = inspect.getsourcelines(kernel.fn)
            start = next(i for i, line in enumerate(lines) if line.lstrip().startswith("def "))
            index = start + error.node.lineno - 1
            return f"{inspect.getfile(kernel.fn)}:{first + index}: {cause}\n{lines[index]}"
    return f"{error}\n{cause}"


def _autotuned(kernel: Decorated, given: Mapping[str, Any]) -> list[Config]:
    """Returns the decorator's configs, less what is given. There are none if that fixes them."""
    configs = kernel.configs() if kernel.autotuner else []
    constants = {name for each in configs for name in each if name not in OPTIONS}
    if not configs or (constants and constants <= given.keys()):
        return []
    if hooks := kernel.hooks():
        raise CompileError(
            f"@triton.autotune has a {hooks[0]}, which cannot run without Python; to compile "
            "without it, give the constants with --define, or a search"
        )
    left = ({name: value for name, value in each.items() if name not in given} for each in configs)
    return list({describe_config(each): each for each in left}.values())


@dataclass
class _Compiler:
    """One kernel, for one architecture."""

    kernels: Mapping[str, Decorated]
    request: Record
    target: str
    folder: Path

    def __post_init__(self) -> None:
        request = self.request
        self.kernel = kernel = choose_kernel(self.kernels, request["kernel"])
        self.planner = Planner(request["signature"], request["is_one_of_several"])
        self.search, _ = variants_of(
            chosen_search(kernel.search, request["search"]), self.planner.signature
        )
        given = request["constants"]
        self.listed = [] if self.search else _autotuned(kernel, given)
        if len(self.listed) == 1:
            given = self.listed[0] | given
        parts = self.search.compiled if self.search else self.listed[0] if self.listed[1:] else ()
        # Of several launches, each takes only those parts of their search that it has.
        own = (*kernel.function.arg_names, *OPTIONS)
        if not request["is_one_of_several"] and (unknown := set(parts).difference(own)):
            raise CompileError(f"{kernel.function.__name__} has no parameter {min(unknown)!r}")
        self.constants = Constants(kernel, self.planner, given, list(parts))
        if self.listed[1:]:
            key = (
                n for each in kernel.autotuner.keys for n in self.constants.dimensions_behind(each)
            )
            self.search = listed_search(self.listed, key).fitted(self.planner.signature)

    def report(self) -> Record:
        variants = {}
        for suffix, parts in (self.search.variants if self.search else {"": {}}).items():
            try:
                variants[suffix] = list(self._variants(parts))
            except CompileError as error:
                cause = f"with {describe_config(parts)}: {error}" if parts else str(error)
                raise CompileError(cause) from None
        return {
            "name": self.kernel.function.__name__,
            "parameters": [each.name for each in self.constants.free],
            "search": self.search and self.search.record(),
            "clauses": list(self._clauses()),
            "warnings": list(self._warnings()),
            "variants": variants,
        }

    def _clauses(self) -> Iterator[str]:
        """Yields what the signature must also say, for this code to be right."""
        if fixed := self.constants.fixed_sizes():
            yield "where " + ", ".join(f"{name} == {value}" for name, value in fixed.items())
        zeroed = self.kernel.autotuner.reset_to_zero if self.kernel.autotuner else ()
        for own, parameter in zip(self.constants.free, self.planner.parameters, strict=True):
            # An input that it updates starts with the caller's values, as it does under Triton.
            if own.name in zeroed and parameter.tensor not in (
                None,
                *self.planner.signature.inputs,
            ):
                yield f"zeroed {parameter.name[1:-1]}"

    def _warnings(self) -> Iterator[str]:
        name, given = self.kernel.function.__name__, self.request["constants"]
        parts = self.search.names if self.search else ()
        if replaced := [each for each in self.kernel.heuristics if each in (*given, *parts)]:
            yield (
                f"{name} is given {', '.join(replaced)} in place of its @triton.heuristics; that "
                "must suit every size that the signature admits"
            )
        if self.kernel.autotuner and not self.listed:
            hooks = "".join(f" and its {each}" for each in self.kernel.hooks())
            yield f"{name} is given its constants, in place of its @triton.autotune{hooks}"

    def _variants(self, parts: Config) -> Iterator[Record]:
        count = 0
        for index, job in enumerate(jobs_of(self.planner)):
            outcomes = self.constants.outcomes(parts, job.types, job.absent)
            if (count := count + len(outcomes) * len(job.assumptions)) > MAX_VARIANTS:
                raise CompileError(
                    f"its types, optional inputs and constants need over {MAX_VARIANTS} variants; "
                    "narrow them in the signature's where"
                )
            for values, truth in outcomes:
                for multiples in job.assumptions:
                    facts = self._compile(values, job, multiples)
                    yield facts | {"job": index, "when": to_record(truth), "multiples": multiples}

    def _ones(self) -> dict[str, int]:
        """Returns the strides that are 1. Only as constants do they let Triton vectorize."""
        pairs = zip(self.constants.free, self.planner.parameters, strict=True)
        ones = (own for own, given in pairs if (given.kind, given.value) == ("int", 1))
        return {
            each.name: 1 for each in ones if not (each.annotation_type or each.do_not_specialize)
        }

    def _compile(self, values: Record, job: Job, multiples: list[int]) -> Record:
        function, free = self.kernel.function, self.constants.free
        constants = {name: value for name, value in values.items() if name in function.arg_names}
        options = self.request["options"] | {
            name: values[name] for name in OPTIONS if name in values
        }
        options = {n: v for n, v in options.items() if v is not None and (v or n != "maxnreg")}
        target = GPUTarget("cuda", int(self.target), 32)
        for ones in ([self._ones()] if self._ones() else []) + [
            {}
        ]:  # a constant lacks some methods
            try:
                source = _source(function, free, constants | ones, job, multiples)
                result = triton.compile(source, target, options)
                break
            except CompilationError as error:
                if not ones:
                    raise CompileError(_located(error, self.kernels)) from None
        metadata = result.metadata
        if metadata.profile_scratch_size:
            raise CompileError("it is instrumented for Triton's profiler; turn that off")
        facts = {n: getattr(metadata, n) for n in ("name", "num_warps", "num_ctas", "shared")}
        facts["passed"] = [
            i for i, each in enumerate(free) if job.kinds[i] and each.name not in ones
        ]
        facts["scratch"] = metadata.global_scratch_size
        facts["exact"] = bool(re.search(r"\.target sm_\d+a", result.asm["ptx"]))
        facts["constants"] = {name: value for name, value in values.items() if type(value) is int}
        facts["cubin"] = f"{hashlib.sha256(result.asm['cubin']).hexdigest()}.cubin"
        (self.folder / facts["cubin"]).write_bytes(result.asm["cubin"])
        return facts


def _compile(script: ModuleType, request: Record, target: str, folder: Path) -> None:
    report = _Compiler(kernels_in(script), request, target, folder).report()
    (folder / f"{target}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    serve(_compile, AssumedGpu)
