"""Describes a bundle or a kernel library. It needs no GPU, and runs none of the file's code."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _bundle_record(path: Path) -> dict[str, Any]:
    from trtmc.bundle import Bundle

    bundle = Bundle(path)
    return bundle.manifest.record() | {"files": {n: len(bundle.member(n)) for n in bundle.names}}


def _bundle_lines(record: dict[str, Any]) -> Iterator[str]:
    from trtmc.device import Gpu
    from trtmc.tensorrt_adapter import describe

    yield f"Model: {record['family']}, {record['task']}, precision {record['precision']}"
    yield f"TensorRT: {describe(record['backend'], record['tensorrt_version'])}"
    yield f"GPU: {Gpu(**record['gpu']) if record['gpu'] else 'any that this TensorRT supports'}"
    yield f"Kernels needed: {', '.join(record['kernels']) or 'none'}"
    caches: dict[str, str] = {}
    if decoder := record["decoder"]:
        caches = decoder["caches"]
        yield "Sequences: up to {max_batch_size}, of {max_sequence_length} tokens".format(**decoder)
    for engine in record["engines"]:
        size = record["files"].get(engine["file"], 0)
        yield f"Engine: {engine['file']}, {size / 1e6:.1f} MB"
        for role, hidden in (("input", set(caches)), ("output", set(caches.values()))):
            tensors = engine[f"{role}s"].items()
            yield from (f"  {role} {name}: {each}" for name, each in tensors if name not in hidden)
        if caches:
            yield f"  {len(caches)} caches: {engine['inputs'].get(next(iter(caches)))}"
        for each in engine["kernel_layers"]:
            replaces = f" replaces {', '.join(each['replaces'])}" if each["replaces"] else ""
            yield f"  kernel layer {each['layer']}{replaces}"


def _library_record(path: Path) -> dict[str, Any]:
    from trtmc.compile.device_code import architectures_in
    from trtmc.compile.kernel_library import read_library

    library = read_library(path)
    return {
        "format": "kernel library",
        "functions": {name: {"signature": text} for name, text in library.signatures.items()},
        "architectures": architectures_in(path.read_bytes()),
        "needs": library.needs,
    }


def _library_lines(record: dict[str, Any]) -> Iterator[str]:
    yield "Functions:" if record["functions"] else "Functions: none for TVM-FFI"
    for name, each in record["functions"].items():
        yield f"  {name}: {' '.join((each['signature'] or 'no signature').split())}"
    yield f"Architectures: {', '.join(record['architectures']) or 'none found'}"
    yield f"Needs: {', '.join(record['needs']) or 'nothing'}"


def execute(options: argparse.Namespace) -> None:
    path = Path(options.file)
    if not path.is_file():
        raise FileNotFoundError(f"{path} is no file; name a bundle or a kernel library")
    with path.open("rb") as file:
        start = file.read(4)
    if start != b"\x7fELF" and not start.startswith(b"PK"):
        raise ValueError(f"{path} is neither a bundle nor a kernel library")
    is_bundle = start.startswith(b"PK")
    record = _bundle_record(path) if is_bundle else _library_record(path)
    if options.json:
        print(json.dumps(record, indent=2))
        return
    for line in _bundle_lines(record) if is_bundle else _library_lines(record):
        # The file's text must not steer the terminal.
        print("".join(char if char.isprintable() else repr(char)[1:-1] for char in line))
