"""Compiles CUDA C++, a cubin, CuTe DSL or Triton to a kernel library. It needs no GPU."""

import argparse
import ast
import os
import re
from collections.abc import Callable
from typing import Any

from trtmc._cli.arguments import UsageError, assignments, checking_usage, literal, literals
from trtmc.errors import CompileError

_COMPILERS = ("nvrtc", "nvcc", "cutedsl", "triton")
# The flags whose names are not those of their parameters.
_FLAGS = {
    "architectures": "arch",
    "includes": "include",
    "defines": "define",
    "launches": "launch",
    "options": "option",
    "host_options": "host-option",
}


def declare(parser: argparse.ArgumentParser) -> None:
    parser.argument_default = argparse.SUPPRESS
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help=".cu, .cc, .cubin, .fatbin, .ptx, .py, or PACKAGE.MODULE:KERNEL",
    )
    add("-o", "--output", required=True, metavar="LIBRARY")
    add("--signature", action="append", help="the kernel's; for one of several, FUNCTION=SIGNATURE")
    add("--function", metavar="NAME", help="the library's name for the kernel; run by default")
    add("--compiler", choices=_COMPILERS, help="by default, the one that fits the source")
    add(
        "--arch", dest="architectures", action="append", metavar="ARCH", help="such as 90a or 80,90"
    )
    add("--threads", type=int, metavar="N", help="compilations side by side; every core by default")
    add("--no-cache", dest="cache", action="store_false", help="neither read nor write the cache")
    add("--line-info", action="store_true", help="let Nsight and Compute Sanitizer show the source")

    about = "Sizes are expressions of the signature's dimensions, such as 'ceil_div(N, 256), M'."
    add = parser.add_argument_group("plain kernels", about).add_argument
    add("--kernel", metavar="NAME", help="such as scale or 'scale<T, 4>'; by default, the only one")
    for flag in ("--grid", "--block", "--cluster"):
        add(flag, metavar="SIZES")
    add("--shared-memory", metavar="BYTES", help="the dynamic part")
    add("--dependent-launch", action="store_true", help="it runs griddepcontrol.wait itself")
    add(
        "--launch",
        dest="launches",
        action="append",
        metavar="LAUNCH",
        help="one of several, in place of the above: 'k<<<GRID, BLOCK>>>(x, N)' or 'k[GRID](x, N)'",
    )

    add = parser.add_argument_group("the search of trtmc tune", "Each can repeat.").add_argument
    add("--search", action="append", metavar="PART=VALUES", help="such as tile=8,16,32")
    add("--rule", action="append", metavar="CONDITION", help="such as 'tile <= 2 * M'")
    add("--default", action="append", metavar="PART=VALUE", help="by default, its first value")

    add = parser.add_argument_group("CUDA C++").add_argument
    add("--fast-math", action="store_true")
    add("-I", "--include", dest="includes", action="append", metavar="DIR")
    add(
        "-D",
        "--define",
        dest="defines",
        action="append",
        metavar="NAME=VALUE",
        help="a macro, or a Triton kernel's constant",
    )
    add(
        "--option",
        dest="options",
        action="append",
        metavar="OPTION",
        help="for nvcc or NVRTC, as in --option=-lineinfo",
    )
    add(
        "--host-option",
        dest="host_options",
        action="append",
        metavar="OPTION",
        help="for the C++ compiler and the link",
    )
    add("--toolkit", metavar="DIR", help="a CUDA toolkit of your own, for its nvcc")
    add("--host-compiler", metavar="PATH", help="by default, CXX or g++")
    add("--keep", metavar="DIR", help="a folder for the intermediate files")

    add = parser.add_argument_group("Triton").add_argument
    add("--num-warps", type=int, metavar="N")
    add("--num-stages", type=int, metavar="N")


def _signatures(given: list[str]) -> str | dict[str, str]:
    named = [re.fullmatch(r"\s*(\w+)\s*=(.*)", each, re.DOTALL) for each in given]
    if len(given) == 1 and not named[0]:
        return given[0]
    signatures = {each[1]: each[2] for each in named if each}
    if len(signatures) < len(given):
        raise UsageError("write each of several signatures as FUNCTION=SIGNATURE, once")
    return signatures


