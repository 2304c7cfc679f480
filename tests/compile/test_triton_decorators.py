"""Triton kernels with autotune, heuristics and constants that follow from sizes, unedited."""

import json
import random

import numpy as np
import pytest

import trtmc
from tests.support.compiling import SOURCES, loaded, own_architecture
from tests.support.files import command
from trtmc._library.kernel_library import read_library
from trtmc._signature.expressions import Name, substitute
from trtmc._signature.rules import related
from trtmc.autotune import Tuner
from trtmc.autotune.buckets import make_buckets
from trtmc.compile import export_library, from_triton
from trtmc.compile.symbolic_sizes import Explorer, ceil_div, next_power_of_2
from trtmc.errors import CompileError, SignatureError

SCRIPT = SOURCES / "decorated.py"
SOFTMAX = "x: fp32[M, N], bias: fp32[N]? -> y: fp32[M, N] call(x, bias, y, *x.stride(), N)"
ROW_SUMS = {
    "signature": "x: fp32[M, N] -> y: fp32[M] call(x, y, N)",
    "grid": "M, ceil_div(N, BLOCK)",
}
ROW_MAX = "x: fp32[M, N] -> y: fp32[M] call(x, y)"
COPY = """
import triton
import triton.language as tl
{}
@triton.jit
def copy(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, i < n), i < n)
"""
COPYING = {"signature": "x: fp32[N] -> y: fp32[N] call(x, y, N)", "grid": "ceil_div(N, BLOCK)"}


def compiled(kernel, **options):
    return from_triton(f"{SCRIPT}:{kernel}", architectures=own_architecture(), **options)


def copying(folder, decorator, architectures=90, **options):
    (folder / "k.py").write_text(COPY.format(decorator))
    return from_triton(folder / "k.py", architectures=architectures, **COPYING, **options)


def variants(module):
    return module._code.plans["run"]["launches"][0]


def softmax(x, bias):
    weights = np.exp(x if bias is None else x + bias)
    return weights / weights.sum(1, keepdims=True)


def test_heuristics_cover_the_declared_range():
    module = compiled("softmax", signature=f"{SOFTMAX} where N > 100, N <= 300", grid="M")
    assert len({json.dumps(each["when"]) for each in variants(module)}) == 3  # 128, 256 and 512
    kernel = loaded(module)
    assert {101, 129, 257, 300} <= {
        each["N"] for each in trtmc.check(kernel, softmax, {"N": (1, 300)})
    }
    with pytest.raises(SignatureError, match="it needs N <= 300"):
        kernel(np.zeros((1, 301), "f"))


def test_a_stride_of_1_is_a_constant():
    module = compiled("softmax", signature=f"{SOFTMAX} where N == 1024", grid="M")
    assert "1" not in [each["name"] for each in variants(module)[0]["parameters"]]


def test_a_size_with_no_range_is_refused():
    with pytest.raises(CompileError, match=r"BLOCK follows from N, .* `where N <= 4096`"):
        compiled("softmax", signature=SOFTMAX, grid="M")
    with pytest.raises(CompileError, match="N follows from N"):
        compiled("row_max", signature=ROW_MAX, grid="M", constants={"BLOCK": 64})


def test_a_formula_and_a_constant_that_is_a_dimension():
    signature = f"{ROW_MAX} where N % 48 == 0, N <= 150"
    module = compiled(
        "row_max", signature=signature, grid="M", constants={"BLOCK": "next_power_of_2(N)"}
    )
    assert {each["N"] for each in trtmc.check(loaded(module), lambda x: x.max(1))} == {48, 96, 144}


def test_autotune_is_the_search(tmp_path):
    library = export_library(tmp_path / "sums.so", compiled("add_up", **ROW_SUMS))
    read = read_library(library)
    assert [list(each.values()) for each in read.searches["run"].configs] == [
        [64, 2, 1],
        [256, 8, 2],
    ]
    assert read.signatures["run"].endswith("zeroed y") and read.searches["run"].key == ("N",)
    kernel = loaded(library)
    with Tuner(tolerance=1e-3) as tuner:
        tuned = tuner.tune(kernel, M=(1, 40), N=(200, 600))
    assert [each.bucket["M"] for each in tuner.reports] == [(1, 40)] * 3
    assert all(len(each.microseconds) == 2 for each in tuner.reports)
    trtmc.check(tuned, lambda x: x.sum(1), {"M": 3, "N": (64, 1024)}, tolerance=1e-3)


def test_only_the_key_is_bucketed_unless_the_user_says_so():
    ranges = {"M": (1, 4), "N": (1, 2)}
    assert [len(make_buckets(ranges, make, key=["N"])) for make in (None, {"M": [2, 4]})] == [2, 4]


