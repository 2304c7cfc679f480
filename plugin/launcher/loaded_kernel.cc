#include "plugin/launcher/loaded_kernel.h"

#include <tvm/ffi/extra/c_env_api.h>

#include <array>
#include <map>
#include <mutex>

#include "plugin/core/error.h"
#include "plugin/launcher/kernel_parameters.h"

namespace trtmc {
namespace {

using Extent = std::array<unsigned, 3>;
using ParameterKind = LaunchPlan::Parameter::Kind;

constexpr Extent kMaxGrid{0x7FFFFFFF, 65535, 65535}, kMaxBlock{1024, 1024, 64},
    kMaxCluster{16, 16, 16};

std::mutex loading;

std::string describe(const Extent& extent) {
  return concat("(", extent[0], ", ", extent[1], ", ", extent[2], ")");
}

Extent extent_of(const std::vector<ShapeExpr>& sizes, const LaunchArguments& arguments,
                 std::string_view what, const Extent& most) {
  Extent extent{1, 1, 1};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const int64_t size = arguments.size(sizes[axis], what);
    if (size > most[axis]) {
      fail(what, " is ", size, " along axis ", axis, ", where the limit is ", most[axis]);
    }
    extent[axis] = size;
  }
  return extent;
}

// Variants that share their code share its library, which stays loaded: a graph may hold it.
CUlibrary library_of(const char* code) {
  static auto& libraries = *new std::map<const char*, CUlibrary>;
  if (libraries.count(code) == 0) {
    CUlibrary library;
    CUlibraryOption preserved = CU_LIBRARY_BINARY_IS_PRESERVED;  // the driver need not copy it
    void* yes = reinterpret_cast<void*>(1);
    check_driver(cuLibraryLoadData(&library, code, nullptr, nullptr, 0, &preserved, &yes, 1),
                 "cannot load its device code");
    libraries[code] = library;
  }
  return libraries[code];
}

// The default stream is that of the current context, whichever GPU the tensors are on.
void check_is_current(int device) {
  CUdevice current = -1;
  if (cuCtxGetDevice(&current) != CUDA_SUCCESS || current != device) {
    fail("its tensors are on GPU ", device, "; make that one current, or give a stream of it");
  }
}

}  // namespace

void check_driver(CUresult status, std::string_view what) {
  if (status == CUDA_SUCCESS) return;
  const char* cause = nullptr;
  cuGetErrorString(status, &cause);
  fail(what, ": ", cause != nullptr ? cause : "the CUDA driver failed");
}

int capability_at(int device) {
  int capability;
  check_driver(known_capability(device, &capability), "cannot read the GPU's architecture");
  return capability;
}

void LoadedKernel::load(const LaunchPlan::Variant& variant) {
  CUkernel kernel;
  const std::string what = concat("cannot load the kernel ", variant.kernel);
  check_driver(cuLibraryGetKernel(&kernel, library_of(variant.code), variant.kernel.c_str()), what);
  CUfunction function;  // makes the driver say now if it has no code for this GPU
  if (const CUresult status = cuKernelGetFunction(&function, kernel);
      status != CUDA_ERROR_INVALID_CONTEXT) {
    check_driver(status, what);
  }
  parameter_bytes_.clear(), parameter_offsets_.clear();
  for (size_t offset, bytes; parameter_bytes_.size() <= kMaxLaunchArguments;) {
    const CUresult status = cuKernelGetParamInfo(kernel, parameter_bytes_.size(), &offset, &bytes);
    if (status == CUDA_ERROR_INVALID_VALUE) break;
    check_driver(status, what);
    if (offset + bytes > kMaxParameterBytes) {
      fail(variant.kernel, " has over ", kMaxParameterBytes, " bytes of parameters");
    }
    parameter_bytes_.push_back(bytes), parameter_offsets_.push_back(offset);
  }
  if (parameter_bytes_.size() != variant.parameters.size()) {
    fail(variant.kernel, " has ", parameter_bytes_.size(), " parameters, but the signature passes ",
         variant.parameters.size(), "; list them in its call(...)");
  }
  for (size_t i = 0; i < parameter_bytes_.size(); ++i) {
    const size_t bytes = parameter_bytes_[i];
    const ParameterKind kind = variant.parameters[i].kind;
    const size_t least = kind == ParameterKind::kPointer ? 8
                         : kind == ParameterKind::kFloat ? 4
                                                         : 1;
    const bool is_number = bytes >= least && bytes <= 8 && (bytes & (bytes - 1)) == 0;
    if (kind == ParameterKind::kFields ? bytes != variant.parameters[i].bytes : !is_number) {
      fail("parameter ", i, " of ", variant.kernel, " has ", bytes, " bytes, so it cannot be ",
           variant.parameters[i].name, "; mend the signature's call(...)");
    }
  }
  kernel_ = kernel;
}

