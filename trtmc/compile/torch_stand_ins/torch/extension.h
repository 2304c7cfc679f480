// torch's own adds the Python bindings and torch::nn, which no kernel needs.
#pragma once

#include <torch/library.h>
#include <torch/types.h>
