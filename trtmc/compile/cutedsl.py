"""A CuTe DSL script as a module: an object for each architecture, and C++ that picks among them."""

import importlib.util
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template

from trtmc._base.extras import missing
from trtmc._base.files import PathLike, existing_file
from trtmc._base.overwrites import operation
from trtmc._base.packaged import find_installed
from trtmc._library.kernel_library import FUNCTION_PREFIX
from trtmc._library.module import Module
from trtmc._signature.search import Search, checked_search
from trtmc.compile.cache import Files
from trtmc.compile.libraries import CompiledCode
from trtmc.compile.linking import HostCode
from trtmc.compile.manifest import check_function_name, declared_searches, declared_signatures
from trtmc.compile.options import Architecture, Architectures, parse_architectures, thread_count
from trtmc.compile.scripts import compile_script, compiled_search, targets_for
from trtmc.compile.toolchain import Toolchain

DISPATCHER = "dispatcher.cc"
_RUNTIME = "nvidia_cutlass_dsl/cu13/lib/libcuda_dialect_runtime_static.a"


def variant_symbol(function: str, architecture: object) -> str:
    return f"trtmc_variant_{function}_sm_{architecture}"


def _dispatcher(variants: Mapping[str, list[Architecture]]) -> str:
    template = Template(Path(__file__).with_name("dispatcher.cc.in").read_text())
    parts = []
    for function, architectures in variants.items():
        symbols = [FUNCTION_PREFIX + variant_symbol(function, each) for each in architectures]
        rows = [
            f"{{{{{each.capability}, {str(each.suffix == 'a').lower()}, false}}, {symbol}}}"
            for each, symbol in zip(architectures, symbols, strict=True)
        ]
        parts.append(
            template.substitute(function=function, symbols=", ".join(symbols), rows=", ".join(rows))
        )
    return "\n".join(parts)


def export_objects(
    script: Path,
    architectures: Sequence[Architecture],
    rename: str | None,
    search: Search | None,
    threads: int,
    use_cache: bool,
    line_info: bool = False,
) -> tuple[Files, list[str], dict[str, Search]]:
    """Returns the objects and the dispatcher, the functions' names, and their searches."""
    request: dict[str, object] = {
        "rename": rename,
        "search": search and checked_search(search).record(),
    }
    request["line_info"] = line_info
    targets = targets_for(script, architectures)
    made = compile_script("cutedsl_worker", script, request, targets, threads, use_cache)
    files = {name: data for name, data in made.items() if name.endswith(".o")}
    variants: dict[str, list[Architecture]] = defaultdict(list)
    for name in files:
        function, architecture, _ = name.split(".")
        variants[function] += parse_architectures(architecture)
    dispatcher = _dispatcher({function: sorted(each) for function, each in variants.items()})
    search = compiled_search(made)
    suffixes = tuple(filter(None, search.variants if search else ()))
    functions = [name for name in variants if not name.endswith(suffixes)]
    searches = dict.fromkeys(functions, search) if search else {}
    return files | {DISPATCHER: dispatcher.encode()}, functions, searches


@operation()
def from_cutedsl(
    script: PathLike,
    *,
    signature: str | Mapping[str, str] | None = None,
    function: str | None = None,
    search: Search | None = None,
    architectures: Architectures = (),
    threads: int | None = None,
    line_info: bool = False,
    host_compiler: PathLike | None = None,
    cache: bool = True,
) -> Module:
    """Compiles a script in CuTe DSL.

    Args:
        script: A Python file whose `export(options)` passes `options` to `cute.compile`, and
            returns the results by their functions' names.
        signature: That of the only function, or a dict by function.
        function: Another name for the only function.
        search: The configs to tune among, in place of a decorator on `export`.
        architectures: Such as `[80, "90a"]`. By default, every one from 80 to 120.
        threads: How many compilations run side by side. By default, one for each core.
        line_info: Lets Nsight and Compute Sanitizer show the source.
        host_compiler: By default `CXX`, or else `g++`.
        cache: Whether to read and write the cache of compiled code.

    Returns:
        A module, for `trtmc.load_kernel` or `export_library`.

    Raises:
        SignatureError: If a signature or a search is malformed.
        CompileError: If the script raises, or cannot be compiled.
    """
    path = existing_file(script, "script")
    runtime = find_installed(_RUNTIME)
    if runtime is None or not importlib.util.find_spec("cutlass"):
        raise missing("CuTe DSL for CUDA 13", "cutedsl")
    if function is not None:
        check_function_name(function)
    targets, count = parse_architectures(architectures), thread_count(threads)
    files, functions, searches = export_objects(
        path, targets, function, search, count, cache, line_info
    )
    host = HostCode(files, Toolchain.named(None, host_compiler), (runtime,))
    signatures = declared_signatures(functions, signature, function)
    searches = declared_searches(signatures, searches, None)
    return Module(signatures, CompiledCode(host=host, use_cache=cache), path.stem, searches)
