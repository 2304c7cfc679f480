#include "plugin/core/kernel_library.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/stat.h>
#include <tvm/ffi/function.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "plugin/core/error.h"
#include "plugin/core/memory_file.h"

namespace trtmc {
namespace {

#ifdef __aarch64__
constexpr int kMachine = EM_AARCH64;
constexpr char kMachineName[] = "aarch64";
#else
constexpr int kMachine = EM_X86_64;
constexpr char kMachineName[] = "x86-64";
#endif

using FileVersion = std::tuple<dev_t, ino_t, off_t>;

struct Library {
  FileVersion version;
  void* handle;
  tvm::ffi::Any module;
};

// dlopen maps a file that is cut short without complaint, and the process dies on touching it.
void check_complete(const std::string& path, uint64_t size) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) fail("cannot read ", path, ": ", std::strerror(errno));
  Elf64_Ehdr header;
  if (std::fread(&header, sizeof header, 1, file.get()) != 1 ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type != ET_DYN) {
    fail(path, " is not a shared library; name the .so file that holds the kernel");
  }
  if (header.e_machine != kMachine)
    fail(path, " is not for ", kMachineName, "; build it for this machine");
  bool complete = std::fseek(file.get(), header.e_phoff, SEEK_SET) == 0;
  for (int i = 0; complete && i < header.e_phnum; ++i) {
    Elf64_Phdr segment;
    complete = std::fread(&segment, sizeof segment, 1, file.get()) == 1 &&
               segment.p_offset <= size && segment.p_filesz <= size - segment.p_offset;
  }
  if (!complete) fail(path, " is cut short; copy or build it again");
}

// A kernel's stream lives in the plugin's libtvm_ffi.so, so the kernel must use that one. Python's
// tvm_ffi opens its own, for all to see, which aborts if an earlier one is visible too.
void* open_with_own_tvm_ffi(const std::string& path) {
  void* const own = reinterpret_cast<void*>(&TVMFFIGetVersion);
  void* const visible = dlsym(dlopen(nullptr, RTLD_NOW), "TVMFFIGetVersion");
  const bool is_hidden_by_other = visible != nullptr && visible != own;
  // Bound now, a missing symbol is an error here instead of the end of the process at a launch.
  const int flags = RTLD_NOW | RTLD_LOCAL | (is_hidden_by_other ? RTLD_DEEPBIND : 0);
  void* handle = dlopen(path.c_str(), flags);
  std::string cause = handle ? "" : dlerror();
  // Some libraries leave tvm-ffi's symbols to be found in the process.
  if (Dl_info info; cause.find("TVMFFI") != cause.npos && dladdr(own, &info) != 0) {
    dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
    handle = dlopen(path.c_str(), flags);
    cause = handle ? "" : dlerror();
  }
  if (handle == nullptr) fail("cannot load ", path, ": ", cause);
  if (is_hidden_by_other && dlsym(handle, "TVMFFIGetVersion") != own) {
    fail("the process has two copies of libtvm_ffi.so, and ", path,
         " would use the wrong one; import tvm_ffi before the plugin is opened");
  }
  return handle;
}

std::string resolved(const std::string& library) {
  if (library.rfind(TRTMC_MEMORY_FILES, 0) == 0) return library;
  char path[PATH_MAX];
  if (realpath(library.c_str(), path) == nullptr) {
    fail("cannot open the kernel library '", library, "': ", std::strerror(errno));
  }
  return path;
}

void* open_library(const std::string& path) {
  static auto& mutex = *new std::recursive_mutex;
  static auto& libraries = *new std::map<std::string, Library>;
  const std::lock_guard lock(mutex);

  struct stat status;
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) fail(path, " is not a file");
  const FileVersion version{status.st_dev, status.st_ino, status.st_size};
  if (const auto found = libraries.find(path); found != libraries.end()) {
    // dlopen would hand back the old code.
    if (found->second.version != version) {
      fail(path, " was replaced after this process loaded it; restart, or use another path");
    }
    return found->second.handle;
  }

  check_complete(path, status.st_size);
  void* handle = open_with_own_tvm_ffi(path);
  try {
    // tvm-ffi's loader fills in the context that compiler-made libraries expect.
    const auto load = tvm::ffi::Function::GetGlobalRequired("ffi.Module.load_from_file.so");
    libraries.emplace(path, Library{version, handle, load(path, "so")});
  } catch (const tvm::ffi::Error& error) {
    fail("cannot load ", path, ": ", error.message());
  }
  return handle;
}

}  // namespace

KernelFunction load_function(const std::string& library, const std::string& function) {
  const std::string path = resolved(library);
  const std::string symbol = "__tvm_ffi_" + function;
  void* handle = open_library(path);
  void* entry = dlsym(handle, symbol.c_str());
  // tvm-ffi keeps data under the same prefix: a module's context, an embedded cubin.
  if (entry == nullptr || function.rfind("_library_", 0) == 0 ||
      function.rfind("_cubin_", 0) == 0) {
    fail(path, " has no TVM-FFI function '", function, "' (the symbol ", symbol,
         "); check the name, or export it with TVM_FFI_DLL_EXPORT_TYPED_FUNC");
  }
  return {path, function, reinterpret_cast<TVMFFISafeCallType>(entry), handle};
}

TVMFFISafeCallType KernelFunction::variant(const std::string& suffix) const {
  if (suffix.empty()) return entry;
  void* found = handle ? dlsym(handle, ("__tvm_ffi_" + name + suffix).c_str()) : nullptr;
  if (found == nullptr) {
    fail(library, " has no function '", name, suffix,
         "', which the engine's table of configs "
         "calls; name the library that it was tuned with, or build the engine again");
  }
  return reinterpret_cast<TVMFFISafeCallType>(found);
}

}  // namespace trtmc
