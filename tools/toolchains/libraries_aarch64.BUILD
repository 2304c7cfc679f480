[
    alias(
        name = name,
        actual = path,
        visibility = ["//visibility:public"],
    )
    for name, path in {
        "cuda_12_runtime": "root/nvidia/cuda_runtime/lib/libcudart_static.a",
        "cuda_13_runtime": "root/nvidia/cu13/lib/libcudart_static.a",
        "tvm_ffi": "root/tvm_ffi/lib/libtvm_ffi.so",
    }.items()
]
