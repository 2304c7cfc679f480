// For a host that opens the plugin before TensorRT, as Polygraphy does.
#pragma once

namespace trtmc {

// In Python, calls `attempt` whenever the process has loaded more libraries, until that returns
// true. Elsewhere, loads the TensorRT that a plugin which linked one would get, and calls it once.
void await_tensorrt(bool (*attempt)() noexcept);

}  // namespace trtmc
