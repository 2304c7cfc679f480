"""Bundles that hold kernels, exported folders and model repositories. No engine runs here."""

import json
import os
import subprocess
import sys

import pytest

import trtmc
from tests.support.deployed import stored_with, triton_reads
from tests.support.files import FIXTURES, OFFSETS, RESIDUAL_ADD, command, python
from trtmc._bundle.bundle import Bundle, Port
from trtmc._bundle.kernel_files import held_libraries
from trtmc.compile import load_module
from trtmc.errors import BundleError, KernelError

STORED = FIXTURES / "gpt2_v1.bundle"
ADD = {"add": (RESIDUAL_ADD, "run")}


def files_in(folder):
    return {str(each.relative_to(folder)) for each in folder.rglob("*") if each.is_file()}


def test_a_folder_has_all_that_a_host_needs_and_can_move(tmp_path):
    command("export", stored_with(tmp_path / "b", ADD), tmp_path / "folder")
    folder = (tmp_path / "folder").rename(tmp_path / "moved elsewhere")
    (listed,) = json.loads((folder / "kernels.json").read_text())["kernels"]
    assert (folder / listed["library"]).read_bytes() == RESIDUAL_ADD.read_bytes()
    assert [each for each in files_in(folder) if "libtvm_ffi" in each] == ["lib/libtvm_ffi.so"]
    old, new = Bundle(STORED), Bundle(folder)
    assert all(old.engine(i) == new.engine(i) for i in range(2))
    assert old.member("tokenizer.json") == new.member("tokenizer.json")
    assert f"holds add as {listed['library']}" in command("inspect", folder).stdout
    script = "import ctypes, sys; p = ctypes.CDLL(sys.argv[1] + '/lib/libtrtmc_byok_tvm_ffi.so'); "
    script += "assert not p.trtmc_open_kernel_scope(); "
    script += "assert not p.trtmc_load_scoped_manifest(sys.argv[1].encode()); "
    script += "print(open('/proc/self/maps').read())"
    mapped = subprocess.check_output(
        [sys.executable, "-I", "-c", script, folder], env={}, text=True
    )
    assert f"{folder}/lib/libtvm_ffi.so" in mapped and f"{folder}/{listed['library']}" in mapped


def test_a_folder_of_version_1_opens_whole(tmp_path):
    """The fixture leaves out lib/ and include/, which are copies of the release's own files."""
    old = Bundle(STORED)
    for folder in (
        FIXTURES / "exported_v1",
        trtmc.export(FIXTURES / "exported_v1", tmp_path / "new"),
    ):
        opened = Bundle(folder)
        assert opened.manifest.decoder == old.manifest.decoder
        assert [opened.engine(i) for i in range(2)] == [old.engine(i) for i in range(2)]
        library, function = held_libraries(opened, ["add"])["add"]
        assert function in load_module(library).signatures


@pytest.mark.parametrize("exported", [False, True])
def test_held_kernels_load_only_when_trusted(tmp_path, exported):
    path = stored_with(tmp_path / "b", ADD, tensorrt_version="1.0.0")
    path = trtmc.export(path, tmp_path / "folder") if exported else path
    assert "give --trust-kernels" in command("run", path, "--prompt", "Hi", status=1).stderr
    script = f"""if True:
        import sys, trtmc
        try:
            trtmc.runtime.Engine.load({str(path)!r}, trust_kernels=sys.argv[1] == "yes")
        except trtmc.TrtmcError as error:
            print(type(error).__name__, "residual_add.so" in open("/proc/self/maps").read())
    """
    assert python("-c", script, "no").stdout == "KernelError False\n"
    assert python("-c", script, "yes").stdout == "BundleError True\n"  # for another TensorRT


def test_the_environment_can_name_a_folders_kernels(tmp_path):
    path = trtmc.export(stored_with(tmp_path / "b", ADD, tensorrt_version="1.0.0"), tmp_path / "f")
    result = command("run", path, "--prompt", "Hi", status=1, env={"TRTMC_KERNELS": str(path)})
    assert "needs TensorRT-RTX 1.0.0" in result.stderr


def test_kernels_that_a_bundle_lacks_are_named_or_shipped(tmp_path):
    path = stored_with(tmp_path / "b", kernels=["add", "trtmc.swiglu"])
    assert "--byok-name add" in command("export", path, tmp_path / "f", status=1).stderr
    with pytest.raises(KernelError, match="has no function 'walk'"):
        trtmc.export(path, tmp_path / "f", kernels={"add": (RESIDUAL_ADD, "walk")})
    with pytest.raises(KernelError, match="does not call sum"):
        trtmc.export(path, tmp_path / "f", kernels={"sum": RESIDUAL_ADD})
    assert os.listdir(tmp_path) == ["b"]
    folder = trtmc.export(path, tmp_path / "f", kernels={"add": RESIDUAL_ADD})
    assert {each.name for each in folder.glob("kernels/*/*")} == {"residual_add.so", "swiglu.so"}
    again = trtmc.export(folder, tmp_path / "g", kernels={"add": OFFSETS[2]})
    assert {each.name for each in again.glob("kernels/*/*")} == {"offset_v2.so", "swiglu.so"}


