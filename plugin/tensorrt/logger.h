// Sends the plugin's messages to TensorRT's logger.
#pragma once

#include "plugin/tensorrt/libraries.h"

namespace trtmc {

// For a TensorRT that did not load the plugin, and so gave it no finder.
void log_through(const TensorRTLibrary& library);

}  // namespace trtmc
