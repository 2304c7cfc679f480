"""Times a kernel or a bundle, and shows where a step's time goes."""

import argparse
import json
import os
from collections.abc import Iterator
from typing import Any

from trtmc._cli.arguments import (
    UsageError,
    declare_problem,
    declare_trust,
    kernels_by_name,
    printable,
    problem_of,
)

_NAME_WIDTH = 100


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="a kernel library, a bundle or an exported folder")
    declare_problem(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add = parser.add_argument_group("kernel libraries").add_argument
    add("--cache", metavar="FILE", help="a tuning cache")
    add("--warm", action="store_true", help="do not empty the L2 cache before each run")
    add = parser.add_argument_group("bundles that generate text").add_argument
    add("--batch", type=int, default=1, metavar="N")
    add("--prompt-tokens", type=int, metavar="N", help="by default 128, or half of what it holds")
    add("--new-tokens", type=int, metavar="N", help="the same")
    declare_trust(parser)


def _kernel_record(options: argparse.Namespace) -> dict[str, Any]:
    from trtmc._base.files import existing_file
    from trtmc._cli.benchmark import time_kernel
    from trtmc.autotune import Tuner
    from trtmc.byok.kernel import load_kernel

    problem = problem_of(options)
    kernel = load_kernel(options.file, options.function, signature=options.signature)
    if options.cache:
        tuner = Tuner(existing_file(options.cache, "tuning cache"), measure=False)
        kernel = tuner.tune(kernel, **problem)
    return {"kernel": kernel.name, "runs": list(time_kernel(kernel, problem, not options.warm))}


def _bundle_record(options: argparse.Namespace) -> dict[str, Any]:
    from trtmc._bundle.bundle import Bundle
    from trtmc._bundle.kernel_files import scope_for
    from trtmc._tensorrt.kernel_scopes import kernel_scope

    if options.settings:
        raise UsageError(f"{options.settings[0]} is for a kernel library, not a bundle")
    bundle = Bundle(options.file)
    with (
        kernel_scope(kernels_by_name(options)),
        kernel_scope(scope_for(bundle, options.trust_kernels)),
    ):
        return _timed(bundle, options)


def _timed(bundle: Any, options: argparse.Namespace) -> dict[str, Any]:
    from trtmc._cli.benchmark import time_decoder, time_engine

    if (facts := bundle.manifest.decoder) is None:
        return time_engine(bundle, problem_of(options), options.trust_kernels)
    default = min(128, facts.max_sequence_length // 2)
    prompt, new = (default if n is None else n for n in (options.prompt_tokens, options.new_tokens))
    if min(options.batch, prompt, new - 1) < 1:
        raise UsageError("it needs a batch and a prompt of at least 1, and at least 2 new tokens")
    sizes = {"batch": options.batch, "prompt_tokens": prompt, "new_tokens": new}
    return sizes | time_decoder(bundle, **sizes)


def _text(times: dict[str, float]) -> str:
    return "{median:.1f} ({p10:.1f} to {p90:.1f})".format(**times)


def _lines(record: dict[str, Any]) -> Iterator[str]:
    from trtmc.autotune.buckets import describe_sizes

    for each in record.get("runs", ()):
        rate = each["tensor_bytes"] / each["us"]["median"] / 1e3
        yield f"{describe_sizes(each['sizes'])}: {_text(each['us'])} us, {rate:.0f} GB/s of tensors"
    layers = record.get("layers_us", {})
    for name, value in record.items():
        if name not in ("runs", "layers_us"):
            yield f"{name}: {_text(value) if isinstance(value, dict) else value}"
    if layers:
        yield "Layers, each waited for and so slower than in a run:"
    for name, time in layers.items():
        yield f"{time:9.1f} us {time / (sum(layers.values()) or 1):6.1%}  {name[:_NAME_WIDTH]}"


def execute(options: argparse.Namespace) -> None:
    from trtmc._base.files import existing_file
    from trtmc._cuda import device

    is_library = False
    if not os.path.isdir(options.file):
        with existing_file(options.file, "file").open("rb") as file:
            is_library = file.read(4) == b"\x7fELF"
    record = (_kernel_record if is_library else _bundle_record)(options)
    record["gpu"] = device.describe_gpu().name
    for line in [json.dumps(record)] if options.json else _lines(record):
        print(printable(line))
