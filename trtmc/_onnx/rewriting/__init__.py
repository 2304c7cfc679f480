"""Puts kernels into an ONNX model as TvmFfiKernel nodes, which any of TensorRT's builders takes."""
