// Loads a kernel from C++, as a program does before it runs an engine that calls the kernel.
//
//   load_kernel LIBRARY FUNCTION KERNEL_NAME
#include <trtmc/byok.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fprintf(stderr, "usage: %s LIBRARY FUNCTION KERNEL_NAME\n", argv[0]);
    return 2;
  }
  try {
    trtmc::load_byok_kernel(argv[1], argv[2], argv[3]);
  } catch (const std::runtime_error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
  std::printf("%s is loaded\n", argv[3]);
  return 0;
}
