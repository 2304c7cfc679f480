// kernels.json, which names an exported engine's kernels. docs/bundles.md has the format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plugin/core/kernel_library.h"

namespace trtmc {

struct ListedKernel {
  std::string name, library, function;
};

struct KernelManifest {
  std::optional<std::vector<std::string>> engines;  // the ids of those that it serves; none for any
  std::vector<ListedKernel> kernels;

  // `path` is the file, or its folder.
  static KernelManifest read(const std::string& path);
};

// Loads what some manifests give an engine. Throws, naming their `source`, if two of them disagree.
std::optional<KernelFunction> function_from_manifests(const std::vector<std::string>& paths,
                                                      const char* source,
                                                      const std::string& kernel_name,
                                                      const std::string& engine_id);

// The same for those in TRTMC_KERNELS. They are read at each call, so a server finds a version that
// was added as it ran.
std::optional<KernelFunction> function_from_environment(const std::string& kernel_name,
                                                        const std::string& engine_id);

}  // namespace trtmc
