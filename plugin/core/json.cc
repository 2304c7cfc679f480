#include "plugin/core/json.h"

#include <tvm/ffi/extra/json.h>
#include <tvm/ffi/function.h>

#include <algorithm>

namespace trtmc {
namespace {

namespace ffi = tvm::ffi;

// tvm-ffi's parser takes any depth, and freeing its result recurses.
bool too_deep(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      i += c == '\\';
    } else if (c == '[' || c == '{') {
      if (++depth > Json::kMaxDepth) return true;
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
  return false;
}

}  // namespace

Json Json::parse(std::string_view text, std::string name) {
  if (text.size() > kMaxBytes) fail(name, " has ", text.size(), " bytes; the limit is ", kMaxBytes);
  if (too_deep(text)) fail(name, " nests deeper than the limit of ", kMaxDepth, " levels");
  try {
    const ffi::Function parser = ffi::Function::GetGlobalRequired("ffi.json.Parse");
    return Json(parser(ffi::String(std::string(text))), name);
  } catch (const ffi::Error& error) {
    fail(name, " is not JSON: ", error.message());
  }
}

bool Json::is_integer() const { return value_.type_index() == kTVMFFIInt; }

bool Json::is_object() const { return value_.as<ffi::json::Object>().has_value(); }

bool Json::is_string() const { return value_.as<ffi::String>().has_value(); }

int64_t Json::integer(int64_t min, int64_t max) const {
  if (!is_integer()) reject("must be an integer of at most 64 bits");
  const auto value = value_.cast<int64_t>();
  if (value < min || value > max) reject("is ", value, ", outside ", min, " to ", max);
  return value;
}

double Json::number() const {
  if (!is_integer() && value_.type_index() != kTVMFFIFloat) reject("must be a number");
  return value_.cast<double>();
}

bool Json::boolean() const {
  if (value_.type_index() != kTVMFFIBool) reject("must be true or false");
  return value_.cast<bool>();
}

std::string Json::string() const {
  if (!is_string()) reject("must be a string");
  std::string text = value_.cast<ffi::String>();
  if (text.find('\0') != std::string::npos) reject("holds a NUL character");
  return text;
}

std::vector<Json> Json::items(size_t max) const {
  const auto array = value_.as<ffi::json::Array>();
  if (!array) reject("must be a list");
  if (array->size() > max) reject("has ", array->size(), " entries; the limit is ", max);
  std::vector<Json> result;
  for (const ffi::Any& item : *array) {
    result.push_back(Json(item, concat(path_, "[", result.size(), "]")));
  }
  return result;
}

std::optional<Json> Json::find(const char* key) const {
  const auto object = value_.as<ffi::json::Object>();
  if (!object) reject("must be an object");
  const auto member = object->Get(ffi::String(key));
  if (!member) return std::nullopt;
  return Json(*member, concat(path_, ".", key));
}

Json Json::operator[](const char* key) const {
  std::optional<Json> member = find(key);
  if (!member) reject("lacks the key '", key, "'");
  return *member;
}

void Json::allow_keys(std::initializer_list<std::string_view> keys) const {
  const auto object = value_.as<ffi::json::Object>();
  if (!object) reject("must be an object");
  for (const auto& member : *object) {
    const std::string key = member.first.cast<ffi::String>();
    if (std::find(keys.begin(), keys.end(), key) == keys.end()) {
      reject("has the unknown key '", key, "'");
    }
  }
}

}  // namespace trtmc
