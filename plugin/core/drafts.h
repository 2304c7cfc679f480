// A layer joins a network before the ranges of its shapes are known, and TensorRT cannot replace a
// layer's plugin. So a layer that is yet to be tuned is a draft, whose table can be revised.
#pragma once

#include <memory>
#include <string>

#include "plugin/core/layer.h"

namespace trtmc {

// A draft's spec starts with the line `draft NUMBER`, which the layer does not keep.
std::shared_ptr<Layer> layer_or_draft(std::string kernel_name, std::string spec, std::string fault,
                                      Phase phase, std::string layer_name);

void revise_draft(int64_t number, const std::string& shape_spec);

// A network from a user's own builder may come to be built with nobody having finished it. So its
// drafts ask, once each, whether it is right as it stands. The answer is null, or why it is not.
using NetworkCheck = const char* (*)(int64_t draft);
void set_network_check(NetworkCheck check);
void check_network_of(const Layer& layer);

}  // namespace trtmc
