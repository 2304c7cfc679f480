"""Compares a kernel with a reference on awkward shapes, between guard bands, with no engine."""

import argparse

from trtmc._cli.arguments import checking_usage, declare_problem, problem_of


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("library")
    declare_problem(parser)
    add("--reference", metavar="FILE.py:FUNCTION", help="in NumPy or torch; with none, only memory")
    add("--tolerance", type=float, help="by default, a few units in the last place")
    add("--replay", metavar="DIR", help="the call that a layer saved, under TRTMC_DEBUG_DIR")


def execute(options: argparse.Namespace) -> None:
    from trtmc._check.checker import check, checked_tolerance
    from trtmc._check.references import load_reference
    from trtmc.byok.kernel import load_kernel

    with checking_usage():
        checked_tolerance(options.tolerance)
    settings = problem_of(options)
    kernel = load_kernel(options.library, options.function, signature=options.signature)
    reference = load_reference(options.reference) if options.reference else None
    calls = check(kernel, reference, settings, replay=options.replay, tolerance=options.tolerance)
    result = "matches its reference" if reference else "uses its memory soundly"
    print(f"{kernel.name} {result}, in {len(calls)} call{'s' * (len(calls) > 1)}")
