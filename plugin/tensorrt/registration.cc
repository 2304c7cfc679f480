// The two ways into TensorRT's registry. Its loadLibrary asks the library for creators. A host that
// only opens the library, as Triton Inference Server does, leaves registering to the library.
#include <dlfcn.h>
#include <unwind.h>

#include <atomic>
#include <mutex>
#include <set>

#include "plugin/copies.h"
#include "plugin/core/error.h"
#include "plugin/private_api.h"
#include "plugin/tensorrt/late_loading.h"
#include "plugin/tensorrt/libraries.h"
#include "plugin/tensorrt/logger.h"
#include "plugin/tensorrt/translation.h"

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

void* new_creator(int interface, const std::string& own_namespace) {
  if (interface == 2) return new_creator_v2(own_namespace);
  return new_creator_v3(own_namespace);
}

void* own_creator(int interface) {
  static void* const creators[] = {new_creator(2, ""), new_creator(3, "")};
  return creators[interface - 2];
}

// Each TensorRT's handle goes into one of these. Never destroyed: it may outlive static
// destructors.
struct Takers {
  std::recursive_mutex mutex;
  std::set<void*> registered;  // the plugin is in its global registry
  std::set<void*> asked;       // its loadLibrary took the plugin, into any of its registries

  bool has(void* handle) const { return registered.count(handle) || asked.count(handle); }
};

Takers& takers() {
  static auto& all = *new Takers;
  return all;
}

void register_with(const TensorRTLibrary& library) {
  void* registry = library.abi == Abi::kUnknown ? nullptr : library.object("getPluginRegistry");
  const std::lock_guard lock(takers().mutex);
  if (registry == nullptr || takers().has(library.handle)) return;
  const int slot = library.abi == Abi::k8    ? abi::kRegisterCreator8
                   : library.abi == Abi::k10 ? abi::kRegisterCreator10
                                             : abi::kRegisterCreator11;
  using Register = bool (*)(void* self, void* creator, const char* plugin_namespace);
  const Register add = (*static_cast<Register**>(registry))[slot];
  if (!add(registry, own_creator(library.abi == Abi::k8 ? 2 : 3), "")) return;
  takers().registered.insert(library.handle);
  log_through(library);
}

// Returns whether the process has a TensorRT.
bool register_with_all() noexcept {
  std::vector<TensorRTLibrary> libraries;
  guard(kPluginName, [&] { libraries = loaded_tensorrts(); });
  for (const TensorRTLibrary& library : libraries) {
    guard(kPluginName, [&] { register_with(library); });
  }
  if (dlopen("libtensorrt_rtx.so.1", RTLD_LAZY | RTLD_NOLOAD) &&
      !dlopen("libtensorrt_rtx.so", RTLD_LAZY | RTLD_NOLOAD)) {
    dlopen((own_folder() + "/libtrtmc_rtx_alias.so").c_str(), RTLD_LAZY);  // rtx_alias.cc says why
  }
  return !libraries.empty();
}

[[gnu::constructor]] void register_unasked() {
  if (is_called_by_tensorrt()) return;  // it goes on to ask, perhaps for a registry of its own
  if (first_copys("trtmc_register")) return trtmc_register();
  if (!register_with_all()) await_tensorrt(register_with_all);
}

bool is_registered_with(const TensorRTLibrary& library) {
  const std::lock_guard lock(takers().mutex);
  return takers().registered.count(library.handle);
}

// The first copy gives its creator to each registry that asks, unless the global one has it.
template <int kInterface>
void* const* creators_for(const void* caller) {
  const auto library = tensorrt_at(caller);
  const bool is_first = first_copys("trtmc_register") == nullptr;
  void* const claimed = trtmc_claim_creator(kInterface, caller);
  if (claimed || (is_first && library && !is_registered_with(*library))) {
    static void* const own = claimed ? claimed : own_creator(kInterface);
    return &own;
  }
  static void* const spare = trtmc_new_spare_creator(kInterface);
  return &spare;
}

}  // namespace
}  // namespace trtmc

using namespace trtmc;

void trtmc_register() {
  TRTMC_LEAVE_TO_FIRST_COPY(trtmc_register);
  register_with_all();
}

void* trtmc_claim_creator(int interface, const void* caller) {
  TRTMC_LEAVE_TO_FIRST_COPY(trtmc_claim_creator, interface, caller);
  if (const auto library = tensorrt_at(caller)) {
    const std::lock_guard lock(takers().mutex);
    if (takers().has(library->handle)) return nullptr;
    takers().asked.insert(library->handle);
  }
  return own_creator(interface);
}

void* trtmc_new_spare_creator(int interface) {
  TRTMC_LEAVE_TO_FIRST_COPY(trtmc_new_spare_creator, interface);
  static std::atomic<int> count{0};
  const int number = ++count;
  return new_creator(interface, number == 1 ? "trtmc.spare" : concat("trtmc.spare.", number));
}

extern "C" TRTMC_API void* const* getPluginCreators(int32_t& count) {
  count = 1;
  return creators_for<2>(__builtin_return_address(0));
}

extern "C" TRTMC_API void* const* getCreators(int32_t& count) {
  count = 1;
  return creators_for<3>(__builtin_return_address(0));
}
