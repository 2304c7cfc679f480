#include "plugin/core/brought_kernels.h"

#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "plugin/core/error.h"
#include "plugin/core/memory_file.h"

namespace trtmc {
namespace {

struct Brought {
  std::mutex mutex;
  std::vector<std::string> folders;
  std::map<std::string, std::string> files;  // each library's, by its digest
  std::map<std::pair<std::string, std::string>, ListedKernel> carried;  // by engine and name
};

// Never destroyed: engines may outlive static destructors.
Brought& brought() {
  static auto& all = *new Brought;
  return all;
}

}  // namespace

void add_folder(const std::string& folder) {
  const std::lock_guard lock(brought().mutex);
  brought().folders.push_back(folder);
}

void add_carried_kernel(const std::string& engine_id, ListedKernel kernel,
                        std::string_view library) {
  const std::lock_guard lock(brought().mutex);
  std::string& file = brought().files[kernel.library];
  if (char path[32]; file.empty()) {
    if (trtmc_memory_file(library.data(), library.size(), path) != 0) {
      fail("cannot unpack the library that its plan carries: ", std::strerror(errno));
    }
    file = path;
  }
  kernel.library = file;
  brought().carried[{engine_id, kernel.name}] = kernel;
}

std::optional<KernelFunction> brought_function(const std::string& kernel_name,
                                               const std::string& engine_id) {
  // Nothing is loaded under the lock: a copy that is being opened holds the loader's, and wants it.
  std::unique_lock lock(brought().mutex);
  const auto found = brought().carried.find({engine_id, kernel_name});
  if (found != brought().carried.end()) {
    const ListedKernel kernel = found->second;
    lock.unlock();
    return load_function(kernel.library, kernel.function);
  }
  const std::vector<std::string> folders = brought().folders;
  lock.unlock();
  return function_from_manifests(folders, "the plugin's folder", kernel_name, engine_id);
}

}  // namespace trtmc
