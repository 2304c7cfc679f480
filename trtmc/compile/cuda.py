"""CUDA C++ as a module: a plain kernel, or kernels under hand-written host code."""

import dataclasses
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from trtmc._base.files import PathLike
from trtmc._base.log import warn
from trtmc._base.overwrites import note_input, operation
from trtmc._library.module import Module
from trtmc._signature.search import Search, checked_search
from trtmc.compile import linking
from trtmc.compile.binary import read_binary
from trtmc.compile.cuda_build import CudaBuild
from trtmc.compile.launch_plan import Launch, Planner, Sizes, variants_of
from trtmc.compile.libraries import CompiledCode
from trtmc.compile.linking import HostCode
from trtmc.compile.manifest import check_function_name, declared_searches, declared_signatures
from trtmc.compile.options import (
    Architectures,
    CudaOptions,
    Defines,
    listed,
    parse_architectures,
    parse_defines,
    thread_count,
)
from trtmc.compile.parameters import Record
from trtmc.compile.plain_modules import CompiledLaunch, plain_module
from trtmc.compile.plain_source import epilogue, kernel_expression
from trtmc.compile.sources import Source, parameter_names
from trtmc.compile.toolchain import Toolchain
from trtmc.errors import CompileError

HOST_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")
BINARY_SUFFIXES = (".cubin", ".fatbin", ".ptx")
_TEXT = "text.cu"  # what messages call a source that has no file
_CUBIN_PREFIX = "__tvm_ffi__cubin_"


def _stem(sources: Sequence[Source], kernel: str) -> str:
    if sources[0].name != _TEXT:
        return Path(sources[0].name).stem
    return kernel.partition("<")[0].rpartition("::")[2]


