// Typed access to parsed JSON. Every error names the place in the document.
#pragma once

#include <tvm/ffi/any.h>

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plugin/core/error.h"

namespace trtmc {

class Json {
 public:
  static constexpr size_t kMaxBytes = 1 << 20;
  static constexpr int kMaxDepth = 128;

  // `name` is what errors call the document.
  static Json parse(std::string_view text, std::string name);

  bool is_integer() const;
  bool is_string() const;
  bool is_object() const;

  int64_t integer(int64_t min = INT64_MIN, int64_t max = INT64_MAX) const;
  double number() const;
  bool boolean() const;
  std::string string() const;
  std::vector<Json> items(size_t max) const;

  std::optional<Json> find(const char* key) const;
  Json operator[](const char* key) const;

  // A key that is ignored could be a misspelt one that mattered.
  void allow_keys(std::initializer_list<std::string_view> keys) const;

  template <class... Parts>
  [[noreturn]] void reject(const Parts&... parts) const {
    fail(path_, " ", parts...);
  }

 private:
  Json(tvm::ffi::Any value, std::string path) : value_(std::move(value)), path_(std::move(path)) {}

  tvm::ffi::Any value_;
  std::string path_;
};

}  // namespace trtmc
