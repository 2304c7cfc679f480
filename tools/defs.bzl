"""The public rules. docs/building.md describes them."""

load("//tools/rules:cuda_cubin.bzl", _cuda_cubin = "cuda_cubin")
load("//tools/rules:cutedsl_library.bzl", _cutedsl_library = "cutedsl_library")
load("//tools/rules:embed_cubin.bzl", _embed_cubin = "embed_cubin")
load("//tools/rules:tvm_ffi_library.bzl", _tvm_ffi_library = "tvm_ffi_library")

cuda_cubin = _cuda_cubin
cutedsl_library = _cutedsl_library
embed_cubin = _embed_cubin
tvm_ffi_library = _tvm_ffi_library
