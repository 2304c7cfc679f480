// A host of TensorRT 8.6 that knows nothing of trtmc: it only opens the plugin library.
//
//   plain_host LIBNVINFER PLUGIN INPUT ROWS COLUMNS PLAN...
//
// It loads all the plans, runs each on the float32 input `x`, and writes its `y` to PLAN.out. Then
// it prints the files that the process has mapped.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "plugin/tensorrt/abi.h"

namespace {

namespace abi = trtmc::abi;
using Dims = abi::Dims<int32_t>;

// Each of TensorRT's objects forwards to another, whose vtable has these functions in these places.
struct Object {
  void* vtable;
  void*** implementation;
};
enum Slot {
  kDeserializeCudaEngine = 2,
  kCreateExecutionContext = 11,
  kSetInputShape = 29,
  kGetTensorShape = 30,
  kSetTensorAddress = 32,
  kEnqueueV3 = 44,
};

template <class Result, class... Arguments>
Result call(Object* object, Slot slot, Arguments... arguments) {
  const auto function =
      reinterpret_cast<Result (*)(void*, Arguments...)>((*object->implementation)[slot]);
  return function(object->implementation, arguments...);
}

template <class Value>
Value require(Value value, const char* what) {
  if (value) return value;
  std::cerr << what << " failed\n";
  std::exit(1);
}

struct Logger : abi::Logger<abi::Unversioned> {
  void log(abi::LogSeverity severity, const char* message) noexcept override {
    if (severity <= abi::LogSeverity::kERROR) std::cerr << "[logger] " << message << "\n";
  }
  virtual ~Logger() = default;
};

std::string contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void* on_gpu(const std::string& bytes) {
  void* memory;
  require(cudaMalloc(&memory, bytes.size()) == cudaSuccess, "cudaMalloc");
  cudaMemcpy(memory, bytes.data(), bytes.size(), cudaMemcpyHostToDevice);
  return memory;
}

std::string run(Object* engine, const std::string& input, Dims shape) {
  Object* context = require(call<Object*>(engine, kCreateExecutionContext), "making a context");
  require(call<bool>(context, kSetInputShape, "x", &shape), "setInputShape");
  const Dims dims = call<Dims>(context, kGetTensorShape, "y");
  size_t bytes = sizeof(float);
  for (int i = 0; i < dims.nbDims; ++i) bytes *= dims.d[i];
  std::string output(bytes, '\xff');
  void* y = on_gpu(output);
  require(call<bool>(context, kSetTensorAddress, "x", on_gpu(input)), "setTensorAddress");
  require(call<bool>(context, kSetTensorAddress, "y", y), "setTensorAddress");
  cudaStream_t stream;
  require(cudaStreamCreate(&stream) == cudaSuccess, "cudaStreamCreate");
  require(call<bool>(context, kEnqueueV3, stream), "enqueueV3");
  require(cudaMemcpy(output.data(), y, bytes, cudaMemcpyDeviceToHost) == cudaSuccess, "the run");
  return output;
}

}  // namespace

int main(int argc, char** argv) {
  require(argc >= 7, "reading the arguments");
  void* tensorrt = require(dlopen(argv[1], RTLD_NOW | RTLD_LOCAL), "opening TensorRT");
  require(dlopen(argv[2], RTLD_NOW | RTLD_LOCAL), "opening the plugin");
  const auto version = reinterpret_cast<int32_t (*)()>(dlsym(tensorrt, "getInferLibVersion"));
  const auto create =
      reinterpret_cast<Object* (*)(void*, int32_t)>(dlsym(tensorrt, "createInferRuntime_INTERNAL"));
  Object* runtime = require(create(new Logger, version()), "making a runtime");

  std::vector<Object*> engines;
  for (int i = 6; i < argc; ++i) {
    const std::string plan = contents(argv[i]);
    engines.push_back(
        require(call<Object*>(runtime, kDeserializeCudaEngine, plan.data(), plan.size(), nullptr),
                "loading"));
  }
  const Dims shape{2, {std::stoi(argv[4]), std::stoi(argv[5])}};
  for (int i = 6; i < argc; ++i) {
    std::ofstream(argv[i] + std::string(".out")) << run(engines[i - 6], contents(argv[3]), shape);
  }
  std::cout << contents("/proc/self/maps");
}
