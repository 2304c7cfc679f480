#include "plugin/core/error.h"
#include "plugin/core/kernel_registry.h"
#include "trtmc/byok.h"

int trtmc_load_byok_kernel(const char* library, const char* function, const char* kernel_name) {
  try {
    if (!library || !function || !kernel_name) trtmc::fail("trtmc_load_byok_kernel got a null");
    trtmc::check_kernel_name(
        kernel_name);  // refuses a bad name before any of the library's code runs
    trtmc::bind_function(trtmc::load_function(library, function), kernel_name);
    return 0;
  } catch (const std::exception& error) {
    trtmc::keep_error(error.what());
  } catch (...) {
    trtmc::keep_error("the kernel library threw an exception as it loaded");
  }
  return -1;
}

int trtmc_is_kernel_loaded(const char* kernel_name) {
  try {
    return kernel_name != nullptr && *trtmc::kernel_slot(kernel_name) != nullptr;
  } catch (const std::exception&) {
    return 0;  // no kernel can have that name
  }
}

const char* trtmc_take_error() { return trtmc::take_error(); }
