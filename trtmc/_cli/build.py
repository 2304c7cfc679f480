"""Builds a bundle from a Hugging Face checkpoint or an ONNX model."""

import argparse
import dataclasses
from typing import Any

from trtmc._base.files import existing_file
from trtmc._base.log import say
from trtmc._build.request import BACKENDS, BuildRequest, Profile, names_onnx
from trtmc._cli.arguments import UsageError, checking_usage
from trtmc._cli.kernel_flags import KernelFlags, declare_replacing

_FIELDS = (
    *("family", "task", "precision", "backend", "max_sequence_length", "max_batch_size"),
    *("optimization_level", "verbose", "verify", "optimize", "min_batch_size", "embed_kernels"),
    *("keep_fp32", "force_precision", "tf32", "timing_cache_file", "mem_pool_size"),
    *("check", "sample_inputs", "check_tolerance", "cast", "embed_plugin", "scalars_as_vectors"),
    *("external_weights", "max_prefill_length", "refittable", "fp32_accumulation"),
)


class _SetShapes(argparse.Action):
    """Gives shapes to the profile that the last --profile named."""

    def __call__(self, _: Any, options: argparse.Namespace, value: Any, __: Any = None) -> None:
        own = options.shapes.get(options.profile, {}) | {self.dest: value}
        options.shapes = options.shapes | {options.profile: own}


def _profiles(options: argparse.Namespace) -> dict[str, Any]:
    """Returns the fields of a request that hold the shapes."""
    count = max([*options.shapes, options.profile]) + 1
    if sorted(options.shapes) != list(range(len(options.shapes))) or (
        options.profile and count > len(options.shapes)
    ):
        raise ValueError("number the profiles from 0 up, and give shapes after each --profile")
    first, *others = [options.shapes.get(i, {}) for i in range(count)]
    return first | {"profiles": [Profile(**each) for each in others]}


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help="a checkpoint's folder, its name on the Hub, or an .onnx file")
    add("-o", "--output", required=True, metavar="BUNDLE")
    add("--precision", help="fp16, bf16 or fp32; by default, the model's own")
    add(
        "--backend",
        choices=BACKENDS,
        help="TensorRT or TensorRT-RTX; by default, the one installed",
    )
    add("--optimization-level", type=int, metavar="N", help="TensorRT's, from 0 to 5")
    add("--family", help="a model_type such as llama, or onnx; by default, the model's own")
    add("--task", help="text_generation or inference; by default, the model's own")
    add("--optimize", action="store_true", help="use trtmc's own kernels where they are faster")
    add("--embed-kernels", action="store_true", help="put the kernel libraries into the bundle")
    add("--embed-plugin", action="store_true", help="put the plugin and the kernels into the plan")
    add("--verbose", action="store_true", help="show TensorRT's log")

    add = parser.add_argument_group("TensorRT's builder", "These are trtexec's.").add_argument
    add("--tf32", action="store_true", help="let fp32 matmuls and convolutions use TF32")
    add("--noTF32", action="store_false", dest="tf32", help="the default")
    add("--timing-cache-file", "--timingCacheFile", metavar="FILE", help="read and extend it")
    add("--mem-pool-size", "--memPoolSize", metavar="SIZES", help="such as workspace:2G")

    add = parser.add_argument_group("checkpoints").add_argument
    add(
        "--max-sequence-length",
        type=int,
        metavar="N",
        help="the prompt and the new tokens together",
    )
    add("--max-prefill-length", type=int, metavar="N", help="a longer prompt is read in chunks")
    add("--max-batch-size", type=int, default=1, metavar="N")
    add("--min-batch-size", type=int, default=1, metavar="N", help="a smaller one is padded")
    add(
        "--fp32-accumulation",
        action=argparse.BooleanOptionalAction,
        help="hold TensorRT's fp16 matmuls to sums in fp32; the default, but for --optimize on 8.6",
    )
    add(
        "--external-weights",
        action=argparse.BooleanOptionalAction,
        help="store the weights outside the engines; by default, to --optimize a large model",
    )

    add = parser.add_argument_group(
        "ONNX models", "Shapes are like ids:1x16,mask:1x16."
    ).add_argument
    parser.set_defaults(shapes={})
    for which in ("min", "opt", "max"):
        about = f"the {which} shape of each dynamic input"
        add(
            f"--{which}-shapes", f"--{which}Shapes", action=_SetShapes, metavar="SHAPES", help=about
        )
    add("--profile", type=int, default=0, metavar="N", help="the profile of the shapes after it")
    nodes: dict[str, Any] = {"action": "append", "default": [], "metavar": "NODE"}
    add("--keep-fp32", **nodes, help="keep nodes in fp32, by name, glob or operator")
    add("--force-precision", **nodes, help="convert nodes, though they are at risk in 16 bits")
    add(
        "--scalars-as-vectors",
        action="store_true",
        help="give inputs and outputs of rank 0 an axis",
    )
    add("--refittable", action="store_true", help="let trtmc refit give the engine new weights")
    add("--check", action="store_true", help="compare the engine with ONNX Runtime in fp32")
    add("--check-tolerance", type=float, metavar="X", help="the largest relative error to accept")
    add(
        "--sample-inputs",
        action="append",
        default=[],
        metavar="FILE",
        help="an .npz or .safetensors, for --check and to choose what stays in fp32",
    )

    replacing, operators, searches = (each.add_argument for each in declare_replacing(parser))
    replacing("--verify", action="store_true", help="check each kernel against what it replaces")
    operators(
        "--reference",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "FILE.py:FUNCTION"),
        help="what --verify holds a kernel's values against",
    )
    searches("--tune", action="store_true", help="time what the tuning cache lacks")
    searches("--tuning-seconds", type=float, metavar="S", help="the time budget")


