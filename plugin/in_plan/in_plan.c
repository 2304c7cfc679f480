/* The library that a plan carries. TensorRT loads only one that has creators, and from memory, so
 * this one holds the rest: tvm-ffi, the plugin and the kernels. It uses the first two only if the
 * process has none. trtmc/_tensorrt/plugin_in_plan.py writes its data. Being C, it can be unloaded.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>

#include "plugin/core/memory_file.h"
#include "plugin/private_api.h"

/* Items, each its size in 8 bytes and then its bytes. A text ends with a NUL. */
__asm__(
    ".section .trtmc_data, \"a\"\n"
    ".hidden items\n"
    ".globl items\n"
    "items: .quad 0\n"
    ".previous");
extern const char items[] __attribute__((visibility("hidden")));

static void* plugin;

#define PLUGIN(function) ((__typeof__(function)*)dlsym(plugin, #function))

struct Item {
  const char* data;
  uint64_t size;
};

static struct Item take(const char** next) {
  struct Item item = {*next + sizeof item.size, 0};
  memcpy(&item.size, *next, sizeof item.size);
  *next = item.data + item.size;
  return item;
}

static void* complain(const char* library, const char* cause) {
  fprintf(stderr, "[trtmc] the plan cannot use %s: %s\n", library, cause);
  return NULL;
}

static void* open_once(const char* soname, struct Item bytes) {
  void* handle = dlopen(soname, RTLD_NOW | RTLD_NOLOAD);
  if (handle != NULL) return handle;
  char path[32];
  if (trtmc_memory_file(bytes.data, bytes.size, path) != 0) return complain(soname, strerror(errno));
  handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return handle != NULL ? handle : complain(soname, dlerror());
}

__attribute__((constructor)) static void load(void) {
  const char* next = items;
  take(&next); /* the mark by which trtmc knows such a plan */
  if (open_once("libtvm_ffi.so", take(&next)) == NULL) return;
  plugin = open_once("libtrtmc_byok_tvm_ffi.so", take(&next));
  if (plugin != NULL && PLUGIN(trtmc_add_carried_kernel) == NULL) {
    plugin = complain("the plugin that is loaded already", "it is too old; upgrade it");
  }
  if (plugin == NULL) return;
  for (struct Item id = take(&next); id.size > 0; id = take(&next)) {
    const struct Item name = take(&next), function = take(&next), digest = take(&next);
    const struct Item library = take(&next);
    PLUGIN(trtmc_add_carried_kernel)(id.data, name.data, function.data, digest.data, library.data, library.size);
  }
  /* A runtime has a registry of its own, and several plans may come to one. All can see this one. */
  PLUGIN(trtmc_register)();
}

static void* const* creators(int interface, const void* caller, int32_t* count) {
  static void* given[4];
  if (plugin != NULL && given[interface] == NULL) {
    void* own = PLUGIN(trtmc_claim_creator)(interface, caller);
    given[interface] = own != NULL ? own : PLUGIN(trtmc_new_spare_creator)(interface);
  }
  *count = plugin != NULL;
  return &given[interface];
}

TRTMC_API void* const* getPluginCreators(int32_t* count) {
  return creators(2, __builtin_return_address(0), count);
}

TRTMC_API void* const* getCreators(int32_t* count) {
  return creators(3, __builtin_return_address(0), count);
}

/* The plugin finds the logger itself, as it is registered. */
TRTMC_API void setLoggerFinder(void* finder) { (void)finder; }
