"""The bundle's format, and the command on bundles that cannot run."""

import dataclasses
import json
import mmap
import random
import zipfile

import pytest

from tests.support.files import FIXTURES, RESIDUAL_ADD, command
from trtmc._bundle.bundle import Bundle, write_bundle
from trtmc.errors import BundleError

STORED = FIXTURES / "gpt2_v1.bundle"
KERNEL = ["--byok-library", RESIDUAL_ADD, "--byok-function", "run", "--byok-name", "add"]


def changed(path, **changes):
    old = Bundle(STORED)
    members = {name: old.member(name) for name in old.names[1:]}
    write_bundle(path, dataclasses.replace(old.manifest, **changes), members)
    return path


def with_manifest(path, text):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", text)
    return path


def test_a_bundle_of_version_1_opens_whole():
    bundle = Bundle(STORED)
    assert (bundle.manifest.family, bundle.manifest.kernels) == ("gpt2", ["add"])
    assert bundle.manifest.decoder.caches["h.0.attn.k.cache"] == "h.0.attn.k.updated"
    with zipfile.ZipFile(STORED) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == {
            name: bundle.member(name) for name in bundle.names
        }


def test_a_bundle_of_version_2_opens_whole():
    bundle = Bundle(FIXTURES / "llama_v2.bundle")
    assert bundle.manifest.decoder.max_prefill_length == 16
    assert bundle.manifest.weights.size == len(bundle.member("weights.bin")) == 6912
    shown = command("inspect", bundle.path).stdout
    assert "chunks of 16 tokens" in shown and "Weights: weights.bin" in shown


def test_a_bundle_is_written_in_the_lowest_version_that_can_say_it(tmp_path):
    record = json.loads(bytes(Bundle(changed(tmp_path / "b")).member("manifest.json")))
    assert record["version"] == 1 and "weights" not in record


def test_an_engine_is_read_in_place():
    assert isinstance(Bundle(STORED).engine(0).obj, mmap.mmap)


def test_inspect_shows_the_swapped_layers():
    shown = command("inspect", STORED).stdout
    assert "Kernels needed: add" in shown and "replaces h.0.mlp.residual" in shown
    assert json.loads(command("inspect", STORED, "--json").stdout)["version"] == 1


def test_inspect_prints_no_control_character(tmp_path):
    assert "\\x1b[2J" in command("inspect", changed(tmp_path / "b", family="\x1b[2J")).stdout


def test_damage_is_found_or_harmless(tmp_path):
    whole, path, choose = STORED.read_bytes(), tmp_path / "damaged", random.Random(0)
    good = Bundle(STORED)
    refused = 0
    for trial in range(600):
        data = bytearray(whole[: choose.randrange(len(whole))] if trial < 100 else whole)
        for _ in range(0 if trial < 100 else 2):
            at = choose.choice([choose.randrange(len(data)), choose.randrange(-300, 60)])
            data[at] ^= 1 << choose.randrange(8)
        path.unlink(missing_ok=True)
        path.write_bytes(data)
        try:
            bundle = Bundle(path)
            assert all(bundle.member(name) == good.member(name) for name in good.names)
        except BundleError:
            refused += 1
    assert refused > 400


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda record: record | {"version": 3}, "upgrade trtmc"),
        (lambda record: record | {"format": "other"}, "is no bundle"),
        (lambda record: record | {"kernels": "add"}, "kernels cannot be 'add'"),
        (lambda record: record | {"engines": []}, "lists no engine"),
        (lambda record: record | {"decoder": {}}, "decoder.max_sequence_length is missing"),
        (lambda record: [record], "is no bundle"),
    ],
)
def test_a_foreign_manifest(tmp_path, edit, cause):
    text = json.dumps(edit(Bundle(STORED).manifest.record()))
    with pytest.raises(BundleError, match=cause):
        Bundle(with_manifest(tmp_path / "b", text))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "b").write_text("old")
    with pytest.raises(TypeError):
        write_bundle(tmp_path / "b", Bundle(STORED).manifest, {"engine": object()})
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--prompt", "Hi"], 1, "--byok-name add"),
        ([*KERNEL, "--prompt", ""], 1, "the prompt is empty"),
        ([*KERNEL, "--prompt", "x" * 49], 1, "49 tokens, but the bundle holds 48"),
        ([*KERNEL, "--prompt", "\udcff"], 1, "not valid Unicode"),
        ([*KERNEL[:4], "--prompt", "Hi"], 2, "once for each kernel"),
        (["--prompt", "Hi", "--top-p", "1.5"], 2, "top-p is 1.5"),
        (["--prompt", "Hi", "--temperature", "nan"], 2, "temperature is nan"),
        (["--prompt", "Hi", "--max-new-tokens", "0"], 2, "1 or more"),
        (["--prompt", "Hi", "--runtime-root", "/absent"], 1, "plugin library /absent/libtrtmc"),
        (["--inputs", "a.npz"], 2, "--inputs goes with --outputs"),
        (["--inputs", "a.txt", "--outputs", "b.npz"], 2, "must end in .npz"),
    ],
)
def test_run_refuses(arguments, status, cause):
    result = command("run", STORED, *arguments, status=status)
    assert cause in result.stderr and result.stderr.count("\n") == 1 and not result.stdout


def test_a_bundle_from_another_tensorrt(tmp_path):
    path = changed(tmp_path / "b", tensorrt_version="1.0.0")
    error = command("run", path, *KERNEL, "--prompt", "Hi", status=1).stderr
    assert "needs TensorRT-RTX 1.0.0" in error and "build the bundle again" in error


@pytest.mark.parametrize("content", [b"", b"PK\3\4", b"\x7fELF", b"text"])
def test_inspect_refuses_other_files(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert command("inspect", tmp_path / "file", status=1).stderr.count("\n") == 1
