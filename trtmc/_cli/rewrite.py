"""Puts kernels into an ONNX model, for trtexec or any other builder. It needs no GPU."""

import argparse

from trtmc._base.files import existing_file
from trtmc._cli.arguments import UsageError, checking_usage, declare_target
from trtmc._cli.kernel_flags import KernelFlags, declare_replacing


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an .onnx file")
    parser.add_argument("folder", help="a new one")
    declare_target(parser)
    add = parser.add_argument_group("shapes", "They are like ids:1x16,mask:1x16.").add_argument
    for which in ("min", "opt", "max"):
        about = f"the {which} shape of each dynamic input"
        add(f"--{which}-shapes", f"--{which}Shapes", metavar="SHAPES", help=about)
    declare_replacing(parser)


def execute(options: argparse.Namespace) -> None:
    from trtmc._build.rewriter import rewrite
    from trtmc._onnx.shape_ranges import parse_shapes
    from trtmc.autotune import Tuner
    from trtmc.byok.kernel import read_kernel

    flags = KernelFlags(options)
    if not (options.replace or flags.operators):
        raise UsageError("there is nothing to rewrite; add --replace, or the --byok flags")
    if options.tuning_gpu and not options.tuning_cache:
        raise UsageError("--tuning-gpu is for --tuning-cache; add that")
    shapes = {name: getattr(options, name) for name in ("min_shapes", "opt_shapes", "max_shapes")}
    with checking_usage():
        for each in shapes.values():
            parse_shapes(each)
    tuner = None
    if options.tuning_cache:
        cache = existing_file(options.tuning_cache, "tuning cache")
        tuner = Tuner(cache, measure=False, gpu=options.tuning_gpu)
    swaps, kernels = flags.kernels(read_kernel)
    rewrite(
        options.model,
        options.folder,
        replace=swaps,
        kernels=kernels,
        cast=options.cast,
        tuner=tuner,
        target_packages=options.target_packages,
        **shapes,
    )
