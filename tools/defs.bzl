"""The public rules. docs/bazel.md describes them."""

load("//tools/rules:cuda_cubin.bzl", _cuda_cubin = "cuda_cubin")
load("//tools/rules:cuda_kernel_library.bzl", _cuda_kernel_library = "cuda_kernel_library")
load("//tools/rules:cuda_library.bzl", _cuda_library = "cuda_library")
load("//tools/rules:cutedsl_library.bzl", _cutedsl_library = "cutedsl_library")
load("//tools/rules:embed_cubin.bzl", _embed_cubin = "embed_cubin")
load("//tools/rules:launches_library.bzl", _launches_library = "launches_library")
load("//tools/rules:triton_library.bzl", _triton_library = "triton_library")
load("//tools/rules:tvm_ffi_library.bzl", _tvm_ffi_library = "tvm_ffi_library")

cuda_cubin = _cuda_cubin
cuda_kernel_library = _cuda_kernel_library
cuda_library = _cuda_library
cutedsl_library = _cutedsl_library
embed_cubin = _embed_cubin
launches_library = _launches_library
triton_library = _triton_library
tvm_ffi_library = _tvm_ffi_library
