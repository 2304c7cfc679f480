"""What the decode and the prefill attention share."""

load("//kernels:defs.bzl", "hosted_kernel", "manifest", "rewrite")

visibility("//kernels/...")

def cache_rewrites(title, order, function = "run"):
    """Those of an attention over a KV cache, for a family with rotary positions and for one without.

    Args:
      title: what the table of --optimize calls it.
      order: the first of the two that they take.
      function: the library's.

    Returns:
      Entries for `manifest`.
    """
    pattern = """q = "*.{}", k_cache = "*.k.updated", v_cache = "*.v.updated", positions = "positions"
                 -> "*.context" """
    windowed = "mask.window"  # the kernels see every slot up to a position
    return [
        rewrite(title, pattern.format("q.rotated"), order, function, {"scale": 1.0}, unless = [windowed]),
        rewrite(title, pattern.format("q"), order + 1, function, {"scale": 1.0}, unless = [windowed, "*.q.rotated"]),
    ]

def attention_kernel(name, title, order, signature, search):
    """A shipped library whose one function is an attention over a KV cache.

    Args:
      name: the library's.
      title: what the table of --optimize calls it.
      order: the first of the two that its rewrites take.
      signature: that of its one function.
      search: that function's.
    """
    hosted_kernel(
        name = name,
        hdrs = ["problem.h"],
        device_deps = ["//kernels/parts:device"],
        host_deps = ["//kernels/attention:host"],
        searches = {"run": search},
        signatures = {"run": signature},
    )
    manifest(name = name + "_shipped", rewrites = cache_rewrites(title, order))
