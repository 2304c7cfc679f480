"""A stored engine calls trtmc's own kernels by their functions' names, with fixed arguments."""

import json

import pytest

from tests.support.files import FIXTURES
from trtmc import kernels
from trtmc._base.elf import read_exports
from trtmc._library.kernel_library import functions_among
from trtmc._signature.parser import parse_signature
from trtmc.autotune.buckets import make_buckets
from trtmc.autotune.problem import described_problem
from trtmc.compile import load_module
from trtmc.graph.patterns import Pattern, parse_pattern
from trtmc.kernels.rewrites import read_rewrites

STORED = json.loads((FIXTURES / "shipped_kernels.json").read_text())


def entry_for(name):
    library = kernels.load(name).library
    symbols = read_exports(library).functions
    return {"signatures": load_module(library).signatures, "functions": functions_among(symbols)}


def test_every_shipped_kernel_is_recorded():
    new = {name: entry_for(name) for name in kernels.names() if name not in STORED}
    assert not new, f"add to shipped_kernels.json:\n{json.dumps(new, indent=1)}"
    assert set(kernels.names()) == set(STORED)


@pytest.mark.parametrize("name", STORED)
def test_a_shipped_kernel_keeps_what_stored_engines_call(name):
    library = kernels.load(name).library
    signatures = load_module(library).signatures
    for function, stored in STORED[name]["signatures"].items():
        assert signatures[function].split() == stored.split()
    exported = read_exports(library).functions
    assert not [each for each in STORED[name]["functions"] if f"__tvm_ffi_{each}" not in exported]


@pytest.mark.parametrize("rewrite", read_rewrites(), ids=lambda each: each.title)
def test_a_rewrite_is_well_formed(rewrite):
    """--optimize would take a malformed one for one that has no instance."""
    pattern = parse_pattern(rewrite.pattern)
    text = load_module(kernels.load(rewrite.library).library).signatures[rewrite.function]
    own = {each.name for each in parse_signature(text).parameters}
    named = [each.name for each in pattern.variables] if isinstance(pattern, Pattern) else []
    assert own.issuperset(named)


def test_a_bias_is_tuned_only_in_shapes_that_broadcast_to_the_scores():
    sizes = {"B": (1, 4), "S": (1, 4), "MB": (1, 4), "MS": (1, 4), "MH": 1}
    sizes |= {"K": 4, "H": 2, "G": 2, "D": 8, "T": "fp16"}
    problem = described_problem(kernels.load("flash_attention", "biased"), sizes)
    points = [each for bucket in make_buckets(problem.ranges) for each in problem.points(bucket)]
    assert {(each["MS"], each["S"]) for each in points} >= {(1, 4), (4, 4)}
    assert all(each["MS"] in (1, each["S"]) and each["MB"] in (1, each["B"]) for each in points)
