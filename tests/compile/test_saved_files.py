"""A file as people really save, name and link it gives the clean file's result."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import trtmc
from tests.support import llama
from tests.support.engines import need_builder
from tests.support.files import FIXTURES, command
from tests.support.onnx_models import build_bundle, write_model
from trtmc._bundle.bundle import Bundle
from trtmc._signature.parser import parse_signature
from trtmc.autotune.cache import read_entries
from trtmc.compile import export_library, from_cuda, from_triton, load_module
from trtmc.errors import CheckpointError
from trtmc.runtime import TextGenerator
from trtmc.runtime.chat import render_chat

COPY = "x: fp32[N] -> y: fp32[N]"
LAUNCH = {"signature": COPY, "grid": 1, "architectures": 90}
KERNEL = "__global__ void k(const float* x, float* y) {\n  *y = *x * FACTOR; // é\n}\n"
TRITON = """import os, triton, triton.language as tl
FACTOR = tl.constexpr(int(os.environ.get("FACTOR", 1)) * int(open("factor.txt").read()))
@triton.jit
def k(x: tl.pointer_type(tl.float32), y, KIND: tl.constexpr = tl.float32):
    tl.store(y, FACTOR * tl.load(x).to(KIND))
"""
WAYS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "Notepad": lambda text: "\ufeff" + text.rstrip("\n").replace("\n", "\r\n"),
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=WAYS)
def saved(request):
    return WAYS[request.param]


def write(files, saved=str):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(saved(text).encode())


def library(module):
    return export_library("k.so", module).read_bytes()


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_a_source_and_its_header(saved, compiler):
    files = {"k.cu": '#include "h.cuh"\n' + KERNEL, "h.cuh": "#define FACTOR \\\n  2\n"}
    results = []
    for way in (str, saved):
        write(files, way)
        results.append(library(from_cuda("k.cu", block=1, compiler=compiler, **LAUNCH)))
    assert results[0] == results[1]


def test_a_triton_script(saved):
    write({"factor.txt": "2", "k.py": TRITON})
    clean = library(from_triton("k.py", **LAUNCH))
    write({"k.py": TRITON}, saved)
    assert library(from_triton("k.py", **LAUNCH)) == clean


def test_a_signature(saved):
    text = "x: fp32[N],  # it's a row\n-> y: fp32[N],\nwhere N % 8 == 0,\n"
    found, clean = parse_signature(saved(text)), parse_signature(f"{COPY} where N % 8 == 0")
    for part in ("parameters", "outputs", "conditions", "call"):
        assert getattr(found, part) == getattr(clean, part)


def test_a_checkpoints_config_tokenizer_and_chat_template(saved, tmp_path):
    folder, messages = tmp_path / "llama", [{"role": "user", "content": "Hi"}]
    llama.write_checkpoint(folder)
    files = {
        each: json.dumps(json.loads(each.read_text("utf-8")), indent=1)
        for each in folder.glob("*.json")
    }
    files[folder / "special_tokens_map.json"] = '{\n"eos_token": "$"\n}\n'
    files[folder / "chat_template.jinja"] = (
        "{% if true %}\n{{ bos_token }}\n{% endif %}{{ eos_token }}\n"
    )
    results = []
    for way in (str, saved):
        write(files, way)
        path = build_bundle(folder, tmp_path)
        bundle = Bundle(path)
        assert render_chat(bundle, messages) == "^\n$"
        results.append((bundle.manifest.decoder, TextGenerator(path).encode("Hi there")))
    assert results[0] == results[1]


def test_a_tuning_cache(saved):
    write({"tuning.json": (FIXTURES / "tuning_v1.json").read_text()}, saved)
    assert read_entries(Path("tuning.json")) == read_entries(FIXTURES / "tuning_v1.json") != []


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_each_source_gets_the_header_beside_it(compiler):
    write({"a/config.h": "#define FIRST 2\n", "b/config.h": "#define FACTOR 3\n"})
    write({"a/part.cu": '#include "config.h"\n', "b/k.cu": '#include "config.h"\n' + KERNEL})
    write({"b/last.cu": "static_assert(FIRST == 2 && FACTOR == 3);"})
    module = from_cuda("a/part.cu", "b/k.cu", "b/last.cu", block=1, compiler=compiler, **LAUNCH)
    assert module.signatures == {"run": COPY}


def test_nvrtc_has_what_the_standard_headers_define():
    names = "cassert cfloat climits cmath cstdint cstdio cstdlib cstring limits math.h type_traits"
    text = "".join(f"#include <{name}>\n" for name in (*names.split(), "cuda_runtime.h"))
    text += """constexpr float kLow = -INFINITY;
        static_assert(kLow < -FLT_MAX && NAN != NAN && HUGE_VAL > DBL_MAX && INT_MAX == 0x7fffffff);
        static_assert(FLT_EPSILON == std::numeric_limits<float>::epsilon());
        static_assert(std::is_signed<std::int64_t>::value && M_PI == 4 * M_PI_4);
        #define FACTOR (std::isnan(*x) ? 0 : std::exp(*x))
    """
    assert from_cuda(text=text + KERNEL, block=1, compiler="nvrtc", **LAUNCH).architectures


def test_the_cache_follows_all_that_a_script_reads(monkeypatch):
    import triton.language as tl

    def compiled(**options):
        return library(from_triton("k.py", **LAUNCH, **options))

    write({"factor.txt": "2", "k.py": TRITON})
    by_two = compiled()
    monkeypatch.setenv("FACTOR", "3")
    by_six = compiled()
    write({"factor.txt": "5"})
    by_fifteen = compiled()
    assert len({by_two, by_six, by_fifteen, compiled(constants={"KIND": tl.float16})}) == 4
    assert by_fifteen == compiled(cache=False)


def test_a_worker_imports_nothing_from_the_current_folder():
    write({"factor.txt": "2", "own/k.py": TRITON, "random.py": "open('ran', 'w').close()"})
    from_triton("own/k.py", **LAUNCH)
    assert not os.path.exists("ran")


def test_a_module_runs_the_code_that_its_file_has_now():
    for value in (1, 2):
        text = f"""#include <tvm/ffi/function.h>
            static int value() {{ return {value}; }}
            TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, value);"""
        write({"h.cc": text})
        assert load_module(export_library("h.so", from_cuda("h.cc")))["run"]() == value


def test_trailing_commas():
    write({"k.cu": "#define FACTOR tile\n" + KERNEL})
    words = ["compile", "k.cu", "-o", "k.so", "--signature", COPY + ",", "--arch", "90,"]
    command(*words, "--grid", "1,", "--block", "1, 2,", "--search", "tile=8,16,")
    assert len(trtmc.load_kernel("k.so", name="with_commas").search.configs) == 2


@pytest.mark.parametrize("precision", [None, "fp16"])
def test_external_weights_that_are_links_or_missing(tmp_path, precision):
    need_builder()
    os.mkdir("blobs"), os.mkdir("snapshot")
    text = "m (float[4] x) => (float[4] y) { y = Add(x, w) }"
    write_model(tmp_path / "blobs/m.onnx", text, {"w": np.ones(4, "f")}, external=True)
    model = tmp_path / "snapshot" / os.fsdecode(b"caf\xe9.onnx")
    model.symlink_to(shutil.move("blobs/m.onnx", tmp_path / "blobs/1"))
    Path("snapshot/weights.bin").symlink_to(shutil.move("blobs/weights.bin", tmp_path / "blobs/2"))
    assert Bundle(build_bundle(model, precision=precision)).manifest.engines[0].outputs
    os.unlink("blobs/2")
    with pytest.raises((CheckpointError, FileNotFoundError), match=r"weights\.bin"):
        build_bundle(model, precision=precision)
