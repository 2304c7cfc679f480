"""From a tuning cache to the table in a layer, and to the config that enqueue picks."""

import concurrent.futures
import json
import re

import numpy as np
import pytest

import trtmc
from tests.support import host
from tests.support.files import CPU_KERNELS, FIXTURES, FP8_GEMM, ROOT, command, python
from tests.support.tuning import add_entry
from trtmc._cuda import device
from trtmc._tensorrt.kernel_layer import warn_of_default_config
from trtmc.autotune import Tuner, search
from trtmc.autotune.cache import read_entries
from trtmc.autotune.plot import write_plot
from trtmc.autotune.tuner import Report
from trtmc.byok import load_byok_kernel
from trtmc.byok.kernel import call_of, named_arguments
from trtmc.errors import KernelError, SignatureError, TuningError
from trtmc.runtime import why_no_gpu

adapters = pytest.mark.parametrize("version", [2, 3])
CONTRACT = (FIXTURES / "contract_v2.json").read_text()


def scaler(**keywords):
    """Its output shows its config."""
    signature = "x: T[M, N], y: T[M, N]?, a: float -> z: T[M, N]"
    space = search(a=[1.0, 2.0, 3.0], **keywords)
    return trtmc.load_kernel(CPU_KERNELS, "axpy", signature=signature, search=space)


def config_at(version, kernel, rows, dtype=np.float32, **scalars):
    (found,) = host.run_kernel(version, kernel, {"x": np.ones((rows, 4), dtype)}, scalars)
    return found[0, 0]


def from_cache(path, kernel, gpu="GPU A"):
    return Tuner(path, measure=False, gpu=gpu).tune(kernel, M=(1, 16), N=4, T="fp32")


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "tuning.json"


@adapters
def test_each_shape_and_mode_gets_its_own_config(version, cache, capfd):
    kernel = scaler()
    add_entry(cache, kernel, {"a": 2.0}, M=(2, 8), N=4, T="fp32")
    add_entry(cache, kernel, {"a": 3.0}, M=(4, 5), N=4, T="fp32")
    add_entry(cache, kernel, {"a": 3.0}, M=(1, 99), N=8, T="fp32")
    add_entry(cache, kernel, {"a": 3.0}, M=(1, 99), N=4, T="fp32", y=True)
    add_entry(cache, kernel, {"a": 3.0}, M=(1, 99), N=4, T="fp32", gpu="GPU B")
    warn_of_default_config.cache_clear()
    tuned = from_cache(cache, kernel)
    assert [config_at(version, tuned, rows) for rows in range(1, 10)] == [1, 2, 2, 3, 3, 2, 2, 2, 1]
    assert config_at(version, tuned, 3, np.float16) == 1
    assert config_at(version, tuned, 3, a=3.0) == 3
    assert config_at(version, from_cache(cache, kernel, "GPU B"), 3) == 3
    assert config_at(version, from_cache(cache, kernel, "GPU C"), 3) == 1
    shown = capfd.readouterr().err
    assert shown.count("runs its default config") == 1
    assert "only for other GPUs than GPU C" in shown


@adapters
def test_the_default_gives_way_where_the_rule_excludes_it(version):
    kernel = scaler(rule=["a != 1 or M % 2 == 0", "a != 2 or M < 4", "a != 3 or M == 5"])
    assert [config_at(version, kernel, rows) for rows in (2, 3, 5)] == [1, 2, 3]
    with pytest.raises(KernelError, match="allows none of its table's configs at M = 7"):
        config_at(version, kernel, 7)
    with pytest.raises(SignatureError, match="its candidates are"):
        config_at(version, kernel, 2, a=5.0)


@adapters
def test_the_workspace_serves_every_config(version, cache):
    signature = "x: T[M, N], copies: int -> y: T[M, N] workspace w: T[copies, M, N] call(x, w, y)"
    space = search(copies=[1, 64])
    kernel = trtmc.load_kernel(CPU_KERNELS, "reverse", signature=signature, search=space)
    add_entry(cache, kernel, {"copies": 64}, M=(1, 2), N=4, T="fp32")
    x = np.arange(64, dtype=np.float32).reshape(16, 4)
    call = call_of(
        from_cache(cache, kernel),
        named_arguments(kernel, [host.TensorType(host.type_of(x).dtype, (-1, 4))], {}),
    )
    ends = [host.type_of(x[:1])], [host.type_of(x)]
    assert host.Layer(version, kernel.name, host.shape_spec(call, [2]), *ends).workspace == 64 * 256


@adapters
def test_a_stored_table_calls_the_compiled_variant(version):
    x = np.ones((5, 4), np.float32)
    name = f"stored_table_{version}"
    layer = host.Layer(version, name, CONTRACT, [host.type_of(x[:1])], [host.type_of(x)])
    with pytest.raises(KernelError, match="has no function 'axpy__negates_1'"):
        load_byok_kernel(CPU_KERNELS, "axpy", name)
    load_byok_kernel(CPU_KERNELS, "copy", name)
    for rows, expected in ((1, 1), (2, -1), (3, -1), (4, 1)):
        ((type_, memory),) = layer.run([host.type_of(x[:rows])], [x[:rows]])
        assert (memory.read(type_) == expected).all()
    with pytest.raises(KernelError, match="has no function 'axpy__negates_1'"):
        host.Layer(version, scaler().name, CONTRACT, [host.type_of(x)])


