// torch's own needs the headers of cuBLAS, cuSPARSE and cuSOLVER, which only host code uses.
#pragma once

#if __has_include(<cusparse.h>) && __has_include(<cublasLt.h>) && __has_include(<cusolverDn.h>)
#include_next <ATen/cuda/CUDAContext.h>
#else
#include <ATen/Context.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#endif
