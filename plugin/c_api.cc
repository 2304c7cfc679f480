#include <filesystem>

#include "plugin/copies.h"
#include "plugin/core/brought_kernels.h"
#include "plugin/core/error.h"
#include "plugin/core/kernel_registry.h"
#include "plugin/core/kernel_scope.h"
#include "plugin/private_api.h"

namespace trtmc {
namespace {

template <class Body>
int status(Body body) {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    keep_error(error.what());
  } catch (...) {
    keep_error("the kernel library threw an exception as it loaded");
  }
  return -1;
}

// It refuses a bad name before any of the library's code runs.
KernelFunction loaded(const char* library, const char* function, const char* kernel_name) {
  if (!library || !function || !kernel_name) fail("trtmc got a null for a kernel to load");
  check_kernel_name(kernel_name);
  return load_function(library, function);
}

}  // namespace
}  // namespace trtmc

using namespace trtmc;

int trtmc_load_byok_kernel(const char* library, const char* function, const char* kernel_name) {
  TRTMC_LEAVE_TO_FIRST_COPY(trtmc_load_byok_kernel, library, function, kernel_name);
  return status([&] {
    const KernelFunction found = loaded(library, function, kernel_name);
    bind_function(found, kernel_name);
  });
}

int trtmc_is_kernel_loaded(const char* kernel_name) {
  TRTMC_LEAVE_TO_FIRST_COPY(trtmc_is_kernel_loaded, kernel_name);
  try {
    return kernel_name != nullptr && *kernel_slot(kernel_name) != nullptr;
  } catch (const std::exception&) {
    return 0;  // no kernel can have that name
  }
}

int trtmc_open_kernel_scope() {
  TRTMC_LEAVE_TO_FIRST_COPY(trtmc_open_kernel_scope);
  return status(open_scope);
}

void trtmc_close_kernel_scope() {
  TRTMC_LEAVE_TO_FIRST_COPY(trtmc_close_kernel_scope);
  close_scope();
}

int trtmc_load_scoped_kernel(const char* library, const char* function, const char* kernel_name) {
  TRTMC_LEAVE_TO_FIRST_COPY(trtmc_load_scoped_kernel, library, function, kernel_name);
  return status([&] {
    const KernelFunction found = loaded(library, function, kernel_name);
    bind_in_scope(found, kernel_name);
  });
}

int trtmc_load_scoped_manifest(const char* path) {
  TRTMC_LEAVE_TO_FIRST_COPY(trtmc_load_scoped_manifest, path);
  return status([&] {
    if (path == nullptr) fail("trtmc got a null for a manifest to load");
    for (const ListedKernel& each : KernelManifest::read(path).kernels) {
      bind_in_scope(load_function(each.library, each.function), each.name);
    }
  });
}

const char* trtmc_take_error() {
  TRTMC_LEAVE_TO_FIRST_COPY(trtmc_take_error);
  return take_error();
}

void trtmc_add_folder(const char* folder) {
  TRTMC_LEAVE_TO_FIRST_COPY(trtmc_add_folder, folder);
  guard("any", [&] { add_folder(folder); });
}

void trtmc_add_carried_kernel(const char* engine_id, const char* kernel_name, const char* function,
                              const char* digest, const void* library, size_t size) {
  const std::string_view bytes(static_cast<const char*>(library), size);
  guard(kernel_name,
        [&] { add_carried_kernel(engine_id, {kernel_name, digest, function}, bytes); });
}

// In an exported folder, the plugin lies in lib, beside the manifest of the folder's kernels.
[[gnu::constructor]] static void add_own_folder() {
  namespace fs = std::filesystem;
  const fs::path lib = fs::path(own_folder()).lexically_normal() / "";
  const fs::path folder = fs::path(own_folder()) / "..";
  std::error_code ignored;
  if (lib.parent_path().filename() == "lib" && fs::exists(folder / "kernels.json", ignored)) {
    trtmc_add_folder(fs::canonical(folder, ignored).c_str());
  }
}
