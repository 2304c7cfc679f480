"""A kernel of several launches, with a workspace that starts as zeros."""

import random

import numpy as np
import pytest

import trtmc
from tests.support.compiling import SOURCES, loaded, own_architecture
from tests.support.engines import load, new_builder
from tests.support.files import command
from trtmc._cuda import device
from trtmc._library.kernel_library import read_library
from trtmc.autotune import Tuner, search
from trtmc.compile import from_launches
from trtmc.compile.launch_syntax import CudaLaunch, TritonLaunch, parse_launch
from trtmc.errors import SignatureError
from trtmc.runtime import DeviceArray

CUDA, TRITON = SOURCES / "split_sum.cu", SOURCES / "decorated.py"
MEAN = "x: fp32[M, N] -> y: fp32[M] workspace sums: fp32[M] zeroed sums"
ADD_UP = "add_up<<<dim3(M, ceil_div(N, 128)), 128>>>(x, sums, N)"
FINISH = "finish<<<M, 1>>>(sums, y, 1.0 / N)"
SCALE = "scale[ceil_div(M, BLOCK)](sums, y, 1.0 / N, M"


def compiled(*launches, sources=(CUDA,), signature=MEAN, **options):
    options |= {"signature": signature, "architectures": own_architecture()}
    return from_launches(*sources, launches=launches, **options)


def check_mean(kernel):
    trtmc.check(kernel, lambda x: x.mean(1), {"M": (1, 70), "N": (1, 1100)}, tolerance=1e-3)


def test_in_an_engine_whose_graph_is_replayed(tmp_path, rng, capfd):
    flags = "--signature", MEAN, "--launch", ADD_UP, "--launch", FINISH
    shown = command(
        "compile", CUDA, "-o", tmp_path / "mean.so", "--arch", own_architecture(), *flags
    )
    assert not shown.stderr
    kernel, builder = trtmc.load_kernel(tmp_path / "mean.so"), new_builder()
    builder.add_output(
        "y", kernel.add_to(builder.network, builder.add_input("x", "fp32", [7, 999]))
    )
    engine = load(builder)
    inputs = {"x": DeviceArray.from_numpy(np.ones((7, 999), "f"))}
    outputs = engine.run(inputs)
    graph = device.Graph(lambda stream: engine.run(inputs, outputs=outputs, stream=stream))
    for _ in range(3):
        inputs["x"].upload(x := rng.random((7, 999), "f"))
        graph.launch(0)
        np.testing.assert_allclose(outputs["y"].numpy(), x.mean(1), rtol=1e-5)


def test_cuda_and_then_triton():
    module = compiled(ADD_UP, SCALE + ", BLOCK=16, num_warps=1)", sources=(CUDA, TRITON))
    assert not module._searches
    check_mean(loaded(module))


def test_one_search_for_both():
    launch = ADD_UP.replace("128", "tile")
    kernel = loaded(compiled(launch, FINISH, search=search(tile=[32, 256])))
    with Tuner() as tuner:
        check_mean(tuner.tune(kernel, M=8, N=1000))
    assert set(tuner.reports[0].microseconds) == {"tile=32", "tile=256"}


def test_two_autotuned_launches_give_every_combination():
    first = "add_up[(M, ceil_div(N, BLOCK))](x, sums, N)"
    signature = MEAN.removesuffix(" zeroed sums")
    module = compiled(first, SCALE + ")", sources=[TRITON], signature=signature)
    assert module.signatures["run"].endswith("zeroed sums")
    configs = module._searches["run"].configs
    assert [(c["BLOCK_1"], c["BLOCK_2"]) for c in configs] == [
        (64, 32),
        (64, 128),
        (256, 32),
        (256, 128),
    ]
    kernel = loaded(module)
    for config in configs:
        trtmc.check(
            kernel, lambda x: x.mean(1), {"M": 133, "N": (255, 257)} | config, tolerance=1e-3
        )


def test_a_later_launch_beyond_the_gpus_limits_is_refused_at_the_build(tmp_path):
    module = compiled(ADD_UP, "finish<<<M, N>>>(sums, y, 1.0)")
    library = trtmc.compile.export_library(tmp_path / "wide.so", module)
    assert [each.position for each in read_library(library).launches["run"]] == [0, 1]
    kernel, builder = trtmc.load_kernel(library), new_builder()
    builder.add_output(
        "y", kernel.add_to(builder.network, builder.add_input("x", "fp32", [2, 2000]))
    )
    with pytest.raises(SignatureError, match="its block along axis 0 is 2000"):
        builder.build()


def test_both_syntaxes():
    cuda = parse_launch(" ns::k<T, 4><<<(M + 1) / 2, dim3(8, min(N, 4)), 4 * N>>> (x, f(a, b),);")
    assert isinstance(cuda, CudaLaunch) and (cuda.kernel, cuda.call) == (
        "ns::k<T, 4>",
        "x, f(a, b)",
    )
    assert vars(cuda.sizes).items() >= {"grid": "(M + 1) / 2", "block": "8, min(N, 4)"}.items()
    triton = parse_launch("a.b:k[(M, s[0])](x, x, N == 1, MODE='a,b)', B=min(N, 8))")
    keywords = {"MODE": "'a,b)'", "B": "min(N, 8)"}
    assert triton == TritonLaunch("a.b:k", "x, x, N == 1", "M, s[0]", keywords)


def test_mangled_launches_are_parsed_or_refused():
    rng, parsed = random.Random(0), 0
    for _ in range(2000):
        text = rng.choice([ADD_UP, SCALE + ", B=2)"])
        at = rng.randrange(len(text))
        try:
            parsed += bool(parse_launch(text[:at] + rng.choice("<>()[],='") + text[at + 1 :]))
        except SignatureError:
            continue
    assert 500 < parsed < 1900


@pytest.mark.parametrize(
    ("launches", "options", "cause"),
    [
        ([ADD_UP], {}, "no launch is passed the output 'y'"),
        ([], {}, "1 to 16 launches"),
        (["finish(sums, y)"], {}, "is no launch"),
        (["finish<<<M, 1, 0, stream>>>(sums, y, 1.0)"], {}, "and no stream"),
        ([FINISH], {"signature": f"{MEAN} call(y)"}, r"leave call\(...\) out"),
        ([FINISH], {"sources": [TRITON]}, "but no source is"),
        ([ADD_UP, "finish<<<M, 1>>>(sums, y, N)"], {}, "finish in .* parameter 2 must be an int"),
    ],
)
def test_a_refusal(launches, options, cause):
    with pytest.raises(ValueError, match=cause):
        compiled(*launches, **options)
