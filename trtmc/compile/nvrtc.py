"""CUDA C++ through NVRTC, which needs no host compiler, and its cubins bundled by nvFatbin."""

import ctypes
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trtmc._base.extras import require
from trtmc.compile.cache import Files
from trtmc.compile.cuda_wheels import EXTRAS, cuda_major, find_in_wheels
from trtmc.compile.options import Architecture, CudaOptions, default_architectures, ptx_targets
from trtmc.compile.sources import Source, joined
from trtmc.compile.toolchain import near, wheel_file
from trtmc.errors import CompileError

_LIBRARIES = {"NVRTC": "lib/libnvrtc.so.{}", "nvFatbin": "lib/libnvfatbin.so.{}"}
# NVRTC has no C library. These names get what kernels commonly want from one.
_C_HEADERS = (
    "assert",
    "float",
    "inttypes",
    "limits",
    "math",
    "stdbool",
    "stddef",
    "stdint",
    "stdio",
    "stdlib",
    "string",
)
# libcu++ has these, in its own namespace.
_CXX_HEADERS = ("array", "limits", "tuple", "type_traits", "utility")
_FROM_LIBCUDACXX = "#include <cuda/std/{}>\nnamespace std {{ using namespace ::cuda::std; }}\n"


def is_installed() -> bool:
    return all(find_in_wheels(each.format(cuda_major())) for each in _LIBRARIES.values())


def lacks_host_library(log: str) -> bool:
    """Whether a log shows that a source needs more of the standard library than NVRTC has."""
    return "open source file" in log or 'namespace "std" has no member' in log


@functools.cache
def _standard_headers() -> dict[bytes, bytes]:
    own = Path(__file__).with_name("nvrtc_standard.cuh").read_text()
    texts = {name: own for each in _C_HEADERS for name in (f"{each}.h", f"c{each}")}
    texts |= {name: _FROM_LIBCUDACXX.format(name) for name in _CXX_HEADERS}
    return {name.encode(): text.encode() for name, text in texts.items()}


@functools.cache
def _bindings() -> tuple[Any, Any]:
    for what, library in _LIBRARIES.items():
        path = wheel_file(library.format(cuda_major()), what)
        # Unless they are loaded, the bindings and NVRTC look for these on the system's path.
        for each in (*path.parent.glob("libnvrtc-builtins.so.*"), path):
            ctypes.CDLL(str(each))
    extra = EXTRAS[cuda_major()]
    return require("cuda.bindings.nvrtc", extra), require("cuda.bindings.nvfatbin", extra)


def _call(function: str, *arguments: Any) -> Any:
    status, *results = getattr(_bindings()[0], function)(*arguments)
    if status:
        raise CompileError(f"NVRTC failed in {function}: {status.name}")
    return results[0] if results else None


def _result(program: Any, kind: str) -> bytes:
    data = bytearray(_call(f"nvrtcGet{kind}Size", program))
    if data:
        _call(f"nvrtcGet{kind}", program, data)
    return bytes(data)


def _compile(
    name: bytes, text: bytes, flags: list[str], kernel: str | None, target: Architecture
) -> tuple[Files | None, str]:
    headers = _standard_headers()
    texts, names = list(headers.values()), list(headers)
    program = _call("nvrtcCreateProgram", text, name, len(names), texts, names)
    try:
        if kernel:
            _call("nvrtcAddNameExpression", program, kernel.encode())
        encoded = [os.fsencode(each) for each in (f"--gpu-architecture=sm_{target}", *flags)]
        (status,) = _bindings()[0].nvrtcCompileProgram(program, len(encoded), encoded)
        log = _result(program, "ProgramLog").decode(errors="replace").strip("\0\n ")
        if status:
            return None, f"for sm_{target}: {log}" if "architecture" in log else log or status.name
        files = {"cubin": _result(program, "CUBIN"), "ptx": _result(program, "PTX")}
        if kernel:
            files["symbol"] = _call("nvrtcGetLoweredName", program, kernel.encode())
        return files, log
    finally:
        _call("nvrtcDestroyProgram", program)


def _bundle(results: dict[Architecture, Files]) -> bytes:
    fatbin = _bindings()[1]
    handle = fatbin.create([], 0)
    try:
        for target, files in results.items():
            fatbin.add_cubin(handle, files["cubin"], len(files["cubin"]), str(target), "")
        for target in ptx_targets(results):
            ptx = results[target]["ptx"]
            fatbin.add_ptx(handle, ptx, len(ptx), str(target), "", "")
        data = bytearray(fatbin.size(handle))
        fatbin.get(handle, data)
        return bytes(data)
    except fatbin.nvFatbinError as error:
        raise CompileError(f"nvFatbin cannot bundle NVRTC's results: {error}") from None
    finally:
        fatbin.destroy(handle)


def compile_unit(
    sources: Sequence[Source],
    path: str,
    options: CudaOptions,
    threads: int,
    kernel: str | None,
    keep: bool,
) -> tuple[Files | None, str]:
    """Compiles sources as one file, which NVRTC takes to lie at `path`.

    Returns the log, and unless it fails `code`, a fatbin, and `symbol`, that of `kernel`.
    """
    from concurrent.futures import ThreadPoolExecutor

    _bindings()
    cuda = wheel_file("include/cuda_fp16.h", "CUDA's runtime, with its headers,").parent
    others = (find_in_wheels(f"include/{each}") for each in ("cccl/cuda", "cuda", "crt"))
    folders: list[str | Path] = [*options.includes, cuda, *(each.parent for each in others if each)]
    flags = ["--std=c++17", "--frandom-seed=0", "--device-as-default-execution-space"]
    flags += ["--no-cache"]  # for its own cache, NVRTC would start the driver
    flags += [f"-I{near(each)}" for each in folders]
    flags += [f"-D{each}" for each in options.defines]
    flags += ["--use_fast_math"] * options.fast_math + list(options.options)
    text, targets = joined(sources), options.architectures or default_architectures(cuda_major())
    work = functools.partial(_compile, os.fsencode(path), text, flags, kernel)
    with ThreadPoolExecutor(threads) as pool:
        outcomes = list(pool.map(work, targets))
    results = {}
    for target, (files, log) in zip(targets, outcomes, strict=True):
        if files is None:
            return None, log
        results[target] = files
    made = {"code": _bundle(results), "symbol": results[targets[0]].get("symbol", b"")}
    if keep:
        made["unit.cu"] = text
        for target, files in results.items():
            made[f"unit.sm_{target}.cubin"] = files["cubin"]
            made[f"unit.sm_{target}.ptx"] = files["ptx"].rstrip(b"\0")
    return made, "\n".join(dict.fromkeys(log for _, log in outcomes if log))
