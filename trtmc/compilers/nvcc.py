"""CUDA C++ to a fatbin, through nvcc."""

import subprocess
import sys
from pathlib import Path

from trtmc.compilers.options import CudaOptions
from trtmc.errors import CompileError


def compile_fatbin(
    source: Path, output: Path, options: CudaOptions, nvcc: str, host_compiler: str
) -> None:
    command = [nvcc, "--fatbin", "-std=c++17", "-ccbin", host_compiler, "-o", str(output)]
    command += [f"-gencode=arch=compute_{each},code=sm_{each}" for each in options.targets]
    if ptx := options.ptx_target:
        command.append(f"-gencode=arch=compute_{ptx},code=compute_{ptx}")
    # Left alone, nvcc hashes the source's absolute path and a random number into its symbols.
    command += [f"--frandom-seed={source.name}", "--objdir-as-tempdir"]
    for stage in ("-Xcicc", "-Xcudafe"):
        command += [stage, f"--orig_src_path_name,{source.name}"]
    command += [f"-I{folder}" for folder in options.includes]
    command += [f"-D{define}" for define in options.defines]
    command += ["--use_fast_math"] * options.fast_math
    result = subprocess.run(
        [*command, *options.options, str(source)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        check=False,
    )
    if result.returncode != 0:
        raise CompileError(f"nvcc could not compile {source}:\n{result.stdout.strip()}")
    sys.stderr.write(result.stdout)
