"""A Triton kernel as a module: its cubins, under the launcher of plain kernels."""

import importlib.util
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtmc._base.extras import missing
from trtmc._base.files import PathLike, existing_file
from trtmc._base.log import warn
from trtmc._base.overwrites import operation
from trtmc._library.module import Module
from trtmc._signature.expressions import combine, from_record, product
from trtmc._signature.search import Search, checked_search
from trtmc.compile.launch_plan import Planner, Sizes
from trtmc.compile.manifest import check_function_name
from trtmc.compile.options import Architecture, Architectures, parse_architectures, thread_count
from trtmc.compile.parameters import Record
from trtmc.compile.plain_modules import CompiledLaunch, plain_module
from trtmc.compile.scripts import Script, compile_script, targets_for
from trtmc.compile.triton_jobs import MULTIPLE, Job, jobs_of
from trtmc.errors import CompileError

_SCRATCH = "triton_scratch"


@dataclass(frozen=True)
class TritonBuild:
    architectures: Sequence[Architecture]
    threads: int
    line_info: bool
    use_cache: bool


def portable_constant(name: str, value: Any) -> Any:
    """Returns a constant as JSON holds it. A type of Triton's travels as its name."""
    if type(value).__module__.startswith("triton.") and type(value).__name__ == "dtype":
        return repr(value)
    if not isinstance(value, int | float | str | None):
        raise ValueError(
            f"the constant {name} must be a number, a string, a type of Triton's or None"
        )
    return value


def _locate(script: PathLike, kernel: str | None) -> tuple[Script, str | None]:
    """Reads `file.py`, `file.py:kernel` or `package.module:kernel`."""
    named = re.fullmatch(r"(.+):(\w+)", os.fspath(script))
    if not named or os.path.exists(script):
        return existing_file(script, "script"), kernel
    if kernel not in (None, named[2]):
        raise ValueError(f"{script} names a kernel, so leave {kernel} out")
    if named[1].endswith(".py") or not re.fullmatch(r"\w+(\.\w+)*", named[1]):
        return existing_file(named[1], "script"), named[2]
    return named[1], named[2]


def _variant(planner: Planner, job: Job, grid: Sizes, facts: Record, scratch: Record) -> Record:
    programs = planner.sizes("grid", grid, job.types, facts["constants"])
    blocks = [combine("mul", facts["num_ctas"], programs[0]), *programs[1:]]
    cluster = [facts["num_ctas"]] if facts["num_ctas"] > 1 else []
    variant = planner.variant(
        job.types, blocks, [32 * facts["num_warps"]], cluster, facts["shared"]
    )
    for index in facts["multiples"]:
        variant["parameters"][index]["multiple"] = MULTIPLE
    kept = [variant["parameters"][index] for index in facts["passed"]]
    # Every Triton kernel ends with these two, even if it uses neither.
    hidden = [{"name": "Triton's scratch"} | scratch, {"name": "Triton's profile", "integer": 0}]
    variant |= {"parameters": kept + hidden, "kernel": facts["name"], "absent": job.absent}
    return variant | {
        "when": planner.expression(from_record(facts["when"])),
        "exact": facts["exact"],
    }


def _scratch_bytes(planner: Planner, grid: Sizes, reports: Iterable[Record]) -> str | None:
    """Returns a size for the memory that each block may need, as for tensor descriptors."""
    jobs = jobs_of(planner)
    every = [facts for each in reports for own in each["variants"].values() for facts in own]
    grids = [planner.sizes("grid", grid, jobs[f["job"]].types, f["constants"]) for f in every]
    if not (most := max(each["scratch"] * each["num_ctas"] for each in every)):
        return None
    sizes = dict.fromkeys(str(product([most, *each])) for each in grids)
    return f"max({', '.join(sizes)}, 0)"


