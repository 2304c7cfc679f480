#include "plugin/tensorrt/logger.h"

#include <dlfcn.h>

#include <atomic>

#include "plugin/core/error.h"
#include "plugin/tensorrt/abi.h"
#include "trtmc/byok.h"

namespace trtmc {
namespace {

using Abi = TensorRTLibrary::Abi;

// One for each layout of the logger.
template <class Base>
struct Sink {
  static inline std::atomic<abi::LoggerFinder<Base>*> finder{nullptr};
  static inline std::atomic<abi::Logger<Base>* (*)()> get_logger{nullptr};

  static bool log(Severity severity, const char* message) {
    abi::Logger<Base>* logger = finder ? finder.load()->findLogger() : get_logger.load()();
    if (logger == nullptr) return false;
    const bool failed = severity == Severity::kError;
    logger->log(failed ? abi::LogSeverity::kERROR : abi::LogSeverity::kWARNING, message);
    return true;
  }

  static void use(const TensorRTLibrary& library, void* found) {
    void* function = dlsym(library.handle, "getLogger");
    if (function == nullptr) return;
    get_logger = reinterpret_cast<abi::Logger<Base>* (*)()>(function);
    if (found) finder = static_cast<abi::LoggerFinder<Base>*>(found);
    set_log_sink(log);
  }
};

void use(const TensorRTLibrary& library, void* finder) {
  if (library.abi == Abi::k11) {
    Sink<abi::v3::Versioned>::use(library, finder);
  } else if (library.abi != Abi::kUnknown) {
    Sink<abi::Unversioned>::use(library, finder);
  }
}

}  // namespace

void log_through(const TensorRTLibrary& library) { use(library, nullptr); }

}  // namespace trtmc

extern "C" TRTMC_API void setLoggerFinder(void* finder) {
  trtmc::set_log_sink(nullptr);
  if (finder == nullptr) return;
  const void* vtable = *static_cast<void**>(finder);
  if (const auto library = trtmc::tensorrt_at(vtable)) trtmc::use(*library, finder);
}
