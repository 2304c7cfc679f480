"""Two builds give the same bytes, and the second has of the host only a shell and glibc."""

from tests.support.workspace import CHECKOUT, Workspace
from tools.check_reproducible import check, faults, hermetic_flags


def test_two_builds_give_the_same_bytes():
    names, found = check(CHECKOUT)
    assert found == []
    ways = ("nvcc", "nvrtc", "cubin", "cutlass", "cutedsl", "triton")
    assert {f"examples/six_ways/axpy_{each}.so" for each in ways} <= set(names)
    assert {"plugin/libtrtmc_byok_tvm_ffi.so", "examples/identity_copy_cubin.fatbin"} <= set(names)
    assert any(each.endswith(".whl") for each in names)


def test_the_comparison_can_fail():
    first, second = {"a": b"1", "b": b"in /here/x"}, {"a": b"2", "b": b"in /here/x", "c": b""}
    assert faults(first, second, ["/here"]) == ["a differs", "c differs", "b holds the path /here"]


def test_the_sandbox_hides_the_hosts_programs(tmp_path):
    with Workspace(tmp_path) as workspace:
        (workspace.path / "probe").mkdir()
        rule = 'genrule(name = "probe", outs = ["out"], cmd = "uname > $@")'
        (workspace.path / "probe/BUILD.bazel").write_text(rule)
        shown = workspace.bazel("build", "//probe", *hermetic_flags(), status=1)
        assert "uname: command not found" in shown
        workspace.bazel("build", "//probe")
