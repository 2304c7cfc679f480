// Sends the plugin's messages to the logger of the TensorRT that loaded it.
#include <dlfcn.h>

#include <atomic>

#include "plugin/core/error.h"
#include "plugin/tensorrt/abi.h"
#include "trtmc/byok.h"

namespace trtmc {
namespace {

template <class Base>
std::atomic<abi::LoggerFinder<Base>*> finder{nullptr};

template <class Base>
bool log(Severity severity, const char* message) {
  abi::Logger<Base>* logger = finder<Base>.load()->findLogger();
  if (logger == nullptr) return false;
  logger->log(severity == Severity::kError ? abi::LogSeverity::kERROR : abi::LogSeverity::kWARNING,
              message);
  return true;
}

template <class Base>
void log_through(void* found) {
  finder<Base> = static_cast<abi::LoggerFinder<Base>*>(found);
  set_log_sink(log<Base>);
}

// The version of the library that holds an object's class; 0 if that is no TensorRT.
int32_t tensorrt_version_of(void* object) {
  Dl_info info;
  if (dladdr(*static_cast<void**>(object), &info) == 0) return 0;
  void* library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);  // kept, as the finder is
  void* version = library != nullptr ? dlsym(library, "getInferLibVersion") : nullptr;
  return version != nullptr ? reinterpret_cast<int32_t (*)()>(version)() : 0;
}

}  // namespace
}  // namespace trtmc

extern "C" TRTMC_API void setLoggerFinder(void* finder) {
  // 8.6 counts as 8600, TensorRT-RTX 1.7 as 10700, 10.3 as 100300 and 11.0 as 110000.
  const int32_t version = finder != nullptr ? trtmc::tensorrt_version_of(finder) : 0;
  if (version == 0) {
    trtmc::set_log_sink(nullptr);
  } else if (version >= 110000 || (version >= 10700 && version < 100000)) {
    trtmc::log_through<trtmc::abi::v3::Versioned>(finder);
  } else {
    trtmc::log_through<trtmc::abi::Unversioned>(finder);
  }
}
