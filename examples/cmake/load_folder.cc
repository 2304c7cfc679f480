// Loads the kernels of exported folders, each for its own engine, though their names may be alike.
//
//   load_folder FOLDER...
#include <trtmc/byok.h>

#include <cstdio>

int main(int argc, char** argv) {
  try {
    for (int i = 1; i < argc; ++i) {
      trtmc::KernelScope scope;
      scope.load_manifest(argv[i]);
      // An engine that is deserialized here keeps these kernels.
      std::printf("The kernels of %s are loaded\n", argv[i]);
    }
  } catch (const std::runtime_error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
  return 0;
}
