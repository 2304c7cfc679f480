"""The options of a CUDA C++ compilation, and its errors."""

import numpy as np
import pytest

from tests.support.compiling import (
    AXPY,
    AXPY_FLAGS,
    AXPY_LAUNCH,
    SIX_WAYS,
    loaded,
    own_architecture,
)
from tests.support.engines import assert_same
from tests.support.files import command
from trtmc.compile import from_cuda
from trtmc.compile.toolchain import Toolchain
from trtmc.errors import CompileError, SignatureError
from trtmc.runtime import DeviceArray

FILL = {"signature": "x: fp32[N] -> y: fp32[N] call(y)", "grid": 1, "block": "N"}
FILL_FLAGS = [each for name, value in FILL.items() for each in (f"--{name}", value)]
both = pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])


@both
def test_includes_defines_further_sources_and_intermediates(tmp_path, compiler):
    odd = tmp_path / 'a b,c "$(touch ran)` é'
    (odd / "headers").mkdir(parents=True)
    (odd / "headers/far.h").write_text("constexpr float kFar = 100;")
    (odd / "near.h").write_text("constexpr float kNear = 20;")
    (odd / "first $x.cu").write_text(
        '\ufeff#include "near.h"\r\n__device__ float near() { return kNear; } // \\'
    )
    (odd / "k.cu").write_text(
        "#include <far.h>\n#include <math.h>\n/* __global__ void other() */\n"
        "__global__ void fill(float* y) {\n"
        "  y[0] = kFar + near() + SUM(1, 2) + sizeof TEXT + OPTION + sinf(y[0]); }"
    )
    flags = list(FILL_FLAGS)
    flags += [
        "-I",
        odd / "headers",
        "-DSUM(a,b)=(a + b)",
        '-DTEXT="$(touch ran), `x`"',
        "--option=-DOPTION=0.5f",
    ]
    flags += ["--compiler", compiler, "--arch", own_architecture(), "--fast-math", "--keep", "kept"]
    command("compile", odd / "first $x.cu", odd / "k.cu", *flags, "-o", "k.so", cwd=tmp_path)
    assert not list(tmp_path.rglob("ran"))
    assert all("sin.approx" in each.read_text() for each in (tmp_path / "kept").glob("*.ptx"))
    assert {".ptx", ".cubin"} <= {each.suffix for each in (tmp_path / "kept").iterdir()}
    zeros = np.zeros(1, np.float32)
    fill = loaded(tmp_path / "k.so")
    assert_same(fill(zeros, out=DeviceArray.from_numpy(zeros)), zeros + 123.5 + 18)


@both
def test_a_macro_may_have_any_short_name(compiler):
    text = """
        #define count 20
        #define T 2
        template <int kOf> __global__ void fill(float* y) { y[0] = kOf + T * I + E + count; }
        template __global__ void fill<1>(float*);
    """
    defines = {"K": "100", "I": "3", "E": "1", "All": "0", "Kernel": "0"}
    options = {"defines": defines, "compiler": compiler, "architectures": [own_architecture()]}
    options |= {"text": text, "kernel": "fill<K>"}
    with pytest.raises(SignatureError, match="its parameters are not 'y', N"):
        from_cuda(**options, **FILL | {"signature": "x: fp32[N] -> y: fp32[N] call(y, N)"})
    fill = loaded(from_cuda(**options, **FILL))
    assert_same(fill(np.zeros(1, np.float32)), np.float32([127]))


@both
def test_the_bytes_depend_on_neither_the_threads_nor_the_folder(tmp_path, compiler):
    made = []
    for threads in (1, 3):
        (folder := tmp_path / ("long" * threads)).mkdir()
        (folder / "k.cu").write_text(
            "#include <assert.h>\nnamespace { __device__ float value; }\n"
            "static __global__ void fill(float* y) { assert(y); y[0] = value++; }"
        )
        flags = list(FILL_FLAGS)
        flags += ["--compiler", compiler, "--arch", "80,90a", "--threads", threads, "--no-cache"]
        command("compile", "k.cu", *flags, "-o", "k.so", cwd=folder)
        made.append((folder / "k.so").read_bytes())
    assert made[0] == made[1]
    assert "sm_80, sm_90a, compute_80\n" in command("inspect", folder / "k.so").stdout


@both
def test_the_kernel_is_found_among_namespaces_attributes_and_instances(compiler):
    text = """namespace outer { struct S { int f() { return 1; } }; namespace { namespace a::b {
        constexpr int twice(int x) { return 2 * x; }
        template <class T>
        __global__ void __launch_bounds__(twice(16)) _size(const T* __restrict__ x, T* y) {
          y[0] = x[0] * sizeof(T);
        }
        } } }
        void* other = (void*)outer::a::b::_size<short>;"""
    if compiler == "nvrtc":  # which has no host variables
        text = text.rpartition("\n")[0]
    signature = "x: T[1] -> y: T[1] where T in (int32, int64)"
    launch = {"signature": signature, "grid": 1, "block": 1, "architectures": own_architecture()}
    size = loaded(from_cuda(text=text, compiler=compiler, **launch))
    for dtype in (np.int32, np.int64):
        assert size(np.array([3], dtype)).tolist() == [3 * dtype().nbytes]


def test_a_toolkit_of_the_users_own(tmp_path):
    with pytest.raises(CompileError, match="has no bin/nvcc; name the folder of a CUDA toolkit"):
        from_cuda(SIX_WAYS / "axpy.cu", **AXPY_LAUNCH, toolkit=tmp_path)
    (tmp_path / "bin").mkdir()
    nvcc = tmp_path / "bin/nvcc"
    nvcc.write_text(f'#!/bin/sh\n: > "$0.ran"\nexec "{Toolchain().nvcc}" "$@"\n')
    nvcc.chmod(0o755)
    module = from_cuda(SIX_WAYS / "axpy.cu", **AXPY_LAUNCH, toolkit=tmp_path, architectures=80)
    assert module.architectures == ["sm_80", "compute_80"] and (tmp_path / "bin/nvcc.ran").exists()


