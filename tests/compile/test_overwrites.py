"""No command writes over a file that it reads, and none leaves a temporary file behind."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import trtmc
from tests.support import llama
from tests.support.engines import need_builder
from tests.support.files import FIXTURES, FP8_GEMM, IDENTITY, command
from tests.support.onnx_models import write_model
from trtmc import _cli
from trtmc.compile import export_library, from_cuda

SIGNATURE = "x: fp32[N] -> y: fp32[N]"
LAUNCH = ["--arch", "90", "--grid", "1", "--signature", SIGNATURE]
CUDA = '#include "one.cuh"\n__global__ void k(const float* x, float* y) { *y = *x * ONE; }\n'
TRITON = """import triton, triton.language as tl
from sizes import ONE
@triton.jit
def k(x, y):
    tl.store(y, tl.load(x) * ONE)
"""
FAST = ["--optimization-level", "0"]
BYOK = ["--byok-library", "same.so", "--byok-function", "run", "--byok-name", "Same"]
ONNX = ["build", "m.onnx", *FAST, *BYOK]
PROBLEM = ["G=2", "N=256", "K=512", "M=1"]
CHECKPOINT = [f"llama/{n}.json" for n in ("config", "tokenizer", "tokenizer_config")]
# Each command up to its output, and its inputs.
COMMANDS = [
    (["compile", "k.cu", *LAUNCH, "--block", "1", "-o"], ["k.cu", "one.cuh"]),
    (["compile", "k.py", *LAUNCH, "-o"], ["k.py", "sizes.py"]),
    (["build", "llama", *FAST, "-o"], ["llama/model.safetensors", *CHECKPOINT]),
    ([*ONNX, "-o"], ["m.onnx", "weights.bin", "same.so"]),
    ([*ONNX, "--tuning-cache", "tuning.json", "-o"], ["tuning.json"]),
    ([*ONNX, "--precision", "fp16", "--sample-inputs", "in.npz", "-o"], ["in.npz"]),
    ([*ONNX, "--timing-cache-file", "times", "-o"], ["times"]),
    ([*ONNX, "-o", "new.bundle", "--timing-cache-file"], ["m.onnx", "weights.bin", "same.so"]),
    (
        ["run", "m.bundle", *BYOK, "--inputs", "in.npz", "--outputs"],
        ["in.npz", "m.bundle", "same.so"],
    ),
    (["tune", "gemm.so", *PROBLEM, "--cache"], ["gemm.so"]),
    (["tune", "gemm.so", *PROBLEM, "--cache", "tuning.json", "--plot"], ["gemm.so", "tuning.json"]),
    (["export", "m.bundle", *BYOK], ["m.bundle", "same.so", "."]),
    (
        ["refit", "llama.bundle", "llama", "-o"],
        ["llama.bundle", "llama/model.safetensors", *CHECKPOINT],
    ),
    (["rewrite", "m.onnx", *BYOK], ["m.onnx", "weights.bin", "same.so", "."]),
]


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    need_builder()
    monkeypatch.chdir(tmp_path)
    sizes = "import triton.language as tl\nONE = tl.constexpr(1)\n"
    texts = {"k.cu": CUDA, "one.cuh": "#define ONE 1\n", "k.py": TRITON, "sizes.py": sizes}
    for name, text in (texts | {"times": ""}).items():
        Path(name).write_text(text)
    for name, path in (("same.so", IDENTITY), ("gemm.so", FP8_GEMM)):
        shutil.copyfile(path, name)
    shutil.copyfile(FIXTURES / "tuning_v1.json", "tuning.json")
    llama.write_checkpoint(tmp_path / "llama")
    trtmc.build(
        trtmc.BuildRequest("llama", "llama.bundle", external_weights=True, optimization_level=0)
    )
    np.savez("in.npz", x=np.ones(4, "f"))
    text = "m (float[4] x) => (float[4] y) { s = Add(x, w)  y = mine.Same(s) }"
    write_model(tmp_path / "m.onnx", text, {"w": np.ones(4, "f")}, external=True)


def contents(folder="."):
    files = (each for each in Path(folder).rglob("*") if each.is_file() and not each.is_symlink())
    return {each: each.read_bytes() for each in files}


def test_no_command_takes_an_input_for_its_output(inputs):
    command(*ONNX, "-o", "m.bundle")
    before = contents()
    for words, read in COMMANDS:
        # A link has the suffix that the output needs, and hides what it is.
        link = Path("link" + {"--outputs": ".npz", "--plot": ".svg"}.get(words[-1], ""))
        for name in read:
            link.symlink_to(name)
            error = command(*words, link, status=2 if words[0] == "tune" else 1).stderr
            assert "name another" in error, error
            link.unlink()
            assert contents() == before, (words, name)


def test_every_command_is_known_to_write_or_not():
    writers = {words[0] for words, _ in COMMANDS}
    assert set(_cli._COMMANDS) - writers == {"bench", "check", "doctor", "inspect"}


@pytest.mark.parametrize("spelling", ["one.cuh", "llama/../one.cuh", "hard"])
def test_a_library_is_not_exported_over_a_header(inputs, spelling):
    os.link("one.cuh", "hard")
    module = from_cuda("k.cu", signature=SIGNATURE, grid=1, block=1, architectures=90)
    with pytest.raises(ValueError, match="that is the header"):
        export_library(spelling, module)
    assert Path("one.cuh").read_text() == "#define ONE 1\n"


def test_keep_writes_only_over_its_own_files(inputs):
    words = [*COMMANDS[0][0], "k.so", "--keep", "."]
    assert "k.cu is yours" in command(*words).stderr
    (ptx,) = Path().glob("*.ptx")
    first = ptx.read_text()
    Path("one.cuh").write_text("#define ONE 2\n")
    command(*words)
    assert Path("k.cu").read_text() == CUDA
    assert ptx.read_text() != first
    ptx.write_text("my notes")
    command(*words)
    assert ptx.read_text() == "my notes"
    assert "it is a file" in command(*words[:-1], "k.cu", status=1).stderr


def start(*words, **options):
    variables = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "TMPDIR": "tmp"}
    Path("tmp").mkdir(exist_ok=True)
    arguments = [sys.executable, "-m", "trtmc", *words]
    return subprocess.Popen(arguments, env=os.environ | variables, text=True, **options)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_file_and_no_worker(inputs, number):
    Path("sizes.py").write_text(
        "import os, time\nos.symlink(str(os.getpid()), 'pid')\ntime.sleep(99)"
    )
    # A shell starts a background job with Ctrl-C ignored, which the command would respect.
    process = start(
        *COMMANDS[1][0], "k.so", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    while not os.path.islink("pid"):
        assert process.poll() is None
        time.sleep(0.05)
    assert os.listdir("tmp")
    process.send_signal(number)
    assert process.wait(60) == -number
    assert not os.listdir("tmp")
    assert not os.path.exists(f"/proc/{os.readlink('pid')}")


def test_a_full_disk_names_the_file(inputs):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    process = start("build", "llama", *FAST, "-o", "out", stderr=subprocess.PIPE, preexec_fn=limit)
    assert "cannot write out: File too large" in process.communicate()[1]
    assert not [*Path().glob("out"), *Path().glob(".trtmc-*")]


def test_an_output_that_ends_in_a_slash(inputs):
    assert "names a folder" in command(*ONNX, "-o", "new/", status=1).stderr
    assert not os.path.exists("new")


def test_an_exported_folder_with_a_changed_file_is_damaged(inputs):
    command(*ONNX, "-o", "m.bundle")
    command("export", "m.bundle", "out", *BYOK)
    command("inspect", "out")
    for path in (Path("out/model.plan"), *Path("out").glob("kernels/*/*.so")):
        whole = path.read_bytes()
        path.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
        assert f"{path.name} fails its checksum" in command("inspect", "out", status=1).stderr
        path.write_bytes(whole)
