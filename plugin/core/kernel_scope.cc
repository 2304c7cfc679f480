#include "plugin/core/kernel_scope.h"

#include <map>
#include <vector>

#include "plugin/core/brought_kernels.h"
#include "plugin/core/error.h"
#include "plugin/core/kernel_registry.h"

namespace trtmc {
namespace {

thread_local std::vector<std::map<std::string, KernelFunction>> scopes;

}  // namespace

void open_scope() { scopes.emplace_back(); }

void close_scope() noexcept {
  if (!scopes.empty()) scopes.pop_back();
}

void bind_in_scope(const KernelFunction& function, const std::string& kernel_name) {
  if (scopes.empty()) fail("this thread has no scope of kernels; open one first");
  const KernelFunction& bound = scopes.back().emplace(kernel_name, function).first->second;
  check_same_function(bound, function, kernel_name);
}

std::optional<KernelFunction> own_function(const std::string& kernel_name,
                                           const std::string& engine_id) {
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    if (const auto found = scope->find(kernel_name); found != scope->end()) return found->second;
  }
  if (*kernel_slot(kernel_name) != nullptr) return std::nullopt;
  const auto named = function_from_environment(kernel_name, engine_id);
  return named ? named : brought_function(kernel_name, engine_id);
}

std::optional<KernelFunction> function_to_build_with(const std::string& kernel_name,
                                                     const std::string& engine_id) {
  if (engine_id.empty() || *kernel_slot(kernel_name) != nullptr) return std::nullopt;
  return brought_function(kernel_name, engine_id);
}

}  // namespace trtmc
