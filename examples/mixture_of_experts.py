"""A layer of experts in FP8, from the router to the weighted sum, in one engine and CUDA graph.

./bazelw run //examples:mixture_of_experts -- --cache /tmp/tuning.json
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from cuda.bindings import driver

import trtmc
from kernels.fp8_batched_gemm.reference import quantize_weights
from trtmc import kernels
from trtmc.autotune import Tuner
from trtmc.runtime import DeviceArray, Engine, why_no_gpu

HERE = Path(__file__).parent
EXPERTS, TOP_K, WIDTH, INNER, MOST_TOKENS = 8, 2, 512, 256, 1000

_CACHE = flags.DEFINE_string("cache", None, "A tuning cache. With it, a second run times nothing.")


def build(router: np.ndarray, gate_up: np.ndarray, down: np.ndarray) -> memoryview:
    rows = [0]

    def make_input(name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray | None:
        """Shares the rows evenly among the experts, for the tuner. It asks for `a` first."""
        if name == "a":
            rows[0] = shape[0]
        return np.linspace(0, rows[0], EXPERTS + 1)[1:].astype(dtype) if name == "ends" else None

    tuner = Tuner(_CACHE.value, make_input=make_input, buckets=[64, 512])
    builder = trtmc.EngineBuilder(tuner=tuner)
    network = builder.network
    x = builder.add_input("x", "fp16", (-1, WIDTH))

    logits = kernels.load("matmul").add_to(network, x, router)
    dispatch = trtmc.load_kernel(HERE / "dispatch_tokens.so")
    a, a_scales, ends, places, weights = dispatch.add_to(network, x, logits, top_k=TOP_K)
    b, b_scales = quantize_weights(gate_up)
    first = kernels.load("fp8_batched_gemm", "experts_swiglu")
    inner, inner_scales = first.add_to(network, a, b, a_scales, b_scales, ends)
    b, b_scales = quantize_weights(down)
    second = kernels.load("fp8_batched_gemm", "experts")
    c = second.add_to(network, inner, b, inner_scales, b_scales, ends, T="fp16")
    y = trtmc.load_kernel(HERE / "combine_tokens.so").add_to(network, c, places, weights)

    builder.add_output("y", y)
    builder.add_output("logits", logits)
    builder.add_profile({"x": [(tokens, WIDTH) for tokens in (1, 256, MOST_TOKENS)]})
    return builder.build()


def captured(
    engine: Engine, inputs: dict[str, DeviceArray], outputs: dict[str, DeviceArray]
) -> Callable[[], None]:
    """Returns a function that runs the engine as a CUDA graph, and waits for it."""

    def checked(result: tuple[Any, ...]) -> Any:
        assert result[0] == driver.CUresult.CUDA_SUCCESS, result[0]
        return result[-1]

    stream = checked(driver.cuStreamCreate(0))
    engine.run(inputs, outputs=outputs, stream=int(stream))  # the first run at a shape prepares it
    mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
    checked(driver.cuStreamBeginCapture(stream, mode))
    engine.run(inputs, outputs=outputs, stream=int(stream))
    graph = checked(driver.cuGraphInstantiate(checked(driver.cuStreamEndCapture(stream)), 0))

    def replay() -> None:
        checked(driver.cuGraphLaunch(graph, stream))
        checked(driver.cuStreamSynchronize(stream))

    return replay


def unquantized(
    x: np.ndarray, logits: np.ndarray, gate_up: np.ndarray, down: np.ndarray
) -> np.ndarray:
    """Takes the engine's logits, since their rounding decides between two close experts."""
    chosen = np.argsort(-logits, axis=1, kind="stable")[:, :TOP_K]
    shares = np.exp(np.take_along_axis(logits, chosen, 1).astype(np.float32))
    gate, up = np.split(x @ gate_up.swapaxes(1, 2), 2, axis=2)
    results = (gate / (1 + np.exp(-gate)) * up) @ down.swapaxes(1, 2)
    own = results[chosen, np.arange(len(x))[:, None]]
    return np.einsum("tk,tkh->th", shares / shares.sum(1, keepdims=True), own)


def main(_: list[str]) -> None:
    rng = np.random.default_rng(0)

    def random(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32) / shape[-1] ** 0.5

    router = random(EXPERTS, WIDTH).astype(np.float16)
    gate_up, down = random(EXPERTS, 2 * INNER, WIDTH), random(EXPERTS, WIDTH, INNER)
    plan = build(router, gate_up, down)
    if cause := why_no_gpu():
        print(f"Built the engine. Tuning and running it needs a GPU, and {cause}.")
        return

    engine = Engine(plan)
    for tokens in (1, 37, MOST_TOKENS):
        x, y = (DeviceArray.from_numpy(np.zeros((tokens, WIDTH), np.float16)) for _ in range(2))
        logits = DeviceArray.empty((tokens, EXPERTS), "fp16")
        replay = captured(engine, {"x": x}, {"y": y, "logits": logits})
        for _replay in range(2):  # one graph serves any routing
            x.upload(values := rng.standard_normal(x.shape).astype(np.float16))
            replay()
            exact = unquantized(values, logits.numpy(), gate_up, down)
            error = np.linalg.norm(y.numpy() - exact) / np.linalg.norm(exact)
            assert error < 0.08, error
        print(f"{tokens} tokens: {error:.1%} from the unquantized layer")


if __name__ == "__main__":
    app.run(main)