def compile_cuda_launch(
    build: CudaBuild,
    sources: Sequence[Source],
    planner: Planner,
    launch: Launch,
    kernel: str | None,
    search: Search | None,
) -> CompiledLaunch:
    from concurrent.futures import ThreadPoolExecutor

    search, compiled = variants_of(search, planner.signature)
    jobs = [(suffix, types) for suffix in compiled for types in planner.type_combinations()]
    for suffix, types in jobs:
        launch.variant(planner, types, compiled[suffix])  # refuses bad sizes before the wait
    in_torch = bool(build.torch_header(sources))
    expressions = [kernel_expression(sources, kernel, t, compiled[s], in_torch) for s, t in jobs]
    planner.warn_of_swapped(expressions[0], parameter_names(sources, expressions[0]))

    def compile_variant(index: int) -> tuple[bytes, str]:
        (suffix, types), expression = jobs[index], expressions[index]
        defines = build.options.defines + parse_defines(compiled[suffix])
        own = dataclasses.replace(
            build,
            options=dataclasses.replace(build.options, defines=defines),
            threads=max(1, build.threads // len(jobs)),
        )
        label = ".".join([_stem(sources, expression) + suffix, *map(str, types.values())])
        return own.device_code(sources, label, expression, epilogue(expression, planner, types))

    with ThreadPoolExecutor(build.threads) as pool:
        results = list(pool.map(compile_variant, range(len(jobs))))
    for warning in build.warnings:
        warn(warning)
    build.warnings.clear()

    def variants(final: Planner, suffix: str) -> list[Record]:
        return [
            launch.variant(final, types, compiled[suffix]) | {"code": code, "kernel": symbol}
            for (own, types), (code, symbol) in zip(jobs, results, strict=True)
            if own == suffix
        ]

    return CompiledLaunch(planner.signature.call, search, variants)


def new_build(
    architectures: Architectures,
    includes: Sequence[PathLike],
    defines: Defines,
    options: Sequence[str],
    fast_math: bool,
    line_info: bool,
    compiler: str | None,
    toolkit: PathLike | None,
    host_compiler: PathLike | None,
    threads: int | None,
    cache: bool,
) -> CudaBuild:
    """Checks the settings that a user has given."""
    if compiler not in (None, "nvcc", "nvrtc") or (compiler == "nvrtc" and toolkit):
        raise ValueError(f"the compiler is {compiler!r}; use nvcc, or with no toolkit named, nvrtc")
    for folder in (folders := tuple(map(os.fspath, listed(includes)))):
        if not os.path.isdir(folder):
            raise FileNotFoundError(
                f"the folder of headers {folder} does not exist; check the path"
            )
    flags = (*["-lineinfo"] * line_info, *listed(options))
    own = CudaOptions(
        parse_architectures(architectures), folders, parse_defines(defines), flags, fast_math
    )
    toolchain = Toolchain.named(toolkit, host_compiler)
    return CudaBuild(own, toolchain, thread_count(threads), compiler, use_cache=cache)


def read_sources(build: CudaBuild, paths: Sequence[str], text: str | None) -> list[Source]:
    read = [Source.of(_TEXT, text.encode())] if text is not None else []
    read += map(Source.read, paths)
    for header in build.headers(read).digests:
        note_input(header, "header")
    return read


def _with_host_code(
    build: CudaBuild, sources: Sequence[Source], binaries: Sequence[str]
) -> tuple[HostCode, list[str]]:
    hosts = [each for each in sources if each.name.endswith(HOST_SUFFIXES)]
    devices = [each for each in sources if each not in hosts]
    embeds = sorted(
        {n for s in hosts for n in re.findall(r"TVM_FFI_EMBED_CUBIN\s*\(\s*(\w+)", s.code)}
    )
    files, renames = {}, []
    if (embeds and len(binaries) + bool(devices) != 1) or (binaries and not embeds):
        raise CompileError(
            "host code with TVM_FFI_EMBED_CUBIN goes with CUDA sources, or with one cubin, fatbin "
            "or PTX file; name both"
        )
    if embeds:
        if binaries:
            code = bytes(read_binary(binaries[0])[1])
        else:
            code, _ = build.device_code(devices, Path(devices[0].name).stem)
        # Its symbol is named after its bytes, so that two modules may use one name.
        symbol = _CUBIN_PREFIX + hashlib.sha256(code).hexdigest()[:32]
        files = linking.embedded([symbol], code)
        renames = [f"{_CUBIN_PREFIX}{name}={symbol}" for name in embeds]
    functions = []
    for index, source in enumerate(hosts if embeds else sources):
        files[f"{index}.o"], own = build.object_file(source, renames)
        functions += own
    if not functions:
        raise CompileError(
            f"{sources[0].name} exports no TVM-FFI function; for a plain kernel, give --signature, "
            "--grid and --block"
        )
    checks_runtime = bool(devices) and not embeds
    return HostCode(files, build.toolchain, (), build.host_options, checks_runtime), functions


@operation()
def from_cuda(
    *sources: PathLike,
    text: str | None = None,
    signature: str | Mapping[str, str] | None = None,
    grid: Sizes | None = None,
    block: Sizes | None = None,
    cluster: Sizes | None = None,
    shared_memory: int | str = 0,
    dependent_launch: bool = False,
    kernel: str | None = None,
    function: str | None = None,
    search: Search | Mapping[str, Search] | None = None,
    compiler: str | None = None,
    architectures: Architectures = (),
    threads: int | None = None,
    fast_math: bool = False,
    line_info: bool = False,
    includes: Sequence[PathLike] = (),
    defines: Defines = (),
    options: Sequence[str] = (),
    host_options: Sequence[str] = (),
    toolkit: PathLike | None = None,
    host_compiler: PathLike | None = None,
    keep: PathLike | None = None,
    cache: bool = True,
) -> Module:
    """Compiles CUDA C++ or CUTLASS.

    With `grid` and `block`, it makes a plain kernel of a `__global__` function. Without them, the
    sources have host code, and export their own TVM-FFI functions.

    Args:
        *sources: Files of CUDA C++, of host code, or of ready device code for that host code.
        text: CUDA C++ that is in no file.
        signature: The kernel's. For host code it is optional, and can be a dict by function.
        grid: The launch's blocks: one to three expressions of the signature's dimensions and `int`
            scalars, such as `"ceil_div(N, 256), M"`.
        block: A block's threads, in the same form.
        cluster: A cluster's blocks, in the same form.
        shared_memory: The dynamic shared memory in bytes, as a number or an expression.
        dependent_launch: Lets it start before the kernel before it ends. It must then run
            `griddepcontrol.wait` itself.
        kernel: The `__global__` function, such as `"ns::scale<T, 4>"`. By default, the only one.
        function: The library's name for a plain kernel, `run` by default. For host code, the
            function that `signature` and `search` are for.
        search: The configs to tune among. For host code, it can be a dict by function.
        compiler: `"nvrtc"` or `"nvcc"`. By default NVRTC, wherever that suffices.
        architectures: Such as `[80, "90a"]`. By default, every one from 75 to 120.
        threads: How many compilations run side by side. By default, one for each core.
        fast_math: Trades the accuracy of math functions for speed.
        line_info: Lets Nsight and Compute Sanitizer show the source.
        includes: Folders of headers.
        defines: Macros, as `NAME=VALUE` or a dict.
        options: Further options for nvcc or NVRTC.
        host_options: Further options for the C++ compiler and the link.
        toolkit: The folder of a CUDA toolkit of your own, whose nvcc is then used.
        host_compiler: By default `CXX`, or else `g++`.
        keep: A folder for the PTX, the cubins and the other intermediate files.
        cache: Whether to read and write the cache of compiled code.

    Returns:
        A module, for `trtmc.load_kernel` or `export_library`.

    Raises:
        SignatureError: If a signature or a search is malformed.
        CompileError: If a compiler is missing, or refuses a source.
    """
    settings = architectures, includes, defines, options, fast_math, line_info
    build = dataclasses.replace(
        new_build(*settings, compiler, toolkit, host_compiler, threads, cache),
        host_options=tuple(listed(host_options)),
        keep=None if keep is None else Path(keep),
    )
    paths = list(dict.fromkeys(os.fspath(each) for each in sources))
    binaries = [each for each in paths if each.endswith(BINARY_SUFFIXES)]
    read = read_sources(build, [each for each in paths if each not in binaries], text)
    if not read:
        raise ValueError("there is no source; name a file or give text=, or use from_binary")
    if (
        grid is None
        and block is None
        and not (cluster or shared_memory or kernel or dependent_launch)
    ):
        host, functions = _with_host_code(build, read, binaries)
        if compiler == "nvrtc" and host.checks_runtime:
            raise CompileError("NVRTC compiles no host code; use nvcc, or give --grid and --block")
        signatures = declared_signatures(functions, signature, function)
        searches, stem = declared_searches(signatures, search, function), Path(read[0].name).stem
        return Module(signatures, CompiledCode(host=host, use_cache=cache), stem, searches)
    if grid is None or block is None or not isinstance(signature, str):
        raise ValueError("a plain kernel needs one signature, a grid and a block; give all three")
    if other := [each for each in paths if each.endswith(HOST_SUFFIXES + BINARY_SUFFIXES)]:
        raise ValueError(f"a plain kernel has only CUDA sources; leave out {other[0]} or the grid")
    check_function_name(function := "run" if function is None else function)
    launch = Launch(grid, block, cluster, shared_memory, dependent_launch)
    planner = Planner(signature)
    search = None if search is None else checked_search(search)
    compiled = compile_cuda_launch(build, read, planner, launch, kernel, search)
    types, parts = (
        planner.type_combinations()[0],
        compiled.search.configs[0] if compiled.search else {},
    )
    stem = _stem(read, kernel_expression(read, kernel, types, parts))
    return plain_module(signature, [compiled], function, stem, cache)
