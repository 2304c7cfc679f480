"""Compiles a CuTe DSL script ahead of time."""

load("@rules_cc//cc:defs.bzl", "cc_import")
load(":architectures.bzl", "ARCHITECTURE_ATTRS", "architectures_of")
load(":driver.bzl", "DRIVER_ATTRS", "run_driver", "search_items")
load(":tvm_ffi_library.bzl", "linked_library")

visibility("//tools/...")

def _cutedsl_objects_impl(ctx):
    request = {
        "architectures": architectures_of(ctx),
        "archiver": ctx.file._archiver.path,
        "dispatcher": ctx.outputs.dispatcher.path,
        "output": ctx.outputs.archive.path,
        "search": json.decode(ctx.attr.search),
        "searches": ctx.outputs.searches.path,
        "source": ctx.file.src.path,
    }
    inputs = [ctx.file.src] + ctx.files.modules
    outputs = [ctx.outputs.archive, ctx.outputs.dispatcher, ctx.outputs.searches]
    run_driver(ctx, "cutedsl", request, inputs, outputs, "CuteDsl", ctx.attr._packages)

_cutedsl_objects = rule(
    implementation = _cutedsl_objects_impl,
    attrs = ARCHITECTURE_ATTRS | DRIVER_ATTRS | {
        "archive": attr.output(),
        "dispatcher": attr.output(),
        "modules": attr.label_list(allow_files = [".py"]),
        "search": attr.string(),
        "searches": attr.output(),
        "src": attr.label(allow_single_file = [".py"], mandatory = True),
        "_archiver": attr.label(default = "@trtmc_gcc//:archiver", allow_single_file = True),
        "_packages": attr.label_list(
            default = ["@trtmc_cutedsl//:files", "@trtmc_gcc//:files", "@trtmc_runtime//:files", "@trtmc_tvm_ffi//:files"],
        ),
    },
)

def cutedsl_library(name, src, modules = [], signatures = {}, architectures = [], search = None, **kwargs):
    """Makes `NAME.so` from a CuTe DSL script. It needs neither Python nor CuTe DSL to run.

    Args:
      name: the library's name.
      src: a script with `export(options)`, which passes `options` on to `cute.compile`, and
        returns a dict from each function's name to its result.
      modules: the files beside it that it imports.
      signatures: from a function's name to its signature, which the library carries.
      architectures: such as 80 or 90a. Without it, `--cuda_architectures` decides.
      search: a dict with the keywords of `trtmc.autotune.search`, in place of a decorator.
      **kwargs: attributes that every rule has, such as `visibility`.
    """
    kwargs["target_compatible_with"] = kwargs.get("target_compatible_with", []) + select({
        Label("//tools/toolchains:uses_cuda_12"): [Label("//tools/toolchains:cute_dsl_needs_cuda_13")],
        "//conditions:default": [],
    }) + select({
        # CuTe DSL makes TVM-FFI code only for the processor that it runs on.
        Label("@platforms//cpu:aarch64"): [Label("//tools/toolchains:cute_dsl_cannot_cross_compile")],
        "//conditions:default": [],
    })
    private = kwargs | {"visibility": ["//visibility:private"]}
    _cutedsl_objects(
        name = name + "_objects",
        src = src,
        modules = modules,
        architectures = architectures,
        archive = name + "_objects.a",
        dispatcher = name + "_dispatcher.cc",
        search = json.encode(search_items(search)),
        searches = name + "_searches.json",
        **private
    )
    cc_import(
        name = name + "_archive",
        static_library = name + "_objects.a",
        deps = [Label("@trtmc_cutedsl//:static_runtime")],
        **private
    )
    linked_library(
        compiled = name + "_searches.json",
        name = name,
        srcs = [name + "_dispatcher.cc"],
        deps = [name + "_archive"],
        signatures = signatures,
        **kwargs
    )
