"""CUDA C++ through nvcc."""

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from trtmc._base.temporary import temporary_folder
from trtmc.compile.cache import Files
from trtmc.compile.options import CudaOptions, default_architectures, ptx_targets
from trtmc.compile.sources import Source, joined
from trtmc.compile.toolchain import Toolchain, near, run

# nvcc puts its arguments into shell commands, and splits them at commas. Only these stay text.
_PLAIN = re.compile(r"[\w./=+@~-]*", re.ASCII)


@functools.cache
def _ask(nvcc: Path, question: str) -> str:
    return run([nvcc, question])[1]


def _target_flags(nvcc: Path, options: CudaOptions) -> list[str]:
    known = _ask(nvcc, "--list-gpu-code").split()
    targets = options.architectures or [a for a in default_architectures() if f"sm_{a}" in known]
    flags = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in targets]
    return flags + [
        f"-gencode=arch=compute_{each},code=compute_{each}" for each in ptx_targets(targets)
    ]


def compile_unit(
    sources: Sequence[Source],
    options: CudaOptions,
    toolchain: Toolchain,
    threads: int,
    *,
    with_host_code: bool = False,
    keep: bool = False,
) -> tuple[Files | None, str]:
    """Returns the log, and unless it fails `code`: a fatbin, or with host code an object file."""
    nvcc = toolchain.nvcc
    with temporary_folder() as scratch:
        links: dict[str, str] = {}

        def plain(path: str, name: str = "") -> str:
            if _PLAIN.fullmatch(path := near(path)):
                return path
            link = f"{scratch}/link{len(links)}-{name}"
            os.symlink(os.path.abspath(path), link)
            links[link] = path
            return link

        odd = [each for each in options.defines if not _PLAIN.fullmatch(each)]
        lines = (
            f"#define {each.replace('=', ' ', 1)}{'' if '=' in each else ' 1'}\n" for each in odd
        )
        text = joined([Source("the macros", "".join(lines).encode()), *sources])
        unit, output = Path(scratch, "unit.cu"), Path(scratch, "code")
        unit.write_bytes(text)
        cxx = [
            each for each in toolchain.cxx if os.path.basename(each) not in ("ccache", "sccache")
        ]
        command = [near(nvcc), "-c" if with_host_code else "--fatbin", "-std=c++17", "-o", output]
        command += ["-ccbin", plain(cxx[0], os.path.basename(cxx[0])), f"--threads={threads}"]
        command += _target_flags(nvcc, options)
        # Left alone, nvcc hashes the source's absolute path and a random number into its symbols.
        name = re.sub(r"[^\w.]", "_", sources[0].name, flags=re.ASCII)
        if "--frandom-seed" in _ask(nvcc, "--help"):
            command.append(f"--frandom-seed={name}")
        for stage in ("-Xcicc", "-Xcudafe"):
            command += [stage, f"--orig_src_path_name,{name}"]
        command += ["--keep", f"--keep-dir={scratch}"]  # which also keeps a pid out of their names
        command += [f"-I{plain(folder)}" for folder in options.includes]
        command += [f"-D{define}" for define in options.defines if define not in odd]
        command += ["--use_fast_math"] * options.fast_math
        if with_host_code:
            command += ["-O2", "-Xcompiler=-fPIC,-fvisibility=hidden,-fvisibility-inlines-hidden"]
        succeeded, log = run([*command, *options.options, unit])
        for link, path in links.items():
            log = log.replace(link, path)
        if not succeeded:
            return None, log.replace(str(unit), sources[0].name)
        made = sorted(Path(scratch).glob("unit*")) if keep else []
        return {each.name: each.read_bytes() for each in (output, *made)}, log
