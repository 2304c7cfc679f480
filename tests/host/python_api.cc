// The test host, for ctypes.
#include "tests/host/host.h"

using host::Engine;
using host::Tensor;

#pragma GCC visibility push(default)
extern "C" {

// Returns the cause of a failure, or null.
const char* host_build(int version, const char* library, const char* name, const char* spec,
                       int spec_size, int count, const Tensor* min_shapes, const Tensor* max_shapes,
                       Engine** engine) {
  thread_local std::string cause;
  try {
    const host::Request request{name,
                                std::string(spec, spec_size),
                                {min_shapes, min_shapes + count},
                                {max_shapes, max_shapes + count}};
    *engine = (version == 2 ? host::build_v2 : host::build_v3)(library, request).release();
    return nullptr;
  } catch (const std::exception& error) {
    return cause.assign(error.what()).c_str();
  }
}

void host_destroy(Engine* engine) { delete engine; }
int host_num_outputs(const Engine* engine) { return engine->output_types.size(); }
int host_alias(const Engine* engine, int output) { return engine->aliases.at(output); }
int host_size_tensor(const Engine* engine, int output) { return engine->size_tensor_of(output); }
size_t host_workspace(const Engine* engine) { return engine->workspace_bytes; }

void host_infer(const Engine* engine, const Tensor* inputs, Tensor* outputs) {
  engine->infer(inputs, outputs);
}

bool host_run(const Engine* engine, const Tensor* inputs, const Tensor* outputs, void* workspace,
              void* stream) {
  return engine->create_context()->enqueue(inputs, outputs, workspace, stream);
}
}
#pragma GCC visibility pop
