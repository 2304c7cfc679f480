#include "plugin/core/error.h"

#include <atomic>
#include <cstdio>

namespace trtmc {
namespace {

std::atomic<LogSink> log_sink{nullptr};
thread_local std::string kept;
thread_local const char* pending = nullptr;

}  // namespace

void set_log_sink(LogSink sink) { log_sink = sink; }

void keep_error(const char* message) noexcept {
  try {
    pending = kept.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    pending = "out of memory";
  }
}

const char* take_error() noexcept {
  thread_local std::string taken;
  const char* message = pending;
  pending = nullptr;
  if (message != kept.c_str()) return message;
  taken.swap(kept);
  return taken.c_str();
}

void report(Severity severity, std::string_view kernel, const char* message, bool log) noexcept {
  std::string text;
  try {
    message = (text = concat("kernel '", kernel, "': ", message)).c_str();
  } catch (const std::bad_alloc&) {
    // The cause alone is still worth telling.
  }
  if (severity == Severity::kError) keep_error(message);
  if (!log) return;
  const LogSink sink = log_sink;
  if (sink == nullptr || !sink(severity, message)) std::fprintf(stderr, "[trtmc] %s\n", message);
}

}  // namespace trtmc
