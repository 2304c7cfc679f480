"""A repeat compiles nothing, and any change compiles again."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.compiling import AXPY_FLAGS, AXPY_LAUNCH, SIX_WAYS
from tests.support.files import command
from trtmc.compile import cache, export_library, from_cuda, from_triton

# A compiler's warnings are printed when it runs, and not when its result is found.
SOURCE = """#include "outer.h"
__global__ void fill(float* y) { int unused; y[0] = kValue; }"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TRTMC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
    (tmp_path / "k.cu").write_text(SOURCE)
    (tmp_path / "outer.h").write_text("#pragma once\n#include <inner.h>")
    (tmp_path / "second/inner.h").write_text('#include "../outer.h"\nconstexpr int kValue = 1;')
    return tmp_path


@pytest.fixture
def build(folder, capsys):
    def run(**options):
        launch = {"signature": "x: fp32[N] -> y: fp32[N] call(y)", "grid": 1, "block": 1}
        settings = launch | {"architectures": 90, "includes": ["first", "second"]} | options
        library = export_library("k.so", from_cuda("k.cu", **settings))
        return "never referenced" in capsys.readouterr().err, library.read_bytes()

    return run


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_the_key_covers_the_source_its_includes_and_the_options(folder, build, compiler):
    compiled, first = build(compiler=compiler)
    assert compiled and build(compiler=compiler) == (False, first)
    (folder / "second/unrelated.h").write_text("")
    assert not build(compiler=compiler, threads=1, grid=2)[0]
    seen = {first}
    for name, text in [
        ("second/inner.h", "constexpr int kValue = 2;"),
        ("first/inner.h", "constexpr int kValue = 3;"),  # a new header hides the old one
        ("k.cu", SOURCE.replace("y[0]", "y[1]")),
    ]:
        (folder / name).write_text(text)
        compiled, library = build(compiler=compiler)
        assert compiled and library not in seen
        seen.add(library)
    for options in (
        {"fast_math": True},
        {"defines": ["A"]},
        {"architectures": 80},
        {"cache": False},
    ):
        assert build(compiler=compiler, **options)[0]


def test_the_key_covers_headers_that_options_and_macros_name(folder, build):
    options = {"includes": [], "options": ["-Isecond"]}
    assert build(**options)[0] and not build(**options)[0]
    (folder / "second/inner.h").write_text("constexpr int kValue = 2;")
    assert build(**options)[0]
    (folder / "outer.h").write_text("#define NAME <inner.h>\n#include NAME")
    assert build()[0] and build()[0]


def test_the_key_covers_the_compilers_version(folder, build, monkeypatch):
    build()
    (folder / "site/nvidia_cuda_nvrtc-13.9.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(folder / "site")
    assert build()[0]


def test_the_key_covers_what_a_script_imports(folder, capsys):
    text = (SIX_WAYS / "axpy_triton.py").read_text()
    (folder / "k.py").write_text(f"{text}\nimport beside\n")
    launch = {"signature": AXPY_LAUNCH["signature"], "grid": 1, "constants": {"BLOCK": 64}}
    for version, printed in [(1, "1\n"), (1, ""), (2, "2\n")]:
        (folder / "beside.py").write_text(f"print({version})")
        from_triton("k.py", **launch, architectures=90)
        assert capsys.readouterr().err == printed


def test_a_damaged_entry_is_never_trusted(folder, build):
    _, library = build()
    (entry,) = (folder / "cache").iterdir()
    rng, whole = random.Random(0), entry.read_bytes()
    for _ in range(30):
        data = bytearray(whole[: rng.choice([len(whole), rng.randrange(200, len(whole))])])
        data[-rng.randrange(1, 200)] ^= 1 << rng.randrange(8)
        entry.write_bytes(data)
        assert build()[1] == library


def test_a_cache_that_cannot_be_written_is_done_without(folder, build):
    (folder / "cache").write_text("a file")
    assert build()[0] and build()[0]


def test_the_oldest_entries_make_room(folder, build, monkeypatch):
    build()
    (entry,) = (folder / "cache").iterdir()
    monkeypatch.setattr(cache, "MAX_BYTES", entry.stat().st_size * 3 // 2)
    build(fast_math=True)
    assert not entry.exists() and not build(fast_math=True)[0]


def test_parallel_processes(folder):
    def run(index):
        command("compile", SIX_WAYS / "axpy.cu", *AXPY_FLAGS, "--arch", 90, "-o", f"{index}.so")
        return (folder / f"{index}.so").read_bytes()

    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(run, range(6)))) == 1
    assert len(list((folder / "cache").iterdir())) == 1
