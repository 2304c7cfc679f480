"""Another Bazel module uses the public rules."""

import re

import pytest

from tests.support import manual
from tests.support.workspace import CHECKOUT, Workspace


@pytest.fixture(scope="module")
def consumer(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("consumer"), "examples/consumer") as workspace:
        assert "1 test passes" in workspace.bazel("test", "//...")
        yield workspace


def test_a_header_change_rebuilds_what_includes_it_and_nothing_else(consumer):
    def rebuilt_after(header):
        path = consumer.path / header
        path.write_text(f"{path.read_text()}// A change.\n")
        return {each["targetLabel"].lstrip("@") for each in consumer.spawns("//...")}

    assert rebuilt_after("clamp.cuh") == {"//:relu6"}
    assert rebuilt_after("square.cuh") == {"//:square_cubin"}


def test_the_manuals_bazel_commands_are_understood(tmp_path):
    commands = manual.bazel_commands()
    assert len(commands) > 10
    with Workspace(tmp_path) as workspace:
        for verb, *arguments in commands:
            own = arguments[: arguments.index("--")] if "--" in arguments else arguments
            flags = [each for each in own if not each.startswith(("//", "--remote_"))]
            targets = [each for each in own if each.startswith("//")]
            workspace.bazel("query", "+".join(targets))
            if flags:
                workspace.bazel(
                    "cquery" if verb == "test" else "build", "--nobuild", "//:manual", *flags
                )


def test_the_manuals_bazel_files_are_real_ones():
    names = ("*.bazel", ".bazelrc")
    real = [path.read_text() for name in names for path in (CHECKOUT / "examples").rglob(name)]
    for block in manual.blocks_in("starlark", "bazelrc"):
        for paragraph in block.text.split("\n\n"):
            assert any(paragraph.strip() in each for each in real), paragraph


def test_gpu_tests_ask_for_gpu_workers(tmp_path):
    with Workspace(tmp_path) as workspace:
        found = workspace.bazel("query", "attr(exec_properties, 'test.gpu=1', //tests/...)")
    labels = {each for each in found.split() if each.startswith("//")}
    assert labels == {
        "//tests:byok_gpu",
        "//tests:compile_test",
        "//tests:networks_test",
        "//tests:torch_test",
    }


_ORDERED = r'bazel_dep\(name = "(rules_python|trtmc)"'
_OWN_PYTHON = {
    "MODULE.bazel": """module(name = "rules_python")
bazel_dep(name = "trtmc", version = "0.1.0")
use_repo(use_extension("@trtmc//tools/pins:extension.bzl", "pins"), "trtmc_python_3_11")
register_toolchains("//:default")
""",
    "BUILD.bazel": """load("//python:defs.bzl", "py_runtime", "py_runtime_pair")
py_runtime(
    name = "runtime",
    files = ["@trtmc_python_3_11//:files"],
    interpreter = "@trtmc_python_3_11//:interpreter",
    python_version = "PY3",
)
py_runtime_pair(name = "pair", py3_runtime = ":runtime")
toolchain(name = "default", toolchain = ":pair", toolchain_type = "//python:toolchain_type")
""",
}


@pytest.mark.parametrize("is_trtmc_first", [False, True])
def test_a_rules_python_whose_default_is_3_11(consumer, is_trtmc_first):
    for name, text in _OWN_PYTHON.items():
        (consumer.checkout / "tools/modules/rules_python" / name).write_text(text)
    module = consumer.path / "MODULE.bazel"
    lines = module.read_text().splitlines(keepends=True)
    first, last = (i for i, line in enumerate(lines) if re.match(_ORDERED, line))
    if ("trtmc" in lines[first]) != is_trtmc_first:
        lines[first], lines[last] = lines[last], lines[first]
    module.write_text("".join(lines))

    assert "1 test passes" in consumer.bazel("test", "//...")
    repositories = {
        target: set(re.findall(r"(trtmc_\w+)//", consumer.bazel("cquery", f"deps({target})")))
        for target in ("//:kernels_test", "@trtmc//trtmc:command")
    }
    assert {"trtmc_python_3_11", "trtmc_wheels_3_11"} <= repositories["//:kernels_test"]
    assert "trtmc_runtime" in repositories["@trtmc//trtmc:command"]
    assert "trtmc_wheels_3_11" not in repositories["@trtmc//trtmc:command"]
