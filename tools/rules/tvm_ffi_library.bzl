"""Links a kernel library."""

load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/toolchains:host_compiler.bzl", "CXX17")
load(":driver.bzl", "search_items")
load(":manifest.bzl", "manifest")

visibility("//tools/...")

_EXPORTS = Label("//plugin/launcher:exports.lds")

def tvm_ffi_library(name, srcs = [], deps = [], signatures = {}, copts = [], linkopts = [], searches = {}, **kwargs):
    """Makes `NAME.so`, which exports TVM-FFI functions and nothing else.

    Args:
      name: the library's name.
      srcs: host code, which can include tvm-ffi's headers and CUDA's.
      deps: `embed_cubin` targets and other C++ libraries.
      signatures: from a function's name to its signature, which the library carries.
      copts: further compiler options.
      linkopts: further linker options.
      searches: from a function's name to the search over its scalars: a dict with the keywords
        of `trtmc.autotune.search`.
      **kwargs: attributes that every rule has, such as `visibility`.
    """
    linked_library(name, srcs, deps, signatures, copts, linkopts, searches, **kwargs)

def linked_library(name, srcs, deps, signatures, copts = [], linkopts = [], searches = {}, compiled = None, **kwargs):
    manifest(
        name = name + "_manifest",
        searches = json.encode({function: search_items(each) for function, each in searches.items() if each}),
        compiled = compiled,
        signatures = signatures,
        **(kwargs | {"visibility": ["//visibility:private"]})
    )
    cc_binary(
        name = name + ".so",
        srcs = srcs + [name + "_manifest"],
        deps = deps + [Label("//plugin/launcher")],
        additional_linker_inputs = [_EXPORTS],
        copts = CXX17 + copts,
        linkopts = [
            "-Wl,--version-script=$(location {})".format(_EXPORTS),
            "-Wl,-z,defs,-z,noexecstack",
        ] + linkopts,
        linkshared = True,
        **kwargs
    )
    native.filegroup(name = name, srcs = [name + ".so"], **kwargs)
