// What the host and the kernel agree on.
#pragma once

namespace matvec {

constexpr int kRows = 8;  // of x, for a block
constexpr int kMaxWarps = 16;

}  // namespace matvec
