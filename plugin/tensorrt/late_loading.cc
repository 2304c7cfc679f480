#include "plugin/tensorrt/late_loading.h"

#include <dlfcn.h>
#include <link.h>

#include <atomic>

namespace trtmc {
namespace {

constexpr const char* kSonames[] = {"libnvinfer.so.11",      "libnvinfer.so.10",
                                    "libnvinfer.so.8",       "libtensorrt_rtx.so.1",
                                    "libnvinfer_lean.so.11", "libnvinfer_lean.so.10"};

std::atomic<bool (*)() noexcept> pending{nullptr};

unsigned long long libraries_loaded_so_far() {
  unsigned long long count = 0;
  const auto read = [](dl_phdr_info* info, size_t, void* result) {
    *static_cast<unsigned long long*>(result) = info->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read, &count);
  return count;
}

// Python calls it for each import, each file that is opened, and much else.
int on_audit_event(const char*, void*, void*) {
  static std::atomic<unsigned long long> seen{0};
  if (const auto attempt = pending.load()) {
    const unsigned long long count = libraries_loaded_so_far();
    if (seen.exchange(count) != count && attempt()) pending = nullptr;
  }
  return 0;
}

template <class Function>
Function* in_python(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// The loader tells nobody of a new library, and only Python knows which wheel holds its TensorRT.
bool watch_python(bool (*attempt)() noexcept) {
  const auto is_running = in_python<int()>("Py_IsInitialized");
  const auto has_lock = in_python<int()>("PyGILState_Check");
  const auto add_hook = in_python<int(decltype(on_audit_event)*, void*)>("PySys_AddAuditHook");
  if (!is_running || !has_lock || !add_hook || !is_running() || !has_lock()) return false;
  pending = attempt;
  add_hook(on_audit_event, nullptr);
  return true;
}

}  // namespace

void await_tensorrt(bool (*attempt)() noexcept) {
  if (watch_python(attempt)) return;
  for (const char* soname : kSonames) dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
  attempt();
}

}  // namespace trtmc
