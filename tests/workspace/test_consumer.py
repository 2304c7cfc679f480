"""Another Bazel module uses the public rules."""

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
