"""The command line through which the Bazel rules reach trtmc.compile."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from absl import app, flags

from trtmc import compile
from trtmc._signature.search import Search, search
from trtmc.compile import cutedsl
from trtmc.compile.cuda import BINARY_SUFFIXES
from trtmc.compile.cuda_build import CudaBuild
from trtmc.compile.manifest import manifest_source
from trtmc.compile.options import CudaOptions, parse_architectures, parse_defines
from trtmc.compile.sources import Source
from trtmc.compile.toolchain import Toolchain
from trtmc.errors import TrtmcError

_REQUEST = flags.DEFINE_string(
    "request",
    "",
    "A file with a line of JSON. Further lines name the list of unused headers, and the headers.",
)

# Bazel has its own cache, and runs as many actions as there are cores.
_ALONE: dict[str, Any] = {"cache": False, "threads": 1}
_LAUNCH = (
    "signature",
    "grid",
    "block",
    "cluster",
    "shared_memory",
    "kernel",
    "function",
    "search",
    "dependent_launch",
)


def _build(request: dict[str, Any]) -> CudaBuild:
    options = CudaOptions(
        parse_architectures(request["architectures"]),
        tuple(request["includes"]),
        parse_defines(request["defines"]),
        tuple(request["options"]),
        request["fast_math"],
    )
    return CudaBuild(
        options, Toolchain(request["toolkit"], request["host_compiler"]), 1, "nvcc", use_cache=False
    )


def _cubin(sources: list[str], output: str, **request: Any) -> None:
    Path(output).write_bytes(_build(request).device_code([Source.read(*sources)], "")[0])


def _object(sources: list[str], output: str, **request: Any) -> None:
    Path(output).write_bytes(_build(request).object_file(Source.read(*sources))[0])


def _plain(sources: list[str], output: str, **request: Any) -> None:
    (source,) = sources
    if source.endswith(BINARY_SUFFIXES):
        module = compile.from_binary(source, **{name: request[name] for name in _LAUNCH})
    else:
        module = compile.from_cuda(source, **request, **_ALONE)
    compile.export_library(output, module)


def _launches(sources: list[str], output: str, **request: Any) -> None:
    compile.export_library(output, compile.from_launches(*sources, **request, **_ALONE))


def _triton(source: str, output: str, **request: Any) -> None:
    compile.export_library(output, compile.from_triton(source, **request, **_ALONE))


def _cutedsl(
    source: str,
    output: str,
    dispatcher: str,
    searches: str,
    archiver: str,
    architectures: Any,
    search: Search | None,
) -> None:
    targets = parse_architectures(architectures)
    files, _, found = cutedsl.export_objects(
        Path(source).absolute(), targets, None, search, 1, use_cache=False
    )
    Path(searches).write_text(json.dumps({name: each.record() for name, each in found.items()}))
    Path(dispatcher).write_bytes(files.pop(cutedsl.DISPATCHER))
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        subprocess.run([archiver, "rcsD", output, *(f"{folder}/{n}" for n in files)], check=True)


def _manifest(
    signatures: dict[str, str], searches: dict[str, Any], compiled: str | None, output: str
) -> None:
    records = json.loads(Path(compiled).read_text()) if compiled else {}
    found = {name: Search.from_record(each) for name, each in records.items()}
    found |= {name: search(**dict(items)) for name, items in searches.items()}
    Path(output).write_text(manifest_source(signatures, found))


_COMMANDS: dict[str, Any] = {
    each.__name__[1:]: each
    for each in (_cubin, _object, _plain, _launches, _triton, _cutedsl, _manifest)
}


def _unused(request: dict[str, Any], headers: list[str]) -> list[str]:
    if request["sources"][0].endswith(BINARY_SUFFIXES):
        return headers
    reached = _build(request).headers(list(map(Source.read, request["sources"])))
    used = set(map(os.path.abspath, reached.digests))
    return [each for each in headers if reached.complete and os.path.abspath(each) not in used]


def main(argv: list[str]) -> None:
    text, *paths = Path(_REQUEST.value).read_text().removesuffix("\n").split("\n")
    request = json.loads(text)
    if "includes" in request:  # a folder that holds no input is not in the sandbox
        request["includes"] = list(filter(os.path.isdir, request["includes"]))
    try:
        if request.get("search"):
            request["search"] = search(**dict(request["search"]))
        _COMMANDS[argv[1]](**request)
    except (TrtmcError, ValueError) as error:
        sys.exit(str(error))
    if paths:
        Path(paths[0]).write_text("".join(f"{each}\n" for each in _unused(request, paths[1:])))


if __name__ == "__main__":
    app.run(main)
