// The two ways into TensorRT's registry. Its loadLibrary asks the library for creators. A host that
// only opens the library, as Triton Inference Server does, leaves registering to the library.
#include <unwind.h>

#include <algorithm>

#include "plugin/core/error.h"
#include "plugin/tensorrt/libraries.h"
#include "plugin/tensorrt/logger.h"
#include "plugin/tensorrt/translation.h"
#include "trtmc/byok.h"

namespace trtmc {
namespace {

using Abi = TensorRTLibrary::Abi;

bool is_called_by_tensorrt() {
  bool found = false;
  const auto look = [](_Unwind_Context* frame, void* result) {
    if (!tensorrt_at(reinterpret_cast<void*>(_Unwind_GetIP(frame)))) return _URC_NO_REASON;
    *static_cast<bool*>(result) = true;
    return _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(look, &found);
  return found;
}

template <class Creator>
bool add(void* registry, int slot, Creator* creator) {
  using Register = bool (*)(void* self, Creator& creator, const char* plugin_namespace);
  return (*static_cast<Register**>(registry))[slot](registry, * creator, "");
}

bool register_with(const TensorRTLibrary& library) {
  if (library.abi == Abi::kUnknown) return false;
  void* registry = library.object("getPluginRegistry");
  if (registry == nullptr) return false;
  if (library.abi == Abi::k8) return add(registry, abi::kRegisterCreator8, *creators_v2());
  const int slot = library.abi == Abi::k10 ? abi::kRegisterCreator10 : abi::kRegisterCreator11;
  return add(registry, slot, *creators_v3());
}

// Returns the handles of the TensorRTs that took the plugin.
std::vector<void*> register_unasked() noexcept {
  std::vector<void*> handles;
  guard(kPluginName, [&] {
    if (is_called_by_tensorrt()) return;  // it goes on to ask, perhaps for a registry of its own
    for (const TensorRTLibrary& library : loaded_tensorrts()) {
      if (!register_with(library)) continue;
      log_through(library);
      handles.push_back(library.handle);
    }
  });
  return handles;
}

// Never destroyed: TensorRT may outlive static destructors.
const auto& registered = *new std::vector<void*>(register_unasked());

// loadLibrary fails on a creator that the registry has, and on none, so it then gets the spare.
bool has_plugin(const void* caller) {
  const auto library = tensorrt_at(caller);
  return library && std::count(registered.begin(), registered.end(), library->handle) > 0;
}

}  // namespace
}  // namespace trtmc

extern "C" TRTMC_API trtmc::abi::v2::Creator* const* getPluginCreators(int32_t& count) {
  count = 1;
  return trtmc::creators_v2() + trtmc::has_plugin(__builtin_return_address(0));
}

extern "C" TRTMC_API trtmc::abi::v3::Creator* const* getCreators(int32_t& count) {
  count = 1;
  return trtmc::creators_v3() + trtmc::has_plugin(__builtin_return_address(0));
}
