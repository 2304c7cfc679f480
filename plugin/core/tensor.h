// Tensors as a host describes them: dense, row-major, on the current device.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace trtmc {

constexpr int kMaxRank = 8;
constexpr int kMaxTensors = 64;  // a layer's inputs, and again its outputs
constexpr int64_t kWorkspaceAlignment = 256;

struct Shape {
  int rank;
  int64_t dims[kMaxRank];
};

struct Tensor {
  Shape shape;
  DLDataType dtype;
  void* data;
};

inline bool same_type(DLDataType a, DLDataType b) { return std::memcmp(&a, &b, sizeof a) == 0; }

DLDataType parse_type(std::string_view name);
std::string type_name(DLDataType dtype);

// Throws if the size does not fit in 63 bits.
int64_t byte_size(const int64_t* dims, int rank, DLDataType dtype);

inline int64_t byte_size(const Tensor& tensor) {
  return byte_size(tensor.shape.dims, tensor.shape.rank, tensor.dtype);
}

}  // namespace trtmc
