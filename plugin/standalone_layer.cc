// Layers that are in no engine, for trtmc's Python package. These functions are not public.
#include <algorithm>
#include <memory>

#include "plugin/core/drafts.h"
#include "plugin/core/error.h"
#include "plugin/core/kernel_scope.h"
#include "plugin/core/layer.h"
#include "trtmc/byok.h"

using trtmc::Layer;

namespace {

// The caller raises the error, so it is kept and not logged.
template <class Body>
bool quietly(std::string_view kernel, Body body) {
  return trtmc::guard(kernel, body, /*log=*/false);
}

}  // namespace

extern "C" {

TRTMC_API Layer* trtmc_layer_create(const char* kernel_name, const char* shape_spec) {
  auto layer = std::make_unique<Layer>(kernel_name, shape_spec);
  return quietly(kernel_name, [&] { layer->check_sound(); }) ? layer.release() : nullptr;
}

TRTMC_API void trtmc_layer_destroy(Layer* layer) { delete layer; }

// Negative on an error.
TRTMC_API int64_t trtmc_layer_workspace(const Layer* layer, const trtmc::Tensor* inputs) {
  trtmc::Shape shapes[trtmc::kMaxTensors];
  std::transform(inputs, inputs + layer->contract().num_inputs, shapes,
                 [](const trtmc::Tensor& tensor) { return tensor.shape; });
  int64_t bytes = -1;
  quietly(layer->kernel_name(), [&] { bytes = layer->contract().workspace_bound(shapes, shapes); });
  return bytes;
}

TRTMC_API int trtmc_layer_run(const Layer* layer, const trtmc::Tensor* inputs,
                              const trtmc::Tensor* outputs, void* workspace, void* stream) {
  return !quietly(layer->kernel_name(), [&] {
    layer->run({inputs, outputs, workspace, stream}, trtmc::Phase::kRuntime);
  });
}

// 1 if an engine that is loaded now gets a kernel of its own, 0 if not, and negative on an error.
TRTMC_API int trtmc_engine_has_kernel(const char* kernel_name, const char* engine_id) {
  int found = -1;
  quietly(kernel_name, [&] { found = trtmc::own_function(kernel_name, engine_id).has_value(); });
  return found;
}

TRTMC_API int trtmc_draft_revise(const char* kernel_name, int64_t draft, const char* shape_spec) {
  return !quietly(kernel_name, [&] { trtmc::revise_draft(draft, shape_spec); });
}

TRTMC_API void trtmc_set_network_check(trtmc::NetworkCheck check) {
  trtmc::set_network_check(check);
}

}  // extern "C"