def compile_triton_launch(
    build: TritonBuild,
    script: PathLike,
    kernel: str | None,
    planner: Planner,
    grid: Sizes,
    constants: Mapping[str, Any],
    options: Mapping[str, int | None],
    search: Search | None,
    position: int = 0,
) -> CompiledLaunch:
    """`options` serve wherever no constant, config or heuristic has their names."""
    source, kernel = _locate(script, kernel)
    if not importlib.util.find_spec("triton"):
        raise missing("Triton", "triton")
    jobs, named = jobs_of(planner), targets_for(source, build.architectures)
    targets = sorted({Architecture(each.capability) for each in named}, reverse=True)
    request: Record = {"kernel": kernel, "options": options, "line_info": build.line_info}
    request["constants"] = {name: portable_constant(name, v) for name, v in constants.items()}
    request |= {
        "signature": planner.signature.text,
        "search": search and checked_search(search).record(),
    }
    request["is_one_of_several"] = planner.is_one_of_several
    files = compile_script(
        "triton_worker", source, request, targets, build.threads, build.use_cache
    )

    reports = {target: json.loads(files[f"{target}.json"]) for target in targets}
    first = reports[targets[0]]
    if any(each["search"] != first["search"] for each in reports.values()):
        raise CompileError(
            f"the configs of {first['name']} depend on the GPU; compile a library for each --arch"
        )
    planner.warn_of_swapped(first["name"], [n.removesuffix("_ptr") for n in first["parameters"]])
    for message in first["warnings"]:
        warn(message)
    clauses, scratch = first["clauses"], f"{_SCRATCH}{position or ''}"
    if size := _scratch_bytes(planner, grid, reports.values()):
        clauses.append(f"workspace {scratch}: uint8[{size}]")

    def variants(final: Planner, suffix: str) -> list[Record]:
        names = [each.name for each in final.tensors]
        pointer = {"pointer": names.index(scratch)} if size else {"integer": 0}
        return [
            _variant(final, jobs[facts["job"]], grid, facts, pointer)
            | {"code": files[facts["cubin"]], "capability": target.capability}
            for target, report in reports.items()
            for facts in report["variants"][suffix]
        ]

    own = Search.from_record(first["search"]) if first["search"] else None
    return CompiledLaunch(planner.signature.call, own, variants, tuple(clauses))


@operation()
def from_triton(
    script: PathLike,
    *,
    signature: str,
    grid: Sizes,
    kernel: str | None = None,
    function: str = "run",
    search: Search | None = None,
    constants: Mapping[str, Any] | None = None,
    num_warps: int = 4,
    num_stages: int | None = None,
    architectures: Architectures = (),
    threads: int | None = None,
    line_info: bool = False,
    cache: bool = True,
) -> Module:
    """Compiles a `triton.jit` function ahead of time, with its `autotune` and its `heuristics`.

    Args:
        script: The Python file that has it, or `package.module:kernel`.
        signature: The kernel's. Its `call(...)` lists the parameters that are no constants.
        grid: The launch's programs: one to three expressions of the signature's dimensions, its
            `int` scalars and the constants.
        kernel: The function's name. By default, the only one.
        function: The library's name for it.
        search: The configs to tune among, in place of a decorator.
        constants: The value of each `tl.constexpr`. A type is `tl.float16`, or that as text.
            One that follows from sizes is a formula, such as `"next_power_of_2(N)"`.
        num_warps: Triton's, unless a config sets it.
        num_stages: The same.
        architectures: Such as `[80, "90a"]`. By default, every one from 80 to 120.
        threads: How many compilations run side by side. By default, one for each core.
        line_info: Lets Nsight and Compute Sanitizer show the source.
        cache: Whether to read and write the cache of compiled code.

    Returns:
        A module, for `trtmc.load_kernel` or `export_library`.

    Raises:
        SignatureError: If a signature or a search is malformed.
        CompileError: If the script raises, or cannot be compiled.
    """
    check_function_name(function)
    if num_warps not in (1, 2, 4, 8, 16, 32) or (num_stages or 0) not in range(65):
        raise ValueError("num_warps must be a power of 2 up to 32, and num_stages from 0 to 64")
    build = TritonBuild(parse_architectures(architectures), thread_count(threads), line_info, cache)
    options = {"num_warps": num_warps, "num_stages": num_stages}
    source, name = _locate(script, kernel)
    launch = compile_triton_launch(
        build, script, kernel, Planner(signature), grid, constants or {}, options, search
    )
    stem = source.stem if isinstance(source, Path) else str(name).lstrip("_")
    return plain_module(signature, [launch], function, stem, cache)
