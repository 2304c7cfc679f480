"""Runs a bundle on prompts or on tensors, and prints one JSON object for each."""

import argparse
import dataclasses
import json
import time
from pathlib import Path

from trtmc._base.files import check_writable
from trtmc._cli.arguments import UsageError, checking_usage, declare_trust, kernels_by_name

_SAMPLING = ("temperature", "top_k", "top_p", "seed")


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", help="a bundle, an exported folder, or a bare plan")
    parser.add_argument("--runtime-root", metavar="DIR", help="the folder of the plugin library")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--prompt", action="append", help="the text to continue; several make a batch"
    )
    source.add_argument("--inputs", metavar="FILE", help="tensors, as .npz or .safetensors")
    parser.add_argument("--outputs", metavar="FILE", help="where the outputs for --inputs go")
    add = parser.add_argument_group(
        "generation", "Without a flag that samples, it is greedy."
    ).add_argument
    add("--max-new-tokens", type=int, metavar="N", help="32 by default")
    add("--temperature", type=float, metavar="T", help="0 is greedy")
    add("--top-k", type=int, metavar="K", help="sample among the K likeliest tokens")
    add("--top-p", type=float, metavar="P", help="sample among the likeliest that add up to P")
    add("--seed", type=int, help="makes sampling repeatable")
    add("--use-chat-template", action="store_true", default=None, help="as the user's message")
    add("--ignore-eos", action="store_true", default=None, help="go on past an end token")
    add("--stream", action="store_true", help="first print each piece of text, as a line of JSON")
    declare_trust(parser)


def execute(options: argparse.Namespace) -> None:
    from trtmc._base.tensor_files import check_format
    from trtmc._plugin.library import LIBRARY_NAME, load_plugin
    from trtmc.byok import kernel_scope
    from trtmc.runtime import TextGenerator
    from trtmc.runtime.sampling import Sampling

    given = {
        name: getattr(options, name)
        for name in (*_SAMPLING, "max_new_tokens", "use_chat_template", "ignore_eos")
    }
    settings = {name: value for name, value in given.items() if value is not None}
    kernels = kernels_by_name(options)
    if (options.inputs is None) != (options.outputs is None) or (
        options.inputs and (settings or options.stream)
    ):
        raise UsageError("--inputs goes with --outputs, and the flags for generation with --prompt")
    if settings.get("max_new_tokens", 1) < 1:
        raise UsageError("--max-new-tokens must be 1 or more")
    with checking_usage():
        Sampling(*(given[name] for name in _SAMPLING))
        for path in (options.inputs, options.outputs) if options.prompt is None else ():
            check_format(path)

    if options.outputs is not None:
        check_writable(options.outputs)
    if options.runtime_root is not None:
        load_plugin(Path(options.runtime_root, LIBRARY_NAME))
    with kernel_scope(kernels):
        if options.prompt is None:
            print(json.dumps(_run_tensors(options)))
            return
        generator = TextGenerator(options.bundle, trust_kernels=options.trust_kernels)
    on_text = _print_piece if options.stream else None
    for each in generator.generate_batch(options.prompt, on_text=on_text, **settings):
        print(json.dumps(dataclasses.asdict(each)))


def _print_piece(index: int, text: str) -> None:
    print(json.dumps({"prompt": index, "piece": text}), flush=True)


def _run_tensors(options: argparse.Namespace) -> dict[str, object]:
    from trtmc._base.tensor_files import read_tensors, write_tensors
    from trtmc.runtime import Engine

    inputs = read_tensors(options.inputs)
    start = time.perf_counter()
    engine = Engine.load(options.bundle, trust_kernels=options.trust_kernels)
    loaded = time.perf_counter()
    outputs = engine.run(inputs)
    done = time.perf_counter()
    write_tensors(options.outputs, outputs)
    return {
        "outputs": {name: f"{each.dtype}{list(each.shape)}" for name, each in outputs.items()},
        "setup_ms": round(1000 * (loaded - start), 3),
        "run_ms": round(1000 * (done - loaded), 3),
    }
