// The contract's reader on mangled and random bytes, under the address sanitizer.
#include <doctest/doctest.h>

#include <random>

#include "plugin/core/json.h"
#include "plugin/core/kernel_registry.h"
#include "plugin/core/layer.h"

namespace {

const std::string kSeeds[] = {
    R"({"num_inputs":2,"num_outputs":1,"outputs":[{"dims":"same_as_input_1","dtype":"half"}],
        "workspace_bytes":64,"extra_args":[{"type":"float","value":0.5},{"type":"ptr"}]})",
    R"({"version":1,"num_inputs":2,"num_outputs":2,"inputs":[{"dtype":"float16"},{"dtype":"half"}],
        "outputs":[{"dims":[{"op":"ceil_div","args":[{"input":0,"axis":1},2]},3],"dtype":"int32"},
                   {"dims":"same_as_input_1","dtype":"float16","updates":1}],
        "checks":[{"actual":{"input":1,"axis":0},"expected":2,"subject":"a","reason":"\u00e9"}],
        "workspace_bytes":{"op":"mod","args":[{"op":"sub","args":[9,{"input":0,"axis":0}]},4]},
        "arguments":[{"type":"input","index":0,"dtype":"int4","dims":[2,{"input":0,"axis":1}]},
                     {"type":"output","index":1,"object":true},{"type":"bool","value":true},
                     {"type":"workspace","dtype":"uint8","dims":[{"op":"mul","args":[3,5]}]},
                     {"type":"ints","value":[1,{"op":"max","args":[1,2,3]}]},{"type":"none"},
                     {"type":"str","value":"x"},{"type":"int","value":{"input":1,"axis":1}}]})",
    R"({"version":2,"num_inputs":1,"num_outputs":1,"outputs":[{"dims":[2],"dtype":"int32"}],
        "table":{"sizes":[{"name":"M","value":{"input":0,"axis":0}},{"name":"N","value":3}],
                 "configs":[{"name":"a","variant":"","workspace_bytes":0,"arguments":[]},
                            {"workspace_bytes":{"input":0,"axis":1},"checks":[]}],
                 "rows":[{"ranges":[[3,9],[0,9]],"config":0},{"ranges":[[1,2],[3,3]],"config":1},
                         {"when":{"op":"mod","args":[{"input":0,"axis":1},2]},"config":0}]}})",
};

const std::string kPieces[] = {
    "0",
    "-1",
    "7",
    "8",
    "64",
    "65",
    "9223372036854775807",
    "-9223372036854775808",
    "1e999",
    "99999999999999999999",
    "null",
    "true",
    "[]",
    "{}",
    "\"\"",
    "\"\\",
    "\"\\ud800\"",
    "\"\\u0000\"",
    "[[",
    "{\"input\":1,\"axis\":7}",
    "{\"op\":\"floor_div\",\"args\":[1,0]}",
    "NaN",
    "\xff",
};

std::string mangled(std::string text, std::mt19937& random) {
  for (int edits = 1 + random() % 3; edits > 0 && !text.empty(); --edits) {
    const size_t at = random() % text.size(), digit = text.find_first_of("0123456789", at);
    const std::string& piece = kPieces[random() % std::size(kPieces)];
    switch (random() % 8) {
      case 0:
        text[at] = random();
        break;
      case 1:
        text.erase(at, random() % 40);
        break;
      case 2:
        text.insert(at, text.substr(random() % text.size(), random() % 80));
        break;
      case 3:
        text.insert(at, piece);
        break;
      default:
        if (digit != text.npos) text.replace(digit, 1, piece);
    }
  }
  return text;
}

int kernel(void*, const TVMFFIAny*, int32_t, TVMFFIAny*) { return 0; }

// Returns how far it got: 0 if the text was refused, 1 if it was read, 2 if the kernel ran.
int exercise(const std::string& text) {
  const trtmc::Layer layer("fuzzed", text);
  int reached = 0;
  trtmc::guard(
      "",
      [&] {
        layer.check_sound();
        reached = 1;
        static char memory[1];
        const trtmc::Shape shape{2, {2, 6}};
        const std::vector<trtmc::Shape> shapes(layer.contract().num_inputs, shape);
        const std::vector<trtmc::Tensor> inputs(shapes.size(), {shape, {kDLFloat, 16, 1}, memory});
        layer.contract().workspace_bound(shapes.data(), shapes.data());
        std::vector<trtmc::Tensor> outputs;
        for (const trtmc::Output& output : layer.contract().outputs) {
          trtmc::Shape made = output.shaped_as ? shape : trtmc::Shape{};
          for (const auto& dim : output.dims)
            made.dims[made.rank++] = dim.size(inputs.data(), "it");
          outputs.push_back({made, output.dtype, memory});
        }
        layer.run({inputs.data(), outputs.data(), memory, nullptr}, trtmc::Phase::kRuntime);
        reached = 2;
      },
      /*log=*/false);
  return reached;
}

}  // namespace

TEST_CASE("the sanitizer is on") { CHECK(__SANITIZE_ADDRESS__); }

TEST_CASE("mangled contracts are refused or run") {
  trtmc::bind_function({"this test", "kernel", kernel}, "fuzzed");
  std::mt19937 random(1);
  int outcomes[3] = {};
  for (const std::string& seed : kSeeds) {
    REQUIRE(exercise(seed) == 2);
    for (size_t size = 0; size < seed.size(); ++size) REQUIRE(exercise(seed.substr(0, size)) == 0);
    for (int i = 0; i < 20000; ++i) ++outcomes[exercise(mangled(seed, random))];
  }
  for (const int count : outcomes) CHECK(count > 100);
}

TEST_CASE("random bytes, deep nesting and great length are refused") {
  std::mt19937 random(2);
  for (int i = 0; i < 5000; ++i) {
    std::string text(random() % 64, 0);
    for (char& byte : text) byte = random();
    REQUIRE(exercise(text) == 0);
  }
  CHECK(exercise(std::string(500000, '[')) == 0);
  CHECK(exercise(kSeeds[0] + std::string(trtmc::Json::kMaxBytes, ' ')) == 0);
}
