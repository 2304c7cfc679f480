"""Finds the compilers and their headers, and runs them."""

import os
import platform
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trtmc._base.extras import missing
from trtmc._base.files import PathLike
from trtmc._base.log import relay_compiler
from trtmc._base.packaged import find_installed
from trtmc._base.temporary import run_child
from trtmc.compile.cuda_wheels import EXTRAS, cuda_major, find_in_wheels
from trtmc.errors import CompileError, TrtmcError


def wheel_file(relative: str, what: str) -> Path:
    if path := find_in_wheels(relative):
        return path
    if relative == "bin/nvcc" and cuda_major() == 12:
        raise CompileError("this needs nvcc, which no wheel for CUDA 12 has; name a --toolkit")
    raise missing(what, EXTRAS[cuda_major()])


def cutlass_includes() -> list[str]:
    if (source := find_installed("cutlass_library/source")) is None:
        raise missing("CUTLASS", "cutlass")
    return [str(source / "include"), str(source / "tools/util/include")]


def installed_versions() -> list[str]:
    """Lists the versions of the wheels that hold compilers, their headers and their libraries."""
    starts = ("nvidia_", "cuda_bindings", "triton", "pytorch_triton", "apache_tvm_ffi", "torch-")
    folders = [each for each in sys.path if os.path.isdir(each)]
    return [
        name
        for folder in folders
        for name in sorted(os.listdir(folder))
        if name.startswith(starts) and name.endswith(".dist-info")
    ]


def near(path: str | Path) -> str:
    """Makes a path under the current folder relative, so __FILE__ is the same in every checkout."""
    return str(path).removeprefix(os.path.join(os.getcwd(), ""))


def run(command: Sequence[object], folder: Path | None = None) -> tuple[bool, str]:
    """Whether it succeeded, and what it printed."""
    try:
        status, printed = run_child(command, cwd=folder)
    except OSError as error:
        raise CompileError(f"cannot run {command[0]}: {error.strerror}") from None
    return status == 0, printed


def report(succeeded: bool, log: str, failure: str) -> None:
    """Raises a compiler's errors, and logs its warnings."""
    if not succeeded:
        raise CompileError(f"{failure}:\n{log}")
    if log:
        relay_compiler(log)


@dataclass(frozen=True)
class Toolchain:
    """What the user named. Each tool is looked for only when it is needed."""

    toolkit: str | None = None
    host_compiler: str | None = None

    @classmethod
    def named(cls, toolkit: PathLike | None, host_compiler: PathLike | None) -> "Toolchain":
        return cls(*(os.fspath(each) if each else None for each in (toolkit, host_compiler)))

    def _in_toolkit(self, relative: str, what: str) -> Path:
        if self.toolkit is None:
            return wheel_file(relative, what)
        for folder in ("", f"targets/{platform.machine()}-linux", "targets/sbsa-linux"):
            for name in (relative, relative.replace("lib/", "lib64/", 1)):
                if (path := Path(self.toolkit, folder, name)).exists():
                    return path.absolute()
        raise CompileError(f"{self.toolkit} has no {relative}; name the folder of a CUDA toolkit")

    @property
    def nvcc(self) -> Path:
        return self._in_toolkit("bin/nvcc", "nvcc")

    @property
    def cuda_include(self) -> Path:
        return self._in_toolkit("include/cuda.h", "CUDA's runtime, with its headers,").parent

    @property
    def static_runtime(self) -> Path:
        return self._in_toolkit("lib/libcudart_static.a", "CUDA's runtime")

    @property
    def cxx(self) -> list[str]:
        """The command. CXX may hold more than a name, such as `ccache g++`."""
        named = self.host_compiler or os.environ.get("CXX", "").strip()
        for command in [named] if named else ["g++", "c++", "clang++"]:
            program, *rest = [command] if os.path.exists(command) else shlex.split(command)
            if found := shutil.which(program):
                return [os.path.abspath(found), *rest]
        raise CompileError(
            f"this needs a C++ compiler, and {named or 'g++'} is not found; install g++, or name "
            "one with --host-compiler or CXX"
        )

    @property
    def has_nvcc(self) -> bool:
        """Whether nvcc is there, and the C++ compiler that it needs."""
        try:
            return bool(self.nvcc and self.cxx)
        except TrtmcError:
            return False

    def cxx_version(self) -> object:
        return self.cxx, run([*self.cxx, "--version"])

    def nvcc_version(self) -> object:
        return self.nvcc, run([self.nvcc, "--version"]), self.cxx_version()
