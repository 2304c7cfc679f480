"""Counts, zeroed tensors, lists, strides and computed floats, as far as the contract."""

import json
import math
import random

import numpy as np
import pytest

from tests.support import host
from tests.support.files import CPU_KERNELS, FIXTURES, kernel
from trtmc._base.dtypes import FLOAT32
from trtmc._plugin.library import load_plugin
from trtmc._signature.binding import bind, name_arguments
from trtmc._signature.call import TensorType
from trtmc._signature.contract import shape_spec
from trtmc._signature.parser import parse_signature
from trtmc.errors import KernelError, SignatureError

COUNTED = "x: fp32[N, 4] -> rows: fp32[count, 4], count: int32[] where count <= 2 * N"


def call(text, shape, **scalars):
    signature = parse_signature(text)
    return bind(signature, name_arguments(signature, [TensorType(FLOAT32, shape)], scalars))


def passed(arguments, shape=(3, 5, 8), **scalars):
    """What a kernel on the CPU gets, from a layer whose first axis is dynamic."""
    declared = "eps: float = 0.5, voxel: list[float] = [1, 2.5], steps: list[int] = [4, 7]"
    signature = f"x: fp32[M, H, D], {declared} -> y: fp32[M] call(y, {arguments})"
    with pytest.raises(KernelError) as caught:
        inputs = {"x": np.zeros(shape, "f")}
        host.run_kernel(3, kernel("describe", signature, CPU_KERNELS), inputs, scalars)
    return str(caught.value).split("; ")[1:-1]


def test_strides_and_elements():
    found = passed("x.stride(0), x.stride(-2), *x.stride(), steps[1] * M, len(steps)")
    assert found == [f"int {each}" for each in (40, 8, 40, 8, 1, 21, 2)]


@pytest.mark.parametrize(
    "text",
    [
        "1.0 / M",
        "rsqrt(M * D) * log2(exp(1))",
        "M ** -0.5",
        "-M ** 2.0",
        "1 / (H // 2) - eps",
        "max(voxel[1], M / 2) / steps[0]",
        "sqrt(eps + M) * 2",
    ],
)
def test_a_computed_float_is_pythons(text):
    names = {"M": 3, "H": 5, "D": 8, "eps": 0.5, "voxel": [1, 2.5], "steps": [4, 7]}
    expected = eval(text, vars(math) | names | {"rsqrt": lambda x: x**-0.5})
    ((kind, value),) = (each.split() for each in passed(text))
    assert (kind, float(value)) == ("float", pytest.approx(expected, rel=1e-5))


def test_random_floats_are_pythons():
    rng = random.Random(0)

    def expression(depth):
        if depth == 0:
            return rng.choice(["M", "H", "eps", "voxel[1]", "1.5", "3"])
        a, b = expression(depth - 1), expression(rng.randrange(depth))
        return rng.choice([f"{a} + {b}", f"{a} * {b}", f"({a}) / ({b})", f"sqrt({a}) * {b}"])

    texts = [f"{expression(3)} * 1.0" for _ in range(40)]
    names = vars(math) | {"M": 3, "H": 5, "eps": 0.5, "voxel": [1, 2.5]}
    found = [float(each.split()[1]) for each in passed(", ".join(texts))]
    assert found == pytest.approx([eval(each, names) for each in texts], rel=1e-5)


def test_an_element_sizes_an_output():
    text = "x: fp32[N, 4], size: list[int] -> y: fp32[size[0], size[1] * N]"
    assert call(text, (3, 4), size=[5, 2]).outputs[0].type.shape == (5, 6)
    with pytest.raises(SignatureError, match="'size' has 1 elements, but needs 2"):
        call(text, (3, 4), size=[5])


def test_a_count_is_dynamic_for_a_network_and_its_bound_for_the_kernel():
    rows, count = call(COUNTED, (3, 4)).outputs
    assert (rows.type.shape, rows.counted_type.shape) == ((6, 4), (-1, 4))
    assert (count.at_most, count.is_zeroed) == (6, True)