def execute(options: argparse.Namespace) -> None:
    from trtmc import graph
    from trtmc._build.builder import build
    from trtmc._check.references import load_reference
    from trtmc._onnx.shape_ranges import parse_shapes
    from trtmc.autotune import Tuner
    from trtmc.byok.kernel import Kernel, load_kernel

    with checking_usage():
        fields = {name: getattr(options, name) for name in _FIELDS} | _profiles(options)
        request = BuildRequest(options.model, options.output, **fields)
        if options.tune or options.tuning_cache:
            settings = {"seconds": options.tuning_seconds, "gpu": options.tuning_gpu}
            tuner = Tuner(options.tuning_cache, measure=options.tune, **settings)
            request = dataclasses.replace(request, tuner=tuner)
        for shapes in (each for profile in options.shapes.values() for each in profile.values()):
            parse_shapes(shapes)
    flags = KernelFlags(options)
    if options.tuning_cache and not options.tune:
        existing_file(options.tuning_cache, "tuning cache")
    if flags.operators and not names_onnx(request):
        raise UsageError(f"no --replace uses the kernel {flags.operators[0][2]}; add one")
    if options.verify and not (flags.operators or options.replace or options.optimize):
        raise UsageError("--verify has no kernel to check; add --replace")
    flags.check_operator_names([name for name, _ in options.reference])
    if options.reference and not options.verify:
        raise UsageError("--reference is for --verify; add that")
    references = {name: load_reference(text) for name, text in options.reference}

    def load(library: str, function: str, name: str | None, signature: str | None) -> Kernel:
        reference = references.get(name)
        return load_kernel(library, function, name=name, signature=signature, reference=reference)

    swaps, kernels = flags.kernels(load)

    def transform(network: Any, _engine_index: int) -> None:
        for pattern, kernel in swaps:
            for swap in graph.replace_all(network, pattern, kernel, cast=options.cast):
                say(str(swap))

    build(
        dataclasses.replace(request, graph_transform=transform if swaps else None, kernels=kernels)
    )