@both
def test_an_error_names_the_users_file_and_line(tmp_path, compiler):
    (tmp_path / "mine.cu").write_text(
        "// one\n__global__ void fill(float* y) {\n  y[0] = absent;\n}"
    )
    (tmp_path / "k.so").write_text("as it was")
    flags = list(FILL_FLAGS)
    failed = command(
        "compile", "mine.cu", *flags, "--compiler", compiler, "-o", "k.so", cwd=tmp_path, status=1
    )
    assert 'mine.cu(3): error: identifier "absent" is undefined' in failed.stderr
    assert (tmp_path / "k.so").read_text() == "as it was"


def test_an_error_in_host_code_does_too(tmp_path):
    (tmp_path / "mine.cc").write_text("\nint f() { return absent; }")
    with pytest.raises(CompileError, match=r"mine\.cc:2:\d+: error: .absent"):
        from_cuda(tmp_path / "mine.cc")


@both
@pytest.mark.parametrize(
    ("signature", "cause"),
    [
        (AXPY, "its parameters are not 'x', 'y', 'z', 'a'; list"),
        (
            f"{AXPY} call(x, y, z, N, a)",
            "parameter 3 must be an integer, as the signature passes N",
        ),
        (f"{AXPY} call(x, y, a, z, N)", "parameter 2 must be a float or a double"),
        (
            AXPY_LAUNCH["signature"].replace("y: fp32", "y: fp16"),
            "parameter 1 must be a pointer to float16",
        ),
    ],
)
def test_the_parameters_must_fit_the_signature(compiler, signature, cause):
    with pytest.raises(SignatureError, match=f"axpy in .*axpy.cu: {cause}"):
        from_cuda(
            SIX_WAYS / "axpy.cu",
            **AXPY_LAUNCH | {"signature": signature},
            compiler=compiler,
            architectures=90,
        )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"grid": "M"}, r"the grid, line 1: 'M' is none of N\n  M\n  \^"),
        ({"grid": "N / 2"}, "say how to round"),
        ({"grid": "1, 1, 1, 1"}, "give at most 3"),
        ({"grid": 0}, "from 1 up"),
        ({"block": (64, 64)}, "at most 1024 threads"),
        ({"block": None}, "needs one signature, a grid and a block"),
        ({"shared_memory": "sizeof(fp4)"}, "no type of whole bytes"),
        ({"signature": "x: T[N] -> y: T[N]"}, "where T in"),
        (
            {"signature": "x: fp32[N], s: str -> y: fp32[N]"},
            "passed only numbers, and never None; leave 's' out",
        ),
        ({"kernel": "axpy); int x = (1"}, "is no kernel's name"),
        ({"kernel": "saxpy"}, r'^saxpy in .*: identifier "saxpy" is undefined; name one[^\n]*$'),
        ({"function": "a-b"}, "must be a letter"),
        ({"defines": ["A=1\n#error"]}, "is no macro"),
        ({"architectures": "hopper"}, "is no GPU architecture"),
        ({"architectures": 35}, "for sm_35"),
        ({"includes": ["absent"]}, "absent does not exist"),
        ({"threads": -1}, "threads is -1"),
        ({"text": "#include <vector>", "compiler": "nvrtc"}, "use --compiler nvcc"),
        ({"text": "__global__ void other() {}"}, "must name one; found: other, axpy"),
        ({"text": "a\0"}, "holds a NUL"),
    ],
)
def test_what_is_refused(options, cause):
    with pytest.raises((CompileError, ValueError, FileNotFoundError), match=cause):
        from_cuda(SIX_WAYS / "axpy.cu", **AXPY_LAUNCH | {"architectures": 90} | options)


def test_a_source_that_exports_nothing():
    with pytest.raises(CompileError, match="exports no TVM-FFI function; for a plain kernel, give"):
        from_cuda(SIX_WAYS / "axpy.cu", architectures=90)


@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        ("axpy.cu", ["--grid", "N"], "needs --signature and --block"),
        ("axpy.cu", [*AXPY_FLAGS, "--num-warps", 4], "--num-warps does not apply to CUDA C"),
        ("axpy.cu", [*AXPY_FLAGS, "--arch", "x"], "no GPU architecture"),
        ("axpy.cu", ["--signature", AXPY, "--signature", AXPY], "FUNCTION=SIGNATURE"),
        ("ready.fatbin", [*AXPY_FLAGS, "-I."], "--include does not apply to ready device code"),
        ("axpy_triton.py", [], "a plain kernel in Triton needs --signature and --grid"),
    ],
)
def test_usage_errors(tmp_path, source, flags, cause):
    assert (
        cause
        in command("compile", SIX_WAYS / source, *flags, "-o", tmp_path / "k.so", status=2).stderr
    )


def test_nvrtc_needs_no_host_compiler_and_nvcc_names_the_missing_one(tmp_path):
    flags = [SIX_WAYS / "axpy.cu", *AXPY_FLAGS, "--arch", 90, "--no-cache", "-o", tmp_path / "k.so"]
    nothing = {"PATH": str(tmp_path), "CXX": ""}
    command("compile", *flags, env=nothing)
    failed = command("compile", *flags, "--compiler", "nvcc", env=nothing, status=1)
    assert "needs a C++ compiler, and g++ is not found" in failed.stderr
