"""What the decode and the prefill attention share."""

load("//kernels:defs.bzl", "hosted_kernel", "manifest", "rewrite")

visibility("//kernels/...")

def cache_rewrites(title, order, function = "run", windowed = "windowed"):
    """Those of an attention over a KV cache, with or without rotary positions and a sliding window.

    Args:
      title: what the table of --optimize calls it.
      order: the first of the two that they take.
      function: the library's.
      windowed: its function that takes a `window`.

    Returns:
      Entries for `manifest`.
    """
    pattern = """q = "*.{}", k_cache = "*.k.updated", v_cache = "*.v.updated", positions = "positions"{}
                 -> "*.context" """
    window, found = "mask.window.size", []
    for q, own_order, unless in [("q.rotated", order, []), ("q", order + 1, ["*.q.rotated"])]:
        found.append(rewrite(title, pattern.format(q, ""), own_order, function, {"scale": 1.0}, unless = unless + [window]))
        in_window = pattern.format(q, ', window = "{}"'.format(window))
        found.append(rewrite(title + ", in a window", in_window, own_order, windowed, {"scale": 1.0}, unless = unless, numbers = ["window"]))
    return found

def attention_kernel(name, title, order, signature, search):
    """A shipped library whose functions, `run` and `windowed`, are attentions over a KV cache.

    Args:
      name: the library's.
      title: what the table of --optimize calls it.
      order: the first of the two that its rewrites take.
      signature: theirs, with `{}` where `windowed` has its window.
      search: theirs.
    """
    hosted_kernel(
        name = name,
        hdrs = ["problem.h"],
        copts = ["--expt-relaxed-constexpr"],
        device_deps = ["//kernels/parts:device"],
        device_hdrs = native.glob(["*.cuh"], allow_empty = True),
        host_deps = ["//kernels/attention:host"],
        searches = {"run": search, "windowed": search},
        signatures = {"run": signature.format(""), "windowed": signature.format("window: int = 0, ")},
    )
    manifest(name = name + "_shipped", rewrites = cache_rewrites(title, order))