def _constant(define: str) -> tuple[str, Any]:
    name, _, text = define.partition("=")
    return name, literal(text or "True")


def _take_search(settings: dict[str, Any]) -> None:
    from trtmc._signature.search import search

    parts, default = (assignments(settings.pop(name, ())) for name in ("search", "default"))
    if reserved := parts.keys() & {"rule", "default"}:
        raise UsageError(f"a part cannot be called {min(reserved)}")
    if (rule := settings.pop("rule", ())) or default or parts:
        candidates: Any = {name: literals(text) for name, text in parts.items()}
        default = {name: literal(text) for name, text in default.items()}
        settings["search"] = search(**candidates, rule=rule, default=default)


def _imports_triton(script: str) -> bool:
    from trtmc.compile.sources import Source

    try:
        nodes = list(ast.walk(ast.parse(Source.read(script).text, script)))
    except (SyntaxError, RecursionError) as error:
        raise CompileError(f"{script} is no valid Python: {error}") from None
    modules = [each.module or "" for each in nodes if isinstance(each, ast.ImportFrom)]
    modules += [own.name for each in nodes if isinstance(each, ast.Import) for own in each.names]
    return any(each.partition(".")[0] == "triton" for each in modules)


def _frontend(sources: list[str], settings: dict[str, Any]) -> tuple[str, Callable[..., Any]]:
    from trtmc import compile
    from trtmc.compile.cuda import BINARY_SUFFIXES

    compiler = settings.get("compiler")
    if "launches" in settings:
        return "a sequence of launches", compile.from_launches
    if re.fullmatch(r".+:\w+", sources[0]) and not os.path.exists(sources[0]):
        compiler = compiler or "triton"
    if all(each.endswith(BINARY_SUFFIXES) for each in sources):
        return "ready device code", compile.from_binary
    if not any(each.endswith(".py") for each in sources) and compiler not in _COMPILERS[2:]:
        return "CUDA C++", compile.from_cuda
    if compiler in _COMPILERS[:2]:
        raise UsageError(f"{compiler} compiles no Python; leave --compiler out")
    settings.pop("compiler", None)
    if compiler == "triton" or (compiler is None and _imports_triton(sources[0])):
        settings["constants"] = dict(map(_constant, settings.pop("defines", ())))
        return "Triton", compile.from_triton
    return "CuTe DSL", compile.from_cutedsl


def execute(options: argparse.Namespace) -> None:
    import inspect

    from trtmc._base.files import check_writable
    from trtmc.compile import export_library, from_cuda, from_launches
    from trtmc.compile.options import parse_architectures, thread_count

    settings = dict(vars(options))
    _, sources, output = (settings.pop(name) for name in ("command", "sources", "output"))
    if "signature" in settings:
        settings["signature"] = _signatures(settings["signature"])
        if settings.keys() & {"grid", "launches"} and not isinstance(settings["signature"], str):
            raise UsageError("a plain kernel has one signature; name its function with --function")
    with checking_usage():
        parse_architectures(settings.get("architectures", ()))
        thread_count(settings.get("threads"))
        _take_search(settings)
    kind, frontend = _frontend(sources, settings)
    if len(sources) > 1 and frontend not in (from_cuda, from_launches):
        raise UsageError(f"name one file of {kind}; trtmc.compile.export_library joins several")
    parameters = inspect.signature(frontend).parameters
    for name in settings.keys() - parameters.keys():
        raise UsageError(f"--{_FLAGS.get(name, name.replace('_', '-'))} does not apply to {kind}")
    needed = [n for n, p in parameters.items() if p.kind == p.KEYWORD_ONLY and p.default is p.empty]
    if frontend is from_cuda and settings.keys() & {
        "grid",
        "block",
        "cluster",
        "shared_memory",
        "dependent_launch",
        "kernel",
    }:
        needed = ["signature", "grid", "block"]
    if absent := [name for name in needed if name not in settings]:
        raise UsageError(f"a plain kernel in {kind} needs --{' and --'.join(absent)}")
    check_writable(output)
    export_library(output, frontend(*sources, **settings))
