"""Describes an ONNX model, a bundle, a plan, a kernel library or a tuning cache, with no GPU."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trtmc._base.extras import require
from trtmc._base.members import is_plan
from trtmc._cli.arguments import printable


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _bundle_record(path: Path) -> dict[str, Any]:
    from trtmc._bundle.bundle import Bundle
    from trtmc._bundle.kernel_files import listed_kernels

    bundle = Bundle(path)
    bundle.members.check_all()
    return bundle.manifest.record() | {
        "files": {name: len(bundle.member(name)) for name in bundle.names},
        "held_kernels": {name: each.library for name, each in listed_kernels(bundle).items()},
    }


def _bundle_lines(record: dict[str, Any]) -> Iterator[str]:
    from trtmc._bundle.bundle import WEIGHTS
    from trtmc._cuda.device import Gpu
    from trtmc._tensorrt.adapter import describe
    from trtmc._tensorrt.weight_inputs import weight_offset

    yield f"Model: {record['family']}, {record['task']}, precision {record['precision']}"
    yield f"TensorRT: {describe(record['backend'], record['tensorrt_version'])}"
    yield f"GPU: {Gpu(**record['gpu']) if record['gpu'] else 'any that this TensorRT supports'}"
    yield f"Kernels needed: {', '.join(record['kernels']) or 'none'}"
    yield from (f"  holds {name} as {file}" for name, file in record["held_kernels"].items())
    caches: dict[str, str] = {}
    if decoder := record["decoder"]:
        caches = decoder["caches"]
        yield "Sequences: up to {max_batch_size}, of {max_sequence_length} tokens".format(**decoder)
        if chunk := decoder.get("max_prefill_length"):
            yield f"Prompts: read in chunks of {chunk} tokens"
    if weights := record.get("weights"):
        yield f"Weights: {WEIGHTS}, {weights['size'] / 1e6:.1f} MB, for all engines"
    for engine in record["engines"]:
        stored = {name for name in engine["inputs"] if weights and weight_offset(name) is not None}
        tables: dict[tuple[str, ...], str] = {}
        size = record["files"].get(engine["file"], 0)
        yield f"Engine: {engine['file']}, {size / 1e6:.1f} MB"
        for role, hidden in (("input", stored.union(caches)), ("output", set(caches.values()))):
            tensors = engine[f"{role}s"].items()
            yield from (f"  {role} {name}: {each}" for name, each in tensors if name not in hidden)
        if caches:
            yield f"  {len(caches)} caches: {engine['inputs'].get(next(iter(caches)))}"
        for each in engine["kernel_layers"]:
            replaces = f" replaces {', '.join(each['replaces'])}" if each["replaces"] else ""
            yield f"  kernel layer {each['layer']}{replaces}"
            first = tables.setdefault((each["kernel"], *each["table"]), each["layer"])
            if each["table"] and first != each["layer"]:
                yield f"    with the table of {first}"
            else:
                yield from (f"    {row}" for row in each["table"])


def _plan_record(path: Path) -> dict[str, Any]:
    from trtmc._bundle.bundle import Bundle
    from trtmc._tensorrt.plan_contents import embeds_plugin

    bundle = Bundle(path)
    layers = bundle.manifest.engines[0].kernel_layers
    return {
        "format": "plan",
        "backend": bundle.manifest.backend,
        "bytes": len(bundle.engine(0)),
        "embeds_plugin": embeds_plugin(bundle.engine(0)),
        "kernels": bundle.manifest.kernels,
        "kernel_layers": [{"kernel": each.kernel, "configs": each.table} for each in layers],
    }


def _plan_lines(record: dict[str, Any]) -> Iterator[str]:
    from trtmc._tensorrt.adapter import describe

    yield f"Plan of {describe(record['backend'], '')}, {record['bytes'] / 1e6:.1f} MB"
    title = (
        "Kernels that it carries, with the plugin" if record["embeds_plugin"] else "Kernels needed"
    )
    yield f"{title}: {', '.join(record['kernels']) or 'none'}"
    for each in record["kernel_layers"]:
        yield f"  a layer of {each['kernel']}"
        yield from (f"    {config}" for config in each["configs"])


def _library_record(path: Path) -> dict[str, Any]:
    from trtmc._library.device_code import architectures_in
    from trtmc._library.kernel_library import read_library

    library = read_library(path)
    functions: dict[str, Any] = {n: {"signature": text} for n, text in library.signatures.items()}
    for name in functions.keys() & library.searches.keys():
        search = library.searches[name]
        functions[name]["search"] = search.record() | {"configs": len(search.configs)}
    return {
        "format": "kernel library",
        "functions": functions,
        "architectures": architectures_in(path.read_bytes()),
        "needs": library.needs,
    }


def _library_lines(record: dict[str, Any]) -> Iterator[str]:
    yield "Functions:" if record["functions"] else "Functions: none for TVM-FFI"
    for name, each in record["functions"].items():
        yield f"  {name}: {' '.join((each['signature'] or 'no signature').split())}"
        if search := each.get("search"):
            parts = " ".join(f"{n}={','.join(map(str, values))}" for n, values in search["parts"])
            yield f"    search of {search['configs']} configs: {parts}"
            yield from (f"    rule: {' '.join(text.split())}" for text in search["rule"])
    yield f"Architectures: {', '.join(record['architectures']) or 'none found'}"
    yield f"Needs: {', '.join(record['needs']) or 'nothing'}"


def _cache_record(path: Path) -> dict[str, Any]:
    import dataclasses

    from trtmc.autotune.cache import FORMAT, read_contents

    return {"format": FORMAT.name} | dataclasses.asdict(read_contents(path))


def _cache_lines(record: dict[str, Any]) -> Iterator[str]:
    from trtmc._signature.search import describe_config
    from trtmc.autotune.buckets import describe_sizes

    last = ""
    for each in record["entries"]:
        mode = describe_config(each["types"] | each["scalars"] | dict.fromkeys(each["none"]))
        if last != (title := f"{each['kernel']} ({each['content'][:8]}) on {each['gpu']}: {mode}"):
            yield (last := title)
        time = f"{each['microseconds']} us" + ", cut short" * (not each["complete"])
        yield f"  {describe_sizes(each['bucket'])}: {describe_config(each['config'])} ({time})"
    for each in record["trials"]:
        times = (
            f"{m['kernel_us']:.1f} us against {m['layers_us']:.1f}" for m in each["measurements"]
        )
        yield f"A trial of {each['kernel']} on {each['gpu']}: {', '.join(times)}"


def _model_record(path: Path) -> dict[str, Any]:
    require("onnx", extra="onnx")
    from trtmc._onnx.summary import summarize

    return summarize(path)


def _model_lines(record: dict[str, Any]) -> Iterator[str]:
    yield f"ONNX model: operator set {record['opset']}, {record['nodes']} nodes"
    for role in ("input", "output"):
        yield from (f"  {role} {name}: {each}" for name, each in record[f"{role}s"].items())
    custom, unsupported = record["custom_operators"], record["unsupported_operators"]
    yield "Operators that need a kernel:" + " none" * (not custom and not unsupported)
    yield from (f"  {name}: {count}" for name, count in custom.items())
    for name, count in unsupported.items():
        yield f"  {name}: {count}, unless your TensorRT has it; 8.6 does not"
    yield "Instances of the ready-made patterns:"
    yield from (f"  {name}: {count}" for name, count in record["patterns"].items())


_KINDS = {
    b"PK": (_bundle_record, _bundle_lines),
    b"\x7fELF": (_library_record, _library_lines),
    b"{": (_cache_record, _cache_lines),
}


def _kind_of(path: Path) -> Any:
    if path.is_dir():
        return _KINDS[b"PK"]
    if not path.is_file():
        raise FileNotFoundError(f"{path} is no file; name a bundle or a kernel library")
    if path.suffix.lower() == ".onnx":
        return _model_record, _model_lines
    with path.open("rb") as file:
        start = file.read(256).removeprefix(b"\xef\xbb\xbf").lstrip()
    if is_plan(start):
        return _plan_record, _plan_lines
    kind = next((each for mark, each in _KINDS.items() if start.startswith(mark)), None)
    if kind is None:
        raise ValueError(
            f"{path} is neither a bundle nor a kernel library, nor a plan or a tuning cache; "
            "an ONNX model must end in .onnx"
        )
    return kind


def execute(options: argparse.Namespace) -> None:
    path = Path(options.file)
    kind = _kind_of(path)
    record = kind[0](path)
    if options.json:
        print(json.dumps(record, indent=2))
        return
    for line in kind[1](record):
        print(printable(line))
