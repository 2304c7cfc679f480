"""Both of the plugin's adapters, driven by the test host, with kernels on the CPU."""

import json
import random
import re

import numpy as np
import pytest

from tests.support import host
from tests.support.cases import CASES
from tests.support.engines import assert_same
from tests.support.files import CPU_KERNELS, FIXTURES, kernel
from trtmc.byok import load_byok_kernel
from trtmc.errors import KernelError, SignatureError

pytestmark = pytest.mark.parametrize("version", [2, 3])

X = np.arange(12, dtype=np.float32).reshape(3, 4)
SPEC = {
    "num_inputs": 1,
    "num_outputs": 1,
    "outputs": [{"dims": "same_as_input_0", "dtype": "float32"}],
    "workspace_bytes": 0,
}


def run(version, function, signature, inputs, **options):
    return host.run_kernel(version, kernel(function, signature, CPU_KERNELS), inputs, **options)


def layer(version, name, /, **changes):
    return host.Layer(version, name, json.dumps(SPEC | changes), [host.type_of(X)])


def run_layer(built, **options):
    ((type_, memory),) = built.run([host.type_of(X)], [X], **options)
    return memory.read(type_)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_case(version, case):
    found = run(version, case.function, case.signature, case.inputs, scalars=case.scalars)
    for each, expected in zip(found, case.expected, strict=True):
        assert_same(each, expected)


def test_the_default_arguments_and_the_stream(version):
    name = kernel("describe", "x: T[] -> y: T[]", CPU_KERNELS).name
    extras = [
        {"type": "int", "value": -7},
        {"type": "float", "value": 0.5},
        {"type": "none"},
        {"type": "ptr"},
    ]
    with pytest.raises(KernelError) as caught:
        run_layer(layer(version, name, workspace_bytes=100, extra_args=extras), stream=4096)
    assert str(caught.value) == (
        "kernel 'cpu_kernels.describe': Arguments: float32[3,4]/[4,1]@2:0; uint8[100]/[1]@2:0; "
        "float32[3,4]/[4,1]@2:0; int -7; float 0.5; None; void*; stream 4096"
    )


def test_scalars_and_optional_inputs_in_any_position(version):
    signature = "a: T[N]?, x: T[M, N], b: T[N]?, on: bool, text: str, l: list[int] -> y: T[]"
    scalars = {"on": True, "text": 'é"\\\n', "l": [-(2**63), 2]}
    expected = "None; float32[3,4]/[4,1]@2:0; None; float32[]/[]@2:0; bool 1; "
    expected += 'str é"\\\n; list -9223372036854775808 2;'
    with pytest.raises(KernelError, match=re.escape(expected)):
        run(version, "describe", signature, {"x": X}, scalars=scalars)


def test_rank_8(version):
    deep = X.reshape(1, 2, 1, 2, 1, 3, 1, 1)
    assert_same(run(version, "axpy", None, {"x": deep})[0], deep)


def test_zero_rows(version):
    assert_same(run(version, "reverse", None, {"x": X[:0]}, min_rows=0)[0], X[:0])


def test_a_kernel_is_needed_only_to_run(version):
    built = layer(version, f"late.{version}")
    with pytest.raises(KernelError, match=f"'late.{version}': it is not loaded; call load_byok"):
        run_layer(built)
    load_byok_kernel(CPU_KERNELS, "copy", f"late.{version}")
    assert_same(run_layer(built), X)


def test_only_ipluginv3_aliases(version):
    outputs = [{"dims": "same_as_input_0", "dtype": "float32", "updates": 0}]
    assert layer(version, "any", outputs=outputs).aliases == [0 if version == 3 else -1]


def test_the_workspace_covers_a_size_that_is_largest_at_the_min_shape(version):
    rows = {"input": 0, "axis": 0}
    spec = SPEC | {"workspace_bytes": {"op": "floor_div", "args": [1 << 20, rows]}}
    ends = [[host.type_of(np.empty((count, 4), np.float32))] for count in (2, 512)]
    assert host.Layer(version, "any", json.dumps(spec), *ends).workspace == 1 << 19


@pytest.mark.parametrize(
    ("function", "signature", "cause"),
    [
        ("reverse_allocating", "x: T[*S] -> y: T[*S] allocates S", "at least 48 bytes"),
        ("copy", "x: T[M, N] -> y: T[M - 5]", "-2"),
        ("copy", "x: T[M, N] -> y: T[1] workspace w: T[8 // (M - 3)] call(x, y, w)", "divi"),
        ("copy", "x: T[M, N] -> y: T[1] call(x, y, M * 4611686018427387904)", "overflow"),
        ("copy", "x: T[M, N] -> y: T[M, N] where M % 2 == 0", "it needs M % 2 == 0"),
        ("axpy", "x: T[M, N] -> y: T[M, N]", "TypeError"),
    ],
)
def test_a_failure_names_the_kernel_and_the_cause(version, function, signature, cause):
    with pytest.raises(KernelError, match=f"kernel 'cpu_kernels.{function}': .*{re.escape(cause)}"):
        run(version, function, signature, {"x": X})


def test_dynamic_sizes_that_differ_are_caught_at_enqueue(version):
    with pytest.raises(KernelError, match="axis 0 of input 1 'y' is 2, but must be 3"):
        run(version, "axpy", None, {"x": X, "y": X[:2]})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 4}, "upgrade trtmc"),
        ({"num_inputs": 2}, "but shape_spec has 2"),
        ({"workspace_bytes": -1}, "workspace_bytes"),
        ({"outputs": [{"dims": "same_as_input_1", "dtype": "half"}]}, "same_as_input_1"),
        ({"outputs": [{"dims": [{"input": 0, "axis": 2}], "dtype": "half"}]}, "axis 2"),
        ({"outputs": [{"dims": [], "dtype": "float17"}]}, "float17"),
        ({"workspace": 1}, "workspace"),
    ],
)
def test_a_bad_contract_fails_the_build(version, changes, cause):
    with pytest.raises(KernelError, match=re.escape(cause)):
        layer(version, "any", **changes)


def test_a_contract_of_version_1_still_runs(version):
    name = kernel("foreign", "x: T[] -> y: T[]", CPU_KERNELS).name
    spec = (FIXTURES / "contract_v1.json").read_text()
    assert_same(run_layer(host.Layer(version, name, spec, [host.type_of(X)])), 4 * X)


def test_the_plugin_computes_the_sizes_that_python_does(version):
    choose, agreed = random.Random(version), 0
    operations = ["({} + {})", "({} - {})", "({} * {})", "({} // {})", "({} % {})"]
    operations += ["ceil_div({}, {})", "min({}, {})", "max({}, {})"]
    for _ in range(300):
        parts = [choose.choice(["M", "M", "N", "2", "5"]) for _ in range(4)]
        while len(parts) > 1:
            parts.append(choose.choice(operations).format(parts.pop(0), parts.pop(0)))
        signature = (
            f"x: T[M, N] -> y: T[{parts[0]}] workspace w: T[max(M * N, {parts[0]})] call(x, y)"
        )
        try:
            (y,) = run(version, "copy", signature, {"x": X}, min_rows=choose.randint(0, 3))
        except (KernelError, SignatureError) as error:
            assert re.search("divi|negative", str(error))
            continue
        assert y.size == eval(parts[0], {"M": 3, "N": 4, "ceil_div": lambda a, b: -(-a // b)})
        agreed += 1
    assert agreed > 150
