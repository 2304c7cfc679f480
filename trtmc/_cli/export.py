"""Writes a bundle as a folder that runs without Python. It needs no GPU."""

import argparse

from trtmc._base.log import say
from trtmc._cli.arguments import (
    UsageError,
    checking_usage,
    declare_kernels,
    declare_target,
    kernels_by_name,
)


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", help="a bundle, or a bare plan")
    parser.add_argument("folder", help="a new one; with --triton, a repository that may exist")
    declare_target(parser)
    add = parser.add_argument_group("Triton Inference Server").add_argument
    add("--triton", action="store_true", help="write a model repository")
    add("--model-name", metavar="NAME", help="by default, the bundle's")
    add("--model-version", type=int, metavar="N", help="1 by default")
    add("--max-batch-size", type=int, metavar="N", help="batch requests along the first axis")
    declare_kernels(parser, "For those that the bundle does not hold, or in place of its own.")


def execute(options: argparse.Namespace) -> None:
    from trtmc._bundle.folders import export
    from trtmc._bundle.repositories import check_model

    model = {n: getattr(options, n) for n in ("model_name", "model_version", "max_batch_size")}
    with checking_usage():
        check_model(*model.values())
    if not options.triton and set(model.values()) != {None}:
        raise UsageError("--model-name, --model-version and --max-batch-size go with --triton")
    kernels = kernels_by_name(options)
    written = export(
        options.bundle,
        options.folder,
        kernels=kernels,
        triton=options.triton,
        target_packages=options.target_packages,
        **model,
    )
    say(f"Wrote {written}")
