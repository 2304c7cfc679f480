#include "plugin/core/kernel_registry.h"

#include <map>
#include <mutex>

#include "plugin/core/error.h"

namespace trtmc {
namespace {

constexpr size_t kMaxNameLength = 256;
constexpr char kNameCharacters[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.@-";

struct Binding {
  KernelSlot slot{nullptr};
  KernelFunction function;
};

std::mutex mutex;

Binding& binding_of(const std::string& name) {
  if (name.empty() || name.size() > kMaxNameLength ||
      name.find_first_not_of(kNameCharacters) != std::string::npos) {
    fail("'", name.substr(0, kMaxNameLength), "' is no kernel name; use 1 to ", kMaxNameLength,
         " letters, digits and any of _ . @ -");
  }
  // Never destroyed: engines may outlive static destructors.
  static auto& bindings = *new std::map<std::string, Binding>;
  const std::lock_guard lock(mutex);
  return bindings[name];
}

}  // namespace

const KernelSlot& kernel_slot(const std::string& kernel_name) {
  return binding_of(kernel_name).slot;
}

void bind_function(const KernelFunction& loaded, const std::string& kernel_name) {
  Binding& binding = binding_of(kernel_name);
  const std::lock_guard lock(mutex);
  if (binding.slot == nullptr) {
    binding.function = loaded;
    binding.slot = loaded.entry;
  } else if (binding.slot != loaded.entry) {
    fail("the kernel name '", kernel_name, "' is bound to '", binding.function.name, "' of ",
         binding.function.library, ", and cannot also be '", loaded.name, "' of ", loaded.library,
         "; use another name");
  }
}

}  // namespace trtmc