@pytest.mark.parametrize(
    "name", ["../escaped", "{root}/escaped", "lib/libtvm_ffi.so", "a/../../escaped"]
)
def test_no_member_chooses_where_it_is_written(tmp_path, name):
    name = name.format(root=tmp_path)
    listing = {"format": "trtmc kernels", "version": 1}
    listing["kernels"] = [{"name": "add", "library": name + "2", "function": "run"}]
    members = {
        name: b"plan",
        name + "2": RESIDUAL_ADD.read_bytes(),
        "kernels.json": json.dumps(listing),
    }
    folder = trtmc.export(
        stored_with(tmp_path / "b", None, {"file": name}, members), tmp_path / "f"
    )
    assert sorted(os.listdir(tmp_path)) == ["b", "f"]
    assert (folder / "model.plan").read_bytes() == b"plan"
    assert (folder / "lib/libtvm_ffi.so").read_bytes().startswith(b"\x7fELF")


def test_a_folder_reads_nothing_outside_itself(tmp_path):
    folder = trtmc.export(stored_with(tmp_path / "b", ADD), tmp_path / "f")
    (folder / "SHA256SUMS").unlink()
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"model.plan"', '"../b"'))
    with pytest.raises(BundleError, match="outside it"):
        trtmc.export(folder, tmp_path / "g")


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(tmp_path, monkeypatch):
    path = stored_with(tmp_path / "b", ADD)
    (tmp_path / "empty").mkdir()
    assert "manifest.json" in files_in(trtmc.export(path, tmp_path / "empty"))
    for taken in (path, tmp_path / "empty"):
        assert "is no empty folder" in command("export", path, taken, status=1).stderr
    monkeypatch.setattr(os, "fsync", lambda _: (_ for _ in ()).throw(OSError("the disk is full")))
    for triton in (False, True):
        with pytest.raises(OSError, match="disk is full"):
            trtmc.export(path, tmp_path / "new", triton=triton)
    assert sorted(os.listdir(tmp_path)) == ["b", "empty"]


def test_tritons_schema_reads_the_config(tmp_path):
    odd = 'a "name"\\ \n} é'
    ports = [
        Port(odd, True, "bfloat16", [-1, 3]),
        Port("scale", True, "float32", []),
        Port("sizes", True, "int64", [2], is_shape=True),
        Port("mask", False, "bool", [-1]),
    ]
    path = stored_with(tmp_path / "my model.bundle", ADD, {"ports": ports})
    command("export", path, tmp_path / "models", "--triton")
    config, tensors = triton_reads(tmp_path / "models/my_model/config.pbtxt")
    assert (config.name, config.platform, config.max_batch_size) == ("my_model", "tensorrt_plan", 0)
    assert tensors == {
        odd: ("TYPE_BF16", [-1, 3]),
        "scale": ("TYPE_FP32", [1]),
        "sizes": ("TYPE_INT64", [2]),
        "mask": ("TYPE_BOOL", [-1]),
    }
    assert not config.input[1].HasField("reshape") and config.input[2].is_shape_tensor
    assert [each.name for each in config.output] == ["mask"]


def test_each_engine_of_a_bundle_of_version_1_is_a_model(tmp_path):
    trtmc.export(STORED, tmp_path / "models", kernels=ADD, triton=True, model_name="gpt")
    for index, model in enumerate(["gpt", "gpt_1"]):
        assert (tmp_path / f"models/{model}/1/model.plan").read_bytes() == Bundle(STORED).engine(
            index
        )
        _, tensors = triton_reads(tmp_path / f"models/{model}/config.pbtxt")
        assert tensors["logits"][0] == "TYPE_FP32" and tensors["token_ids"][0] == "TYPE_INT32"
    assert sorted(os.listdir(tmp_path / "models")) == ["gpt", "gpt_1"]


def test_a_repository_gains_versions(tmp_path):
    def add(version, library, engine_id):
        path = stored_with(
            tmp_path / "m.bundle", {"add": (OFFSETS[library], "run")}, {"id": engine_id}
        )
        return trtmc.export(path, tmp_path / "models", triton=True, model_version=version)

    add(2, 1, "first")
    config = tmp_path / "models/m/config.pbtxt"
    config.write_text(edited := config.read_text() + "version_policy { all {} }\n")
    with pytest.raises(FileExistsError):
        add(2, 2, "second")
    with pytest.raises(ValueError, match="could not tell its engine from this one"):
        add(10, 2, "first")
    assert add(10, 2, "second") == tmp_path / "models/m/10" and config.read_text() == edited
    assert Bundle(tmp_path / "models").manifest.engines[0].id == "second"


@pytest.mark.parametrize(
    ("engine", "cause"),
    [
        ({"ports": [Port("x", True, "float8_e4m3fn", [1])]}, "Triton has no type for 'x'"),
        ({"ports": [Port("y", False, "float32", [1], aliases="x")]}, "at the address of 'x'"),
        ({"inputs": {"x": "bfloat16[?]"}}, "does not say how TensorRT shows 'x'"),
    ],
)
def test_what_triton_cannot_serve(tmp_path, engine, cause):
    with pytest.raises(BundleError, match=cause):
        trtmc.export(stored_with(tmp_path / "b", ADD, engine), tmp_path / "models", triton=True)
    assert os.listdir(tmp_path) == ["b"]


@pytest.mark.parametrize(
    "flags",
    [
        ["--triton", "--model-name", "../up"],
        ["--triton", "--model-version", "0"],
        ["--model-name", "a"],
    ],
)
def test_usage_errors(tmp_path, flags):
    assert command("export", STORED, tmp_path / "f", *flags, status=2).stderr.count("\n") == 1
