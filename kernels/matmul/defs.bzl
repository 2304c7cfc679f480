"""What matmul has beyond matvec: weights as [K, N], and norms with no launch of their own."""

load("//kernels:defs.bzl", "reader_variant", "writer_variants")
load("//kernels/linear:defs.bzl", "rewrites", "signatures")

visibility("private")

_CONFIG = "tile_m: int = 64, tile_n: int = {}"
_WHERE = "where T in (fp16, bf16), K % 8 == 0, K > 0, "
_NORMED = "workspace normed: T[R, K] " + _WHERE

def _multiples_of(step, *sizes):
    return ", ".join(["{} % {} == 0".format(each, step) for each in sizes])

def _with_norm(tile_n, step, **kwargs):
    tails = [_NORMED + _multiples_of(step, *sizes) for sizes in [["N"], ["NQ", "NK", "NV"]]]
    return signatures(_CONFIG.format(tile_n), *tails, **kwargs)

# Moments are of groups of 32 values, and are read in pairs.
_STEP = 64
_READS = "x: T[*R, K], moments: fp32[*R, K // 32, M], "
_READER_WHERE = _WHERE + "M > 0, M <= 2, {}, ".format(_multiples_of(_STEP, "K"))
_ADDS = "x: T[*R, K], weight: T[N, K], bias: T[N]?, "
_WRITER_WHERE = _WHERE + "N > 0, " + _multiples_of(_STEP, "N")

_READERS = {
    "run_deferred": _READS + """weight: T[N, K], bias: T[N]?, up_weight: T[N, K]?,
        activation: str = "none", {} -> y: T[*R, N] """ + _READER_WHERE + _multiples_of(4, "N"),
    "qkv_deferred": _READS + """q_weight: T[NQ, K], k_weight: T[NK, K], v_weight: T[NV, K],
        q_bias: T[NQ]?, k_bias: T[NK]?, v_bias: T[NV]?, {}
        -> q: T[*R, NQ], k: T[*R, NK], v: T[*R, NV] """ + _READER_WHERE + _multiples_of(4, "NQ", "NK", "NV"),
}

_WRITERS = {
    "post_norm": _ADDS + """residual: T[*R, N], residual_moments: fp32[*R, N // 32, 2]?,
        residual_weight: T[N]?, eps: float = 1e-5, {}
        -> y: T[*R, N], moments: fp32[*R, N // 32, 2] """ + _WRITER_WHERE,
    "pre_norm": _ADDS + """residual: S[*R, N], norm_weight: T[N]?, eps: float = 1e-5, count: int = 2, {}
        -> y: Y[*R, N], moments: fp32[*R, N // 32, count], scaled: T[*R, N] """ + _WRITER_WHERE + """,
        count > 0, count <= 2, S in (fp32, fp16, bf16), Y in (fp32, fp16, bf16)""",
}

_TRANSPOSED = {
    name + "_kn": signature
    for name, signature in _with_norm(128, 8, layout = "K, {}").items()
    if name in ["run", "qkv"]
}

SIGNATURES = _with_norm(64, 4) | _TRANSPOSED | {
    name: signature.format(_CONFIG.format(64))
    for name, signature in (_READERS | _WRITERS).items()
}

# Narrow tiles are for few rows, where wide ones would not fill the GPU.
_TILES = " or ".join([
    "(tile_m == 32 and (tile_n == 32 or tile_n == 64))",
    "(tile_m == 64 and tile_n <= 128 and (tile_n >= 64 or R <= 256))",
    "(tile_m == 128 and (tile_n >= 64 or (tile_n == 48 and R <= 256)))",
])

def _search(function):
    step = 64 if function in _TRANSPOSED else 32 if function in _WRITERS else 16
    gate = " and (up_weight is None or tile_m == 32 or tile_n % 128 == 0)"
    return {
        "tile_m": [32, 64, 128],
        "tile_n": [each for each in [16, 32, 48, 64, 96, 128, 160, 192, 256] if each % step == 0],
        "rule": "({}){}".format(_TILES, gate) if function == "run_kn" else _TILES,
    }

SEARCHES = {function: _search(function) for function in SIGNATURES}

_BIASES = {
    "qkv": {each + "_weight": each + "_bias" for each in ["q", "k", "v"]},
    "run": {"weight": "bias", "up_weight": None},
}

def _with_variants(entry):
    """Returns a rewrite with its deferred norm, and then its like for weights that are no constants."""
    function = entry["function"]
    if "residual" in entry["pattern"]:
        found = [entry | {"norm_writer": writer_variants("pre_norm", "post_norm", _STEP)}]
    else:
        found = [entry | {"norm_reader": reader_variant(function + "_deferred", _BIASES[function])}]
    if entry["transposed"]:
        own = {"function": function + "_kn", "variable": entry["transposed"]}
        found.append(entry | own | {"transposed": [], "fp32_residual": None})
    return found

REWRITES = [each for entry in rewrites("matmul", 30, 51) for each in _with_variants(entry)]
