"""Finds a kernel's fastest config for each bucket of sizes, and keeps them in a cache."""

import argparse
from typing import Any

from trtmc.cli.arguments import UsageError, assignments, checking_usage, literal


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("library")
    add(
        "settings",
        nargs="*",
        metavar="NAME=VALUE",
        help="for the signature's names, as in M=1..4096 N=768 T=fp16 eps=1e-6 bias=True",
    )
    add("--cache", required=True, metavar="FILE", help="it is made, or added to")
    add("--function", metavar="NAME", help="by default the only one, or run")
    add("--signature", help="for a library that carries none")
    add(
        "--inputs",
        metavar="FILE",
        help="values for inputs of a fixed size, as .npz or .safetensors",
    )
    add("--buckets", action="append", default=[], metavar="NAME=SIZES", help="such as M=1,16,128")
    add("--seconds", type=float, metavar="S", help="the time budget")
    add("--timeout", type=float, default=10, metavar="S", help="after which a candidate hangs")
    add("--tolerance", type=float, help="by default, a few units in the last place")
    add("--warm", action="store_true", help="do not empty the L2 cache before each run")
    add("--exhaustive", action="store_true", help="time the clear losers to the end too")
    add("--retune", action="store_true", help="time again what the cache has")
    add("--plot", metavar="FILE", help="draw time against size, as .svg, .png or .pdf; it retunes")


def _value(text: str) -> Any:
    least, dots, most = text.partition("..")
    return (
        (int(least), int(most))
        if dots and least.isdecimal() and most.isdecimal()
        else literal(text)
    )


def execute(options: argparse.Namespace) -> None:
    from trtmc.autotune import Tuner
    from trtmc.autotune.plot import check_plot, write_plot
    from trtmc.kernel import load_kernel
    from trtmc.progress import say
    from trtmc.tensor_files import read_tensors

    problem = {name: _value(text) for name, text in assignments(options.settings).items()}
    buckets = {n: list(map(literal, t.split(","))) for n, t in assignments(options.buckets).items()}
    if unknown := [name for name in buckets if not isinstance(problem.get(name), tuple)]:
        raise UsageError(f"--buckets names {unknown[0]}, which has no range, such as 1..128")
    with checking_usage():
        if options.plot:
            check_plot(options.plot)
        tuner = Tuner(
            options.cache,
            measure=True,
            buckets=buckets,
            cold=not options.warm,
            retune=options.retune or bool(options.plot),
            **{n: getattr(options, n) for n in ("seconds", "timeout", "tolerance", "exhaustive")},
        )
    kernel = load_kernel(options.library, options.function, signature=options.signature)
    tuner.tune(kernel, **problem | (read_tensors(options.inputs) if options.inputs else {}))
    say(f"Timed {len(tuner.reports)} buckets; the results are in {options.cache}")
    if options.plot:
        write_plot(options.plot, tuner.reports)
