// TensorRT-RTX's ONNX parser opens libtensorrt_rtx.so, which its wheel lacks, and aborts without
// it. This file becomes an empty library of that name, which depends on the real
// libtensorrt_rtx.so.1.
