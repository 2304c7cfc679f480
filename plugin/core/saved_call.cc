#include "plugin/core/saved_call.h"

#include <tvm/ffi/container/array.h>
#include <tvm/ffi/extra/json.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "plugin/core/error.h"

namespace trtmc {
namespace {

namespace fs = std::filesystem;
namespace json = tvm::ffi::json;

constexpr int kVersion = 1;

void write_file(const fs::path& path, std::string_view bytes) {
  FILE* file = std::fopen(path.c_str(), "wb");
  const bool is_whole = file && std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  if (file == nullptr || std::fclose(file) != 0 || !is_whole) {
    fail("cannot write ", path.string(), ": ", std::strerror(errno));
  }
}

json::Value describe_argument(const DebuggedCall& call, size_t index) {
  if (!call.config.arguments[index].is_tensor()) {
    const TVMFFIAny& scalar = call.frame.arguments()[index];
    if (scalar.type_index == kTVMFFIOpaquePtr) return nullptr;
    return tvm::ffi::AnyView::CopyFromTVMFFIAny(scalar);
  }
  const DLTensor& tensor = call.frame.tensor(index);
  json::Array shape;
  for (int axis = 0; axis < tensor.ndim; ++axis) shape.push_back(tensor.shape[axis]);
  return json::Object{{"dtype", type_name(tensor.dtype)}, {"shape", shape}};
}

}  // namespace

std::string save_call(const std::string& parent, const DebuggedCall& call,
                      const std::vector<std::string>& inputs) {
  static std::atomic<int> count{0};
  fs::create_directories(parent);
  fs::path folder;
  do {
    folder =
        fs::path(parent) / concat(call.kernel_name.substr(0, 128), "-", getpid(), "-", count++);
  } while (!fs::create_directory(folder));
  json::Array arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    arguments.push_back(describe_argument(call, i));
    if (!inputs[i].empty()) write_file(folder / concat(i, ".bin"), inputs[i]);
  }
  // This file comes last, and whole, so a folder that has it is complete.
  const json::Object record{{"version", kVersion},
                            {"kernel", call.kernel_name},
                            {"layer", call.layer_name},
                            {"variant", call.config.variant},
                            {"arguments", arguments}};
  const tvm::ffi::String text = json::Stringify(record);
  write_file(folder / "call.partial", {text.data(), text.size()});
  fs::rename(folder / "call.partial", folder / "call.json");
  return folder.string();
}

}  // namespace trtmc
