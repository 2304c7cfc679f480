"""The command line through which the Bazel rules reach trtmc's compilers."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from absl import app, flags

from trtmc.compilers import cutedsl, nvcc
from trtmc.compilers.manifest import manifest_source
from trtmc.compilers.options import CudaOptions, parse_architectures
from trtmc.errors import TrtmcError

_SOURCE = flags.DEFINE_string("source", "", "The file to compile.")
_OUTPUT = flags.DEFINE_string("output", "", "The file to write.")
_ARCHITECTURES = flags.DEFINE_multi_string("architecture", [], "A GPU architecture.")
_INCLUDES = flags.DEFINE_multi_string("include", [], "A folder of headers.")
_DEFINES = flags.DEFINE_multi_string("define", [], "A macro.")
_OPTIONS = flags.DEFINE_multi_string("option", [], "A further option for the compiler.")
_FAST_MATH = flags.DEFINE_bool("fast_math", False, "Whether to trade accuracy for speed.")
_NVCC = flags.DEFINE_string("nvcc", "", "nvcc's path.")
_HOST_COMPILER = flags.DEFINE_string("host_compiler", "", "The C++ compiler's path.")
_ARCHIVER = flags.DEFINE_string("archiver", "", "ar's path.")
_DISPATCHER = flags.DEFINE_string("dispatcher", "", "The C++ source to write.")


def _cubin() -> None:
    options = CudaOptions(
        architectures=parse_architectures(_ARCHITECTURES.value),
        includes=tuple(_INCLUDES.value),
        defines=tuple(_DEFINES.value),
        options=tuple(_OPTIONS.value),
        fast_math=_FAST_MATH.value,
    )
    nvcc.compile_fatbin(
        Path(_SOURCE.value), Path(_OUTPUT.value), options, _NVCC.value, _HOST_COMPILER.value
    )


def _cutedsl() -> None:
    with tempfile.TemporaryDirectory() as folder:
        architectures = parse_architectures(_ARCHITECTURES.value)
        export = cutedsl.export_objects(Path(_SOURCE.value), architectures, Path(folder))
        subprocess.run([_ARCHIVER.value, "rcsD", _OUTPUT.value, *export.objects], check=True)
    Path(_DISPATCHER.value).write_text(export.dispatcher)


def _manifest() -> None:
    Path(_OUTPUT.value).write_text(manifest_source(json.loads(Path(_SOURCE.value).read_bytes())))


def main(argv: list[str]) -> None:
    try:
        {"cubin": _cubin, "cutedsl": _cutedsl, "manifest": _manifest}[argv[1]]()
    except (TrtmcError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    app.run(main)
