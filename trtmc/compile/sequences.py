"""Several launches, from CUDA C++ or Triton, as one kernel."""

import ast
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trtmc._base.files import PathLike
from trtmc._base.overwrites import operation
from trtmc._library.module import Module
from trtmc._signature.model import tensors_in
from trtmc._signature.parser import parse_signature
from trtmc._signature.search import Search
from trtmc.compile.cuda import compile_cuda_launch, new_build, read_sources
from trtmc.compile.launch_plan import Planner
from trtmc.compile.launch_syntax import CudaLaunch, TritonLaunch, parse_launch
from trtmc.compile.manifest import check_function_name
from trtmc.compile.options import Architectures, Defines, listed
from trtmc.compile.plain_modules import plain_module
from trtmc.compile.sources import Source
from trtmc.compile.triton import TritonBuild, compile_triton_launch
from trtmc.errors import CompileError, SignatureError

MAX_LAUNCHES = 16


def _script_of(kernel: str, scripts: Sequence[str]) -> str:
    """Returns a Triton kernel as `SCRIPT:KERNEL` or `package.module:KERNEL`."""
    if ":" in kernel:
        return kernel
    if named := [each for each in scripts if each.endswith(f":{kernel}")]:
        return named[0]
    scripts = [each for each in scripts if each.endswith(".py")]
    defines = re.compile(rb"^(?:def )?%s\b" % re.escape(kernel.encode()), re.MULTILINE)
    fitting = [
        each for each in scripts if len(scripts) == 1 or defines.search(Source.read(each).text)
    ]
    if len(fitting) != 1:
        raise CompileError(
            f"{len(fitting) or 'none'} of the scripts define {kernel}; write it as SCRIPT:{kernel}"
        )
    return f"{fitting[0]}:{kernel}"


def _constants(keywords: dict[str, str]) -> dict[str, Any]:
    """A keyword is Python: a literal, a type of Triton's, or else a formula."""
    found = {}
    for name, text in keywords.items():
        try:
            found[name] = ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError):
            found[name] = f"int({text})" if text.isidentifier() else text
    return found


def _planners(signature: str, launches: Sequence[CudaLaunch | TritonLaunch]) -> list[Planner]:
    whole = parse_signature(signature)
    if whole.without_call != whole.text:
        raise SignatureError("each launch lists its own arguments; leave call(...) out")
    planners = [
        Planner(f"{signature}\ncall({each.call})", is_one_of_several=True) for each in launches
    ]
    passed = {name for each in planners for name in tensors_in(each.signature.call)}
    for output in whole.outputs:
        if output.name not in passed:
            raise SignatureError(f"no launch is passed the output {output.name!r}")
    return planners


@operation()
def from_launches(
    *sources: PathLike,
    signature: str,
    launches: Sequence[str],
    text: str | None = None,
    function: str = "run",
    search: Search | None = None,
    compiler: str | None = None,
    architectures: Architectures = (),
    threads: int | None = None,
    fast_math: bool = False,
    line_info: bool = False,
    includes: Sequence[PathLike] = (),
    defines: Defines = (),
    options: Sequence[str] = (),
    toolkit: PathLike | None = None,
    host_compiler: PathLike | None = None,
    cache: bool = True,
) -> Module:
    """Compiles a short sequence of launches that share their tensors, as one kernel.

    Args:
        *sources: Files of CUDA C++, Triton scripts, and Triton kernels as `package.module:kernel`.
        signature: The whole kernel's, with no `call(...)`.
        launches: Up to 16, in order. Each is written as in its own language, with the signature's
            names: `"count<<<ceil_div(N, 256), 256>>>(x, sums, N)"` or
            `"finish[M](sums, y, BLOCK=128)"`.
        text: CUDA C++ that is in no file.
        function: The library's name for the kernel.
        search: The configs to tune among, for all the launches. By default, every combination of
            those that their decorators list.
        compiler: `"nvrtc"` or `"nvcc"`, for CUDA C++. By default NVRTC, wherever that suffices.
        architectures: Such as `[80, "90a"]`. By default, every one that each compiler has.
        threads: How many compilations run side by side. By default, one for each core.
        fast_math: Trades the accuracy of CUDA C++'s math functions for speed.
        line_info: Lets Nsight and Compute Sanitizer show the source.
        includes: Folders of headers.
        defines: Macros of CUDA C++, as `NAME=VALUE` or a dict.
        options: Further options for nvcc or NVRTC.
        toolkit: The folder of a CUDA toolkit of your own, whose nvcc is then used.
        host_compiler: For nvcc. By default `CXX`, or else `g++`.
        cache: Whether to read and write the cache of compiled code.

    Returns:
        A module, for `trtmc.load_kernel` or `export_library`.

    Raises:
        SignatureError: If the signature, a launch or the search is malformed.
        CompileError: If a compiler is missing, or refuses a source.
    """
    check_function_name(function)
    if not 1 <= len(texts := listed(launches)) <= MAX_LAUNCHES:
        raise SignatureError(f"a kernel has 1 to {MAX_LAUNCHES} launches, not {len(texts)}")
    parsed = list(map(parse_launch, texts))
    planners, paths = (
        _planners(signature, parsed),
        list(dict.fromkeys(os.fspath(each) for each in sources)),
    )
    scripts = [each for each in paths if re.search(r"(\.py|:\w+)$", each)]
    settings = architectures, includes, defines, options, fast_math, line_info
    cuda = new_build(*settings, compiler, toolkit, host_compiler, threads, cache)
    triton = TritonBuild(cuda.options.architectures, cuda.threads, line_info, cache)
    read = read_sources(cuda, [each for each in paths if each not in scripts], text)
    if not any(isinstance(each, CudaLaunch) for each in parsed):
        if read or cuda.options.defines:
            raise ValueError(
                "no launch is of CUDA C++, so leave its sources and macros out; a Triton launch "
                "takes its constants as keywords"
            )
    elif not read:
        raise ValueError("a launch is of CUDA C++, but no source is; name its file")
    compiled = []
    for position, (launch, planner) in enumerate(zip(parsed, planners, strict=True)):
        if isinstance(launch, CudaLaunch):
            own = compile_cuda_launch(cuda, read, planner, launch.sizes, launch.kernel, search)
        else:
            script, constants = _script_of(launch.kernel, scripts), _constants(launch.keywords)
            own = compile_triton_launch(
                triton, script, None, planner, launch.grid, constants, {}, search, position
            )
        compiled.append(own)
    stem = Path(paths[0]).stem if paths else re.sub(r"<.*|.*:", "", parsed[0].kernel)
    return plain_module(signature, compiled, function, stem, cache)
