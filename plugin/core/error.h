// Errors are exceptions inside the plugin, and messages at its boundary.
#pragma once

#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace trtmc {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto append = [&text](const auto& part) {
    if constexpr (std::is_integral_v<std::decay_t<decltype(part)>>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw std::runtime_error(concat(parts...));
}

enum class Severity { kError = 1, kWarning = 2 };

// Takes a message to the host's log. It returns false if the host has none at the moment.
using LogSink = bool (*)(Severity, const char*);
void set_log_sink(LogSink sink);

// Keeps an error for take_error().
void keep_error(const char* message) noexcept;
const char* take_error() noexcept;

// Logs a message about a kernel, to standard error when there is no sink, and keeps an error.
void report(Severity severity, std::string_view kernel, const char* message,
            bool log = true) noexcept;

// Runs `body`, and turns whatever it throws into a report and false.
template <class Body>
bool guard(std::string_view kernel, Body&& body, bool log = true) noexcept {
  try {
    body();
    return true;
  } catch (const std::exception& error) {
    report(Severity::kError, kernel, error.what(), log);
  } catch (...) {
    report(Severity::kError, kernel, "it threw something that is no std::exception", log);
  }
  return false;
}

}  // namespace trtmc
