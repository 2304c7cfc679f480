#include "plugin/core/drafts.h"

#include <cstdlib>
#include <map>
#include <mutex>

#include "plugin/core/error.h"

namespace trtmc {
namespace {

constexpr std::string_view kMark = "draft ";

std::mutex mutex;
// Never destroyed: networks may outlive static destructors.
auto& drafts = *new std::multimap<int64_t, Layer*>;
auto& unchecked = *new std::map<const Layer*, int64_t>;
std::atomic<NetworkCheck> network_check{nullptr};

}  // namespace

std::shared_ptr<Layer> layer_or_draft(std::string kernel_name, std::string spec, std::string fault,
                                      Phase phase, std::string layer_name) {
  if (spec.compare(0, kMark.size(), kMark) != 0) {
    return std::make_shared<Layer>(std::move(kernel_name), std::move(spec), std::move(fault), phase,
                                   std::move(layer_name));
  }
  const int64_t number = std::strtoll(spec.c_str() + kMark.size(), nullptr, 10);
  auto* layer = new Layer(std::move(kernel_name), spec.substr(spec.find('\n') + 1),
                          std::move(fault), phase, std::move(layer_name));
  std::unique_lock lock(mutex);
  const auto entry = drafts.emplace(number, layer);
  unchecked[layer] = number;
  lock.unlock();
  return {layer, [entry](Layer* own) {
            const std::lock_guard lock(mutex);
            drafts.erase(entry);
            unchecked.erase(own);
            delete own;
          }};
}

void revise_draft(int64_t number, const std::string& shape_spec) {
  const std::lock_guard lock(mutex);
  const auto [first, end] = drafts.equal_range(number);
  if (first == end) fail("its layer is gone, and cannot take a table");
  for (auto each = first; each != end; ++each) each->second->revise(shape_spec);
}

void set_network_check(NetworkCheck check) { network_check = check; }

void check_network_of(const Layer& layer) {
  std::unique_lock lock(mutex);
  const auto found = unchecked.find(&layer);
  const NetworkCheck check = network_check;
  if (found == unchecked.end() || check == nullptr) return;
  const int64_t number = found->second;
  lock.unlock();
  if (const char* fault = check(number)) fail(fault);
  lock.lock();
  unchecked.erase(&layer);
}

}  // namespace trtmc