def test_given_constants_win_with_a_word(tmp_path, capfd):
    tuned = "@triton.autotune([triton.Config({'BLOCK': 32})], key=[], pre_hook=print)"
    assert not copying(tmp_path, tuned, constants={"BLOCK": 64})._searches
    assert "in place of its @triton.autotune and its pre_hook" in capfd.readouterr().err
    copying(tmp_path, "@triton.heuristics({'BLOCK': lambda _: 32})", constants={"BLOCK": 64})
    assert "given BLOCK in place of its @triton.heuristics" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("decorator", "cause"),
    [
        ("autotune([triton.Config({'BLOCK': 32}, pre_hook=print)], key=[])", "has a pre_hook"),
        ("autotune([triton.Config({'BLOCK': 32})], key=[], post_hook=print)", "has a post_hook"),
        (
            "autotune([triton.Config({'BLOCK': 32})], [], {'early_config_prune': print})",
            "has a early_config_prune",
        ),
        ("heuristics({'BLOCK': lambda args: args['x'].max()})", "BLOCK cannot be computed ahead"),
    ],
)
def test_what_cannot_be_honoured_is_named(tmp_path, decorator, cause):
    with pytest.raises(CompileError, match=cause):
        copying(tmp_path, f"@triton.{decorator}")


def test_a_kernel_in_a_package(tmp_path, monkeypatch):
    (package := tmp_path / "published").mkdir()
    (package / "__init__.py").write_text("")
    (package / "sizes.py").write_text("BLOCK = 64")
    decorator = "from .sizes import BLOCK\n@triton.heuristics({'BLOCK': lambda _: BLOCK})"
    (package / "ops.py").write_text(COPY.format(decorator))
    monkeypatch.syspath_prepend(tmp_path)
    flags = [each for name, value in COPYING.items() for each in (f"--{name}", value)]
    for block in (64, 128):  # the cache must see the change
        (package / "sizes.py").write_text(f"BLOCK = {block}")
        command("compile", "published.ops:copy", "-o", tmp_path / "k.so", "--arch", 90, *flags)
        assert (
            str(read_library(tmp_path / "k.so").launches["run"][0].grid[0])
            == f"ceil_div(N, {block})"
        )
    shown = command("compile", "nowhere.ops:copy", "-o", tmp_path / "k.so", *flags, status=1)
    assert "No module named 'nowhere'" in shown.stderr


def test_a_script_that_asks_for_the_gpu_is_imported_for_each_architecture(tmp_path):
    asking = "ARCH = triton.runtime.driver.active.get_current_target().arch\n"
    decorator = asking + "@triton.heuristics({'BLOCK': lambda _: 128 if ARCH >= 90 else 64})"
    module = copying(tmp_path, decorator, [80, 90], threads=1)
    assert {(v["capability"], v["grid"][0]["args"][1]) for v in variants(module)} == {
        (80, 64),
        (90, 128),
    }
    decorator = (
        asking
        + "@triton.autotune([triton.Config({'BLOCK': 32}, 4, n) for n in (1, ARCH // 9)], [])"
    )
    with pytest.raises(CompileError, match="depend on the GPU"):
        copying(tmp_path, decorator, [80, 90])


def test_line_info(tmp_path):
    plain, with_lines = (
        copying(tmp_path, "", constants={"BLOCK": 32}, line_info=each) for each in (False, True)
    )
    assert [b"k.py" in variants(each)[0]["code"] for each in (plain, with_lines)] == [False, True]


@pytest.mark.parametrize("seed", range(20))
def test_every_size_gets_what_python_computes(seed):
    rng = random.Random(seed)
    a, b, c = (rng.choice([2, 3, 8, 16, 50]) for _ in range(3))
    heuristic = rng.choice(
        [
            lambda m, n: (min(next_power_of_2(n), 64), m % a == 0),
            lambda m, n: 1 << (n - 1).bit_length() if m * n > a * b else 0,
            lambda m, n: (int(ceil_div(n, b + 9)), max(m, c) == c),
            lambda m, n: a if n <= c or (m + n) % b else int(n // 40),
        ]
    )
    explorer = Explorer(
        {"m": (0, 9), "n": (0, 2**31)}, [related(Name("n"), "<=", 130), related(Name("n"), ">=", 1)]
    )
    outcomes = explorer.outcomes(
        lambda: heuristic(explorer.size(Name("m")), explorer.size(Name("n")))
    )
    for _ in range(60):
        sizes = {"m": rng.randint(0, 9), "n": rng.randint(1, 130)}
        chosen = [
            each
            for each, truth in outcomes
            if substitute(truth, lambda leaf, own=sizes: own[leaf.name])
        ]
        assert chosen == [heuristic(**sizes)]
