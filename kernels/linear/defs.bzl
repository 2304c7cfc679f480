"""What matvec and matmul share: they compute the same, for few rows and for many."""

load("//kernels:defs.bzl", "fp32_variant", "rewrite")

visibility("//kernels/...")

NORM_INPUTS = "norm_weight: T[K]?, norm_bias: T[K]?,"

_RUN = """
    x: {x}[*R, K], weight: T[{weight}], bias: T[N]?, residual: {residual}[*R, N]?, up_weight: T[{weight}]?,
    {norm} activation: str = "none", eps: float = 1e-5, {config} -> y: {y}[*R, N] {tail}
"""

_QKV = """
    x: {x}[*R, K], q_weight: T[{q}], k_weight: T[{k}], v_weight: T[{v}],
    q_bias: T[NQ]?, k_bias: T[NK]?, v_bias: T[NV]?, {norm} eps: float = 1e-5, {config}
    -> q: T[*R, NQ], k: T[*R, NK], v: T[*R, NV] {tail}
"""

def signatures(config, run_tail, qkv_tail, layout = "{}, K"):
    """Those of `run`, `qkv`, and their fp32-residual variants.

    Args:
      config: the scalars that are searched.
      run_tail: what follows run's outputs. It ends with a condition.
      qkv_tail: the same for qkv.
      layout: a weight's shape, with `{}` for its outputs.

    Returns:
      A signature for each function.
    """
    both = {"config": config, "norm": NORM_INPUTS}
    both |= {name: layout.format(n) for name, n in [("weight", "N"), ("q", "NQ"), ("k", "NK"), ("v", "NV")]}
    free = "".join([", {} in (fp32, fp16, bf16)".format(each) for each in ["X", "S", "Y"]])
    return {
        "qkv": _QKV.format(x = "T", tail = qkv_tail, **both),
        "qkv_wide": _QKV.format(x = "fp32", tail = qkv_tail, **both),
        "run": _RUN.format(x = "T", residual = "T", y = "T", tail = run_tail, **both),
        "run_wide": _RUN.format(x = "X", residual = "S", y = "Y", tail = run_tail + free, **both),
    }

# Each norm's name, its variables, and its formula.
LAYER_NORM = ("layer_norm", "x, norm_weight: vector, norm_bias: vector, eps: float", "layer_norm(x, norm_weight, norm_bias, eps)")
RMS_NORM = ("rms_norm", "x, norm_weight: vector, eps: float", "rms_norm(x, norm_weight, eps)")

_READS_RESIDUAL = fp32_variant("run_wide", "x", output_type = "Y")
_ADDS_TO_RESIDUAL = fp32_variant("run_wide", "residual", is_passed_on = True, output_type = "Y")

_NO_NORM = ("", "x", "x")

# For which of q, k and v have a bias, most first.
_BIASED = ["qkv", "qv", ""]

def _times(x, weight, is_transposed):
    """With `is_transposed`, the network has the weights as [K, N], and otherwise as the kernels do."""
    return ("{} @ {}" if is_transposed else "linear({}, {})").format(x, weight)

def _after_norm(norm, title, inputs, formulas, **kwargs):
    """A GEMM's rewrite, with the norm before it if there is one.

    Where a residual reads the norm too, as in BERT, the norm is left to a kernel of its own.
    """
    name, variables, _ = norm
    return rewrite(
        name + " + " + title if name else title,
        "{} -> {}".format(", ".join([variables] + inputs), ", ".join(formulas)),
        shared = False,
        **kwargs
    )

def _qkv(norm, biased, order, is_transposed):
    parts = ["q", "k", "v"]
    return _after_norm(
        norm,
        "q, k, v",
        [each + "_weight" + (", {}_bias: vector".format(each) if each in biased else "") for each in parts],
        [_times(norm[2], each + "_weight", is_transposed) + (" + {}_bias".format(each) if each in biased else "") for each in parts],
        function = "qkv",
        order = order,
        fp32_residual = fp32_variant("qkv_wide", "x") if norm != _NO_NORM else None,
        transposed = [each + "_weight" for each in parts] if is_transposed else [],
    )

def _activated(norm, gemm, activation, order, is_transposed):
    is_gated = activation == "swiglu"
    weights = ["weight", "up_weight"] if is_gated else ["weight"]
    products = ", ".join([_times(norm[2], each, is_transposed) for each in weights])
    return _after_norm(
        norm,
        "{} + {}".format(gemm, activation),
        weights if is_gated else ["weight", "bias: vector"],
        ["{}({})".format(activation, products if is_gated else products + " + bias")],
        order = order,
        scalars = {"activation": "silu" if is_gated else activation},
        fp32_residual = _READS_RESIDUAL if norm != _NO_NORM else None,
        transposed = weights if is_transposed else [],
    )

def _rewrites(gemm, order, last_order, is_transposed):
    found = []
    for norms, own_order in [([LAYER_NORM, RMS_NORM], order), ([_NO_NORM], order + 1)]:
        for norm in norms:
            found += [_qkv(norm, biased, own_order, is_transposed) for biased in _BIASED]
            activations = ["gelu", "gelu_tanh", "relu"] if norm != RMS_NORM else []
            activations += ["swiglu"] if norm != LAYER_NORM else []
            found += [_activated(norm, gemm, each, own_order, is_transposed) for each in activations]
    product = _times("x", "weight", is_transposed)
    transposed = ["weight"] if is_transposed else []
    for pattern in [
        "x, weight, bias: vector, residual -> residual(residual, {} + bias)",
        "x, weight, residual -> residual(residual, {})",
    ]:
        found.append(rewrite(gemm + " + residual", pattern.format(product), order = order + 2, fp32_residual = _ADDS_TO_RESIDUAL, transposed = transposed))
    for title, pattern in [
        (gemm + " + bias", "x, weight, bias: vector -> {} + bias"),
        (gemm, "x, weight -> {}"),
    ]:
        found.append(rewrite(title, pattern.format(product), order = last_order, alone = True, transposed = transposed))
    return found

def rewrites(gemm, order, last_order):
    """Those of `run` and `qkv`, for weights in either layout.

    Args:
      gemm: what their titles call it.
      order: the first of the three that the fused ones take.
      last_order: that of a bare GEMM, which follows all kernels that could be its neighbours.

    Returns:
      Entries for `manifest`.
    """
    return _rewrites(gemm, order, last_order, True) + _rewrites(gemm, order, last_order, False)
