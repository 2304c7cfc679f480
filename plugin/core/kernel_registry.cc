#include "plugin/core/kernel_registry.h"

#include <map>
#include <mutex>
#include <optional>

#include "plugin/core/error.h"

namespace trtmc {
namespace {

constexpr size_t kMaxNameLength = 256;
constexpr char kNameCharacters[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.@-";

struct Binding {
  std::optional<KernelFunction> function;
  std::map<std::string, std::weak_ptr<KernelSlot>> slots;  // by variant
};

std::mutex mutex;

Binding& binding_of(const std::string& name) {
  check_kernel_name(name);
  // Never destroyed: engines may outlive static destructors.
  static auto& bindings = *new std::map<std::string, Binding>;
  return bindings[name];
}

}  // namespace

void check_kernel_name(const std::string& name) {
  if (name.empty() || name.size() > kMaxNameLength ||
      name.find_first_not_of(kNameCharacters) != std::string::npos) {
    fail("'", name.substr(0, kMaxNameLength), "' is no kernel name; use 1 to ", kMaxNameLength,
         " letters, digits and any of _ . @ -");
  }
}

void check_same_function(const KernelFunction& bound, const KernelFunction& loaded,
                         const std::string& kernel_name) {
  if (bound.entry == loaded.entry) return;
  fail("the kernel name '", kernel_name, "' is bound to '", bound.name, "' of ", bound.library,
       ", and cannot also be '", loaded.name, "' of ", loaded.library,
       "; use another name, or give each engine a scope of kernels");
}

std::shared_ptr<const KernelSlot> kernel_slot(const std::string& kernel_name,
                                              const std::string& variant) {
  const std::lock_guard lock(mutex);
  Binding& binding = binding_of(kernel_name);
  std::shared_ptr<KernelSlot> slot = binding.slots[variant].lock();
  if (slot == nullptr) {
    slot = std::make_shared<KernelSlot>(binding.function ? binding.function->variant(variant)
                                                         : nullptr);
    binding.slots[variant] = slot;
  }
  return slot;
}

void bind_function(const KernelFunction& loaded, const std::string& kernel_name) {
  const std::lock_guard lock(mutex);
  Binding& binding = binding_of(kernel_name);
  if (binding.function) check_same_function(*binding.function, loaded, kernel_name);
  std::map<std::shared_ptr<KernelSlot>, TVMFFISafeCallType> found;
  for (const auto& [variant, held] : binding.slots) {
    if (const auto slot = held.lock()) found[slot] = loaded.variant(variant);
  }
  for (const auto& [slot, entry] : found) *slot = entry;
  binding.function = loaded;
}

}  // namespace trtmc