@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("x: fp32[N, 4], v: list[float] = [1] -> y: fp32[N] call(y, v[0], 1 / 4)", 1),
        ("x: fp32[N, 4], v: list[float] = [1] -> y: fp32[N]", 3),
        ("x: fp32[N, 4] -> y: fp32[N] call(y, 1 / N)", 3),
        ("x: fp32[N, 4] -> y: fp32[N] workspace w: fp32[N] zeroed w", 3),
        (COUNTED, 3),
    ],
)
def test_a_contract_has_the_lowest_version_that_can_say_it(text, version):
    spec = shape_spec(call(text, (-1, 4)), [2])
    assert json.loads(spec)["version"] == version
    load_plugin().check_layer("k", spec)


def test_the_stored_contract_opens():
    spec, x = (FIXTURES / "contract_v3.json").read_text(), [TensorType(FLOAT32, (3, 4))]
    assert host.Layer(3, "k", spec, x).size_tensors == [1, -1]
    assert host.Layer(2, "k", spec, x).size_tensors == [-1, -1]


def test_zeroed_is_still_a_name():
    signature = parse_signature("x: fp32[zeroed] -> y: fp32[zeroed], where zeroed > 1, zeroed y")
    assert (signature.zeroed, len(signature.conditions)) == (("y",), 1)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("y: fp32[n], n: int32[]", "a count needs one bound"),
        ("y: fp32[n], n: int32[1] where n <= N", r"must be declared int32\[\]"),
        ("y: fp32[N, n], n: int32[] where n <= N", "only be the whole first axis"),
        ("y: fp32[2 * n], n: int32[] where n <= N", "only be the whole first axis"),
        ("y: fp32[n], n: int32[] workspace w: fp32[n] where n <= N", "only be the whole first"),
        ("y: fp32[N] zeroed x", "no new output and no workspace"),
        ("y: fp32[v[0]]", r"no list\[int\]"),
        ("y: fp32[N] call(y, x.stride(1))", "from -1 to 0"),
        ("y: fp32[N] call(y, N // 2 * 0.5)", "put parentheses around"),
        ("y: fp32[N] call(y, 1 / 0)", "no finite value"),
        ("y: fp32[N] call(y, float3(1, 2))", "takes 3 values, not 2"),
        ("y: fp32[N] call(y, Params(N))", r"write a struct as struct\(...\)"),
        ("y: fp32[N] call(y, " + "struct(" * 40 + "N" + ")" * 41, "nests deeper"),
        ("y: fp32[N] call(y, 0.5" + " * N" * 40 + ")", "nests deeper"),
    ],
)
def test_a_malformed_signature(rest, cause):
    with pytest.raises(SignatureError, match=cause):
        parse_signature(f"x: fp32[N], v: list[float] -> {rest}")


def test_host_code_takes_no_struct():
    with pytest.raises(SignatureError, match="only a plain kernel takes int2"):
        call("x: fp32[N, 4] -> y: fp32[N] call(y, int2(N, 4))", (3, 4))


def test_mangled_signatures_are_parsed_or_refused():
    words = [
        "x",
        ":",
        "fp32",
        "[",
        "N",
        ",",
        "4",
        "]",
        ",",
        "v",
        ":",
        "list",
        "[",
        "float",
        "]",
        ",",
        "s",
        ":",
        "list",
        "[",
        "int",
        "]",
        "->",
        "y",
        ":",
        "fp32",
        "[",
        "n",
        ",",
        "s",
        "[",
        "0",
        "]",
        "]",
        ",",
        "n",
        ":",
        "int32",
        "[",
        "]",
        "zeroed",
        "y",
        "where",
        "n",
        "<=",
        "N",
        ",",
        "len",
        "(",
        "v",
        ")",
        ">=",
        "2",
        "call",
        "(",
        "y",
        ",",
        "n",
        ",",
        "*",
        "x.stride",
        "(",
        ")",
        ",",
        "struct",
        "(",
        "x",
        ",",
        "float2",
        "(",
        "v",
        ")",
        ",",
        "half",
        "(",
        "rsqrt",
        "(",
        "N",
        ")",
        "**",
        "2",
        "/",
        "v",
        "[",
        "1",
        "]",
        ")",
        ")",
        ")",
    ]
    rng, parsed = random.Random(0), 0
    parse_signature(" ".join(words))
    for _ in range(3000):
        mangled = list(words)
        mangled[(at := rng.randrange(len(words))) : at + rng.randrange(3)] = rng.sample(
            words, rng.randrange(3)
        )
        try:
            parsed += bool(parse_signature(" ".join(mangled)))
        except SignatureError as error:
            assert "signature, line" in str(error)
    assert 100 < parsed < 2900