int64_t LoadedKernel::prepare(const LaunchPlan::Variant& variant, int device) {
  if (const int32_t limit = shared_limits_[device]) return limit - 1;
  const std::lock_guard lock(loading);
  check_driver(cuInit(0), "cannot start the CUDA driver");
  if (kernel_ == nullptr) load(variant);
  int most = 0, fixed = 0;
  if (variant.shared_memory.op != ShapeExpr::Op::kConstant || variant.shared_memory.constant > 0) {
    // A kernel gets more than 48 KiB only if it has asked for it.
    constexpr char kWhat[] = "cannot reserve shared memory";
    check_driver(
        cuDeviceGetAttribute(&most, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device),
        kWhat);
    check_driver(cuKernelGetAttribute(&fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel_, device),
                 kWhat);
    check_driver(cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most - fixed,
                                      kernel_, device),
                 kWhat);
  }
  if (!variant.cluster.empty()) {
    check_driver(cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1,
                                      kernel_, device),
                 "cannot use clusters, which need architecture 90 or newer");
  }
  shared_limits_[device] = most - fixed + 1;
  return most - fixed;
}

void LoadedKernel::launch(const LaunchPlan::Variant& variant, const LaunchArguments& arguments,
                          int device) {
  const Extent grid = extent_of(variant.grid, arguments, "the grid", kMaxGrid);
  if (grid[0] == 0 || grid[1] == 0 || grid[2] == 0) return;
  const Extent block = extent_of(variant.block, arguments, "the block", kMaxBlock);
  if (block[0] == 0 || block[1] == 0 || block[2] == 0) return;
  const Extent cluster = extent_of(variant.cluster, arguments, "the cluster", kMaxCluster);
  const int64_t shared = arguments.size(variant.shared_memory, "the shared memory");
  if (const int64_t limit = prepare(variant, device); shared > limit) {
    fail("it asks for ", shared, " bytes of shared memory, but this GPU has ", limit, " for it");
  }

  alignas(16) char values[kMaxParameterBytes];
  void* parameters[kMaxLaunchArguments];
  for (size_t i = 0; i < parameter_bytes_.size(); ++i) {
    char* own = values + parameter_offsets_[i];
    write_parameter(variant.parameters[i], arguments, parameter_bytes_[i], own);
    parameters[i] = own;
  }
  const auto stream = static_cast<CUstream>(TVMFFIEnvGetStream(kDLCUDA, device));
  if (stream == nullptr) check_is_current(device);
  CUlaunchAttribute attributes[2] = {};
  unsigned count = 0;
  if (!variant.cluster.empty()) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {cluster[0], cluster[1], cluster[2]};
  }
  if (variant.dependent_launch && capability_at(device) >= 90) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  const CUlaunchConfig config{
      grid[0], grid[1],    grid[2], block[0], block[1], block[2], static_cast<unsigned>(shared),
      stream,  attributes, count};
  const CUresult status =
      cuLaunchKernelEx(&config, reinterpret_cast<CUfunction>(kernel_), parameters, nullptr);
  if (status != CUDA_SUCCESS) {
    check_driver(status, concat("cannot launch the grid ", describe(grid), " with the block ",
                                describe(block), " and the cluster ", describe(cluster)));
  }
}

}  // namespace trtmc
