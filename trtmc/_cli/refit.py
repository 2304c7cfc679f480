"""Gives a bundle the weights of another checkpoint or ONNX model, with no new build."""

import argparse


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle")
    parser.add_argument("checkpoint", help="its folder, its name on the Hub, or an .onnx file")
    parser.add_argument("-o", "--output", required=True, metavar="BUNDLE")


def execute(options: argparse.Namespace) -> None:
    from trtmc._build.refitting import refit

    refit(options.bundle, options.checkpoint, options.output)