def test_an_entry_must_hold_for_its_whole_bucket(cache):
    kernel = scaler(rule="a == 1 or M % 2 == 0")
    add_entry(cache, kernel, {"a": 2.0}, M=(2, 4), N=4, T="fp32")
    with pytest.raises(SignatureError, match="does not allow there"):
        config_at(3, from_cache(cache, kernel), 2)


def test_a_stale_entry_is_named_kept_and_not_used(cache, capfd):
    old = add_entry(cache, scaler(rule="M > 0"), {"a": 2.0}, M=(1, 16), N=4, T="fp32")
    assert config_at(3, from_cache(cache, scaler()), 2) == 1
    assert f"{cache} has 1 stale entries" in capfd.readouterr().err
    add_entry(cache, scaler(), {"a": 3.0}, M=(1, 16), N=4, T="fp32")
    assert old in read_entries(cache)


def test_a_damaged_cache_is_named_and_left_alone(cache):
    good = (FIXTURES / "tuning_v1.json").read_text()
    damaged = [good[:size] for size in range(0, len(good) - 2, 7)] + ["[" * 100000, "\0", "[]"]
    edits = (
        (": 1,", ": 2,"),
        ("[3, 4]", "[4, 3]"),
        ("4.25", "NaN"),
        ('"gpu"', '"GPU"'),
        ("3, 4", "3"),
    )
    for text in damaged + [good.replace(*each, 1) for each in edits]:
        cache.write_text(text)
        for use in (
            lambda: Tuner(cache),
            lambda: add_entry(cache, scaler(), {}, M=1, N=1, T="fp32"),
        ):
            with pytest.raises(TuningError, match=re.escape(str(cache))):
                use()
        assert cache.read_text() == text


def test_processes_that_share_a_cache_lose_nothing(cache):
    program = """if True:
        import dataclasses, sys
        from trtmc.autotune.cache import TuningCache
        cache = TuningCache(sys.argv[1])
        first = cache.entries[0]
        for size in range(20):
            cache.add(dataclasses.replace(first, bucket={sys.argv[2]: [size, size]}))
    """
    cache.write_bytes(b"\xef\xbb\xbf" + (FIXTURES / "tuning_v1.json").read_bytes())
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: python("-c", program, cache, name), "ABCD"))
    assert len(read_entries(cache)) == 81 == len(cache.read_text().splitlines()) - 2


def test_the_stored_formats():
    assert command("inspect", FIXTURES / "tuning_v1.json").stdout == (
        "scale (00112233) on NVIDIA H100 80GB HBM3: T=float16 eps=1e-05 bias=None\n"
        "  H=768 M=3..4: tile=8 fused=True (4.25 us)\n"
    )
    library = ROOT / "tests/kernel_library_v2.so"
    assert "search of 4 configs: tile=8,16 split=1,2" in command("inspect", library).stdout
    assert trtmc.load_kernel(library).search.variants == {"": {"tile": 16}, "__tile_8": {"tile": 8}}
    listed = trtmc.load_kernel(ROOT / "tests/kernel_library_v3.so").search
    assert ([each["num_warps"] for each in listed.configs], listed.key) == ([2, 8], ("N",))


def test_the_command_times_nothing_that_the_cache_has(cache):
    kernel = trtmc.load_kernel(FP8_GEMM)
    sizes = {"G": 2, "N": 256, "K": 512, "a_scale": True, "b_scale": True}
    gpu = "GPU A" if why_no_gpu() else device.describe_gpu().name
    add_entry(cache, kernel, kernel.search.configs[0], gpu, M=(1, 64), **sizes)
    flags = ["tune", FP8_GEMM, "--cache", cache, *(f"{n}={v}" for n, v in sizes.items())]
    assert "Timed 0 buckets" in command(*flags, "M=1..64").stderr
    assert "it needs the size M" in command(*flags, status=1).stderr
    assert "no parameter 'Q'" in command(*flags, "M=1", "Q=1", status=1).stderr
    assert "NAME=VALUE" in command(*flags, "M", status=2).stderr
    if why_no_gpu():
        assert "tuning needs a GPU" in command(*flags, "M=65", status=1).stderr
    assert len(json.loads(command("inspect", cache, "--json").stdout)["entries"]) == 1


def test_the_plot_has_a_line_for_each_config(tmp_path):
    times = {1: {"t=1": 2.0, "t=2": 3.0, "t=3": 9.0}, 8: {"t=1": 5.0, "t=2": 4.0}}
    reports = [
        Report("k", {}, {"N": 4, "M": m}, min(t, key=t.get), t, {}) for m, t in times.items()
    ]
    write_plot(tmp_path / "k.svg", reports)
    drawn = (tmp_path / "k.svg").read_text()
    assert all(f"<!-- {text} -->" in drawn for text in ("k N=4", "M", "t=1", "t=2"))
    assert "stroke: #cccccc" in drawn
