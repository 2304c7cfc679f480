"""What `trtmc bench` measures."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from trtmc._base.samples import index_limit, random_values
from trtmc._bundle.bundle import Bundle
from trtmc._cuda import device
from trtmc._cuda.device import DeviceArray
from trtmc._cuda.timing import Stopwatch, Work, spread
from trtmc._signature.contract import shape_spec
from trtmc._tensorrt.adapter import load_tensorrt
from trtmc._tensorrt.execution import Context, LoadedEngine
from trtmc.autotune.bench import Bench
from trtmc.autotune.buckets import make_buckets
from trtmc.autotune.problem import described_problem
from trtmc.byok.kernel import Kernel, call_of
from trtmc.runtime.decoding import Decoding
from trtmc.runtime.requirements import check_bundle
from trtmc.runtime.sampling import Sampling

ROUNDS = 21
_PROFILED_RUNS = 7


def time_kernel(
    kernel: Kernel, keywords: Mapping[str, Any], cold: bool
) -> Iterator[dict[str, Any]]:
    """Times a kernel at each power of 2 of its ranges. `keywords` are as for Tuner.tune."""
    problem = described_problem(kernel, keywords)
    calls = [
        (b.timed, call_of(kernel, problem.named(b.timed))) for b in make_buckets(problem.ranges)
    ]
    bench = Bench(cold)
    for sizes, call in calls:
        bench.set_up(kernel.library, kernel.function, call, problem.values(call, None, False))
        spec = shape_spec(call, [len(each.dims) for each in call.inputs])
        times = spread([bench.sample([spec])[0] for _ in range(2 + ROUNDS)][2:])
        tensors = [*call.inputs, *(each for each in call.outputs if each.updates is None)]
        size = sum(device.byte_size(each.type.shape, each.dtype) for each in tensors)
        yield {"sizes": sizes, "us": times, "tensor_bytes": size}


def _warm_microseconds(work: Work) -> dict[str, float]:
    stopwatch = Stopwatch(cold=False)
    work(stopwatch.stream.handle)
    (launch,) = device.graphed_alike([work])
    return spread([stopwatch.sample([launch])[0] for _ in range(ROUNDS)])


def _layers(context: Context, stream: int) -> dict[str, float]:
    runs = [context.layer_microseconds(stream) for _ in range(_PROFILED_RUNS)]
    return {name: round(float(np.median([each[name] for each in runs])), 2) for name in runs[-1]}


def decode_seconds(decoding: Decoding, prompts: Sequence[Sequence[int]], new_tokens: int) -> float:
    """Returns the time from the first new token to the last, by the host's clock."""
    decoding.prefill(prompts)
    steps = decoding.tokens(new_tokens, Sampling())
    next(steps)
    start = time.perf_counter()
    for _ in steps:
        pass
    return time.perf_counter() - start


def time_decoder(bundle: Bundle, batch: int, prompt_tokens: int, new_tokens: int) -> dict[str, Any]:
    facts = bundle.manifest.decoder
    assert facts
    if batch > facts.max_batch_size or prompt_tokens + new_tokens - 1 > facts.max_sequence_length:
        raise ValueError(
            f"{bundle.path} holds {facts.max_batch_size} sequences of {facts.max_sequence_length} "
            "tokens; ask for less"
        )
    if prompt_tokens > (facts.max_prefill_length or prompt_tokens):
        raise ValueError(
            f"{bundle.path} reads {facts.max_prefill_length} tokens at once; time fewer"
        )
    decoding = Decoding(bundle, facts)
    prompts = (
        np.random.default_rng(0).integers(0, facts.vocab_size, (batch, prompt_tokens)).tolist()
    )
    seconds = [decode_seconds(decoding, prompts, new_tokens) for _ in range(6)][1:]
    return {
        "prefill_us": _warm_microseconds(decoding.prefill_context.execute),
        "step_us": spread([1e6 * each / (new_tokens - 1) for each in seconds]),
        "tokens_per_second": spread([batch * (new_tokens - 1) / each for each in seconds]),
        "layers_us": _layers(decoding.decode_context, decoding.stream.handle),
    }


def time_engine(
    bundle: Bundle, given: Mapping[str, np.ndarray], trust_kernels: bool
) -> dict[str, Any]:
    """Times a bundle's engine. An input that is not given is random, in its opt shape."""
    check_bundle(bundle, trust_kernels)
    engine = LoadedEngine(load_tensorrt(bundle.manifest.backend), bundle.engine(0), trust_kernels)
    if unknown := set(given) - set(engine.inputs):
        raise ValueError(f"there is no input {min(unknown)!r}, only {', '.join(engine.inputs)}")
    rng, shapes, arrays = np.random.default_rng(0), engine.opt_shapes(), {}
    for name, own in engine.inputs.items():
        limit = min(2, index_limit(name, own.dtype, shapes))  # it may be a mask
        values = given.get(name, random_values(rng, own.dtype, shapes[name], limit, False))
        arrays[name] = DeviceArray.from_numpy(values.astype(own.dtype.numpy))
    context, stream = Context(engine, engine.profile_for(arrays)), device.Stream()
    for name, array in arrays.items():
        context.bind(name, array)
    for name in engine.outputs:
        if -1 in (known := context.output_type(name)).shape:
            raise ValueError(f"the size of {name!r} depends on the data, so it cannot be timed")
        updated = arrays.get(engine.updates.get(name, ""))
        context.bind(name, updated or DeviceArray.empty(known.shape, known.dtype))
    return {
        "run_us": _warm_microseconds(context.execute),
        "layers_us": _layers(context, stream.handle),
    }
