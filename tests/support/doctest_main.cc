// The entry point of every cc_test. It reports each case to Bazel.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdlib>
#include <fstream>
#include <iostream>

int main(int argc, char** argv) {
  doctest::Context context(argc, argv);
  const char* report = std::getenv("XML_OUTPUT_FILE");
  if (report == nullptr) return context.run();
  context.setOption("reporters", "junit");
  context.setOption("out", report);
  const int status = context.run();
  if (status != 0) std::cout << std::ifstream(report).rdbuf();
  return status;
}
