#include "plugin/core/kernel_manifest.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

#include "plugin/core/error.h"
#include "plugin/core/json.h"
#include "plugin/core/kernel_registry.h"

namespace trtmc {
namespace {

namespace fs = std::filesystem;

constexpr char kVariable[] = "TRTMC_KERNELS";
constexpr char kFileName[] = "kernels.json";
constexpr int kVersion = 1;
constexpr size_t kMaxEntries = 4096;

std::string text_of(const fs::path& path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) {
    fail("the manifest of kernels ", path.string(), " is no file; check the path");
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read ", path.string());
  std::string text(std::min<size_t>(fs::file_size(path), Json::kMaxBytes + 1), '\0');
  text.resize(file.read(text.data(), text.size()).gcount());
  return text;
}

std::vector<fs::path> folders_in(const fs::path& folder) {
  std::vector<fs::path> found;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const bool hidden = entry.path().filename().string()[0] == '.';
    if (!hidden && entry.is_directory(ignored)) found.push_back(entry.path());
  }
  std::sort(found.begin(), found.end());
  return found;
}

// A folder that has no manifest is a model repository, with one in each MODEL/VERSION.
std::vector<std::string> named_manifests(const std::string& list) {
  std::vector<std::string> found;
  std::istringstream entries(list);
  std::error_code ignored;
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (!fs::is_directory(entry, ignored) || fs::exists(fs::path(entry) / kFileName, ignored)) {
      if (!entry.empty()) found.push_back(entry);
      continue;
    }
    for (const fs::path& model : folders_in(entry)) {
      for (const fs::path& version : folders_in(model)) {
        if (fs::exists(version / kFileName, ignored)) found.push_back(version);
      }
    }
  }
  return found;
}

bool is_same_code(const ListedKernel& a, const ListedKernel& b) {
  using Bytes = std::istreambuf_iterator<char>;
  std::ifstream first(a.library, std::ios::binary), second(b.library, std::ios::binary);
  return a.function == b.function && std::equal(Bytes(first), Bytes(), Bytes(second), Bytes());
}

}  // namespace

KernelManifest KernelManifest::read(const std::string& given) {
  std::error_code ignored;
  const fs::path path =
      fs::is_directory(given, ignored) ? fs::path(given) / kFileName : fs::path(given);
  const Json json = Json::parse(text_of(path), path.string());
  if (const auto format = json.find("format"); !format || format->string() != "trtmc kernels") {
    json.reject("is no manifest of kernels; name the ", kFileName, " of an exported folder");
  }
  if (const int64_t version = json["version"].integer(1); version > kVersion) {
    json.reject("has version ", version, ", but this plugin reads ", kVersion, "; upgrade trtmc");
  }
  json.allow_keys({"format", "version", "engines", "kernels"});
  KernelManifest manifest;
  if (const auto engines = json.find("engines")) {
    manifest.engines.emplace();
    for (const Json& id : engines->items(kMaxEntries)) manifest.engines->push_back(id.string());
  }
  for (const Json& each : json["kernels"].items(kMaxEntries)) {
    each.allow_keys({"name", "library", "function"});
    const fs::path library = path.parent_path() / each["library"].string();
    manifest.kernels.push_back({each["name"].string(), library, each["function"].string()});
    check_kernel_name(manifest.kernels.back().name);
  }
  return manifest;
}

std::optional<KernelFunction> function_from_manifests(const std::vector<std::string>& paths,
                                                      const char* source,
                                                      const std::string& kernel_name,
                                                      const std::string& engine_id) {
  std::vector<ListedKernel> own, general;
  std::string fault;
  for (const std::string& path : paths) {
    try {
      const auto [engines, kernels] = KernelManifest::read(path);
      if (engines && std::count(engines->begin(), engines->end(), engine_id) == 0) continue;
      std::copy_if(kernels.begin(), kernels.end(), std::back_inserter(engines ? own : general),
                   [&](const ListedKernel& each) { return each.name == kernel_name; });
    } catch (const std::exception& error) {
      fault = error.what();
    }
  }
  // Another model's manifest, damaged or half copied, does not stop an engine that has its own.
  if (own.empty() && !fault.empty()) fail(source, ": ", fault);
  const std::vector<ListedKernel>& found = own.empty() ? general : own;
  if (found.empty()) return std::nullopt;
  for (size_t i = 1; i < found.size(); ++i) {
    if (is_same_code(found[0], found[i])) continue;
    fail(source, " gives this engine both '", found[0].function, "' of ", found[0].library,
         " and '", found[i].function, "' of ", found[i].library,
         "; name one, or build each version's engine anew");
  }
  return load_function(found[0].library, found[0].function);
}

std::optional<KernelFunction> function_from_environment(const std::string& kernel_name,
                                                        const std::string& engine_id) {
  const char* list = secure_getenv(kVariable);
  if (list == nullptr) return std::nullopt;
  return function_from_manifests(named_manifests(list), kVariable, kernel_name, engine_id);
}

}  // namespace trtmc
