"""Puts device code into a C library."""

load("@rules_cc//cc:defs.bzl", "cc_library")

visibility("//tools/...")

_BIN2C = Label("@trtmc_cuda//:bin2c")

def embed_cubin(name, cubin, symbol = None, **kwargs):
    """Makes a `cc_library` that gives `TVM_FFI_EMBED_CUBIN(symbol)` its bytes, read-only.

    Args:
      name: the library's name.
      cubin: a `cuda_cubin`, or a cubin, fatbin or PTX file.
      symbol: the macro's argument; by default, `name`.
      **kwargs: attributes that every rule has, such as `visibility`.
    """
    symbol = symbol or name
    if not symbol.replace("_", "x").isalnum():
        fail("embed_cubin: the symbol {} may hold only letters, digits and _".format(repr(symbol)))

    # Words of 8 bytes give the alignment that the driver needs. The padding ends PTX with a NUL.
    options = "--const --type longlong --padd 0,0,0,0,0,0,0,0 --name __tvm_ffi__cubin_" + symbol
    native.genrule(
        name = name + "_source",
        srcs = [cubin],
        outs = [name + ".c"],
        cmd = "$(execpath {}) {} '$<' > '$@'".format(_BIN2C, options),
        tools = [_BIN2C],
        **(kwargs | {"visibility": ["//visibility:private"]})
    )
    cc_library(name = name, srcs = [name + ".c"], copts = ["-fvisibility=hidden"], **kwargs)
