#include "plugin/core/debug_run.h"

#include <atomic>
#include <cstdlib>

#include "plugin/core/device.h"
#include "plugin/core/error.h"
#include "plugin/core/saved_call.h"

namespace trtmc {
namespace {

using Kind = Argument::Kind;

// The bits of a NaN, less the sign, are those above infinity's.
bool is_nan(const std::string& bytes, int64_t index, DLDataType dtype) {
  uint32_t bits = 0;
  std::memcpy(&bits, bytes.data() + index * dtype.bits / 8, dtype.bits / 8);
  bits &= (1u << (dtype.bits - 1)) - 1;
  if (dtype.code == kDLFloat) return bits > (dtype.bits == 32 ? 0x7F800000 : 0x7C00);
  return bits > (dtype.code == kDLBfloat ? 0x7F80 : dtype.code == kDLFloat8_e5m2 ? 0x7C : 0x7E);
}

bool has_nans(DLDataType dtype) {
  return dtype.code == kDLFloat || dtype.code == kDLBfloat || dtype.code == kDLFloat8_e4m3fn ||
         dtype.code == kDLFloat8_e5m2;
}

std::string bytes_of(const DLTensor& tensor, void* stream) {
  std::string bytes(byte_size(tensor.shape, tensor.ndim, tensor.dtype), 0);
  copy_to_host(bytes.data(), tensor.data, bytes.size(), stream);
  return bytes;
}

// Describes the NaNs among a tensor's first `count` elements. It is empty if there are none.
std::string nans_in(const DLTensor& tensor, const std::string& bytes, int64_t count) {
  int64_t found = 0, first = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (is_nan(bytes, i, tensor.dtype) && found++ == 0) first = i;
  }
  if (found == 0) return {};
  std::string place;
  for (int axis = tensor.ndim; axis-- > 0; first /= tensor.shape[axis]) {
    place = concat(first % tensor.shape[axis], place.empty() ? "" : ", ", place);
  }
  return concat("NaN in ", found, " of its ", count, " elements, first at [", place, "]");
}

int64_t count_of(const std::string& bytes, DLDataType dtype) {
  return bytes.size() * 8 / dtype.bits;
}

bool is_read(const DebuggedCall& call, const Argument& argument) {
  return argument.kind == Kind::kInput ||
         (argument.kind == Kind::kOutput && call.contract.outputs[argument.index].updates);
}

// What the kernel is about to read, by argument. After an illegal address, it could not be fetched.
std::vector<std::string> fetch_inputs(const DebuggedCall& call) {
  std::vector<std::string> inputs(call.config.arguments.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_read(call, call.config.arguments[i])) {
      inputs[i] = bytes_of(call.frame.tensor(i), call.invocation.stream);
    }
  }
  return inputs;
}

// The elements that count. Those past a counted output's last row are undefined.
int64_t written_elements(const DebuggedCall& call, int output, int64_t all) {
  const std::optional<int> counter = call.contract.outputs[output].count;
  if (!counter || all == 0) return all;
  int32_t rows = 0;
  copy_to_host(&rows, call.invocation.outputs[*counter].data, sizeof rows, call.invocation.stream);
  const int64_t bound = call.invocation.outputs[output].shape.dims[0];
  if (rows < 0 || rows > bound) fail("it counts ", rows, ", where its bound is ", bound);
  return all / bound * rows;
}

void check_outputs(const DebuggedCall& call, const std::vector<std::string>& inputs) {
  const std::vector<Argument>& arguments = call.config.arguments;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].kind != Kind::kOutput || !has_nans(call.frame.tensor(i).dtype)) continue;
    const DLTensor& output = call.frame.tensor(i);
    const std::string bytes = bytes_of(output, call.invocation.stream);
    const int64_t count = written_elements(call, arguments[i].index, count_of(bytes, output.dtype));
    const std::string found = nans_in(output, bytes, count);
    if (found.empty()) continue;
    for (size_t j = 0; j < arguments.size(); ++j) {
      if (inputs[j].empty() || !has_nans(call.frame.tensor(j).dtype)) continue;
      const DLTensor& input = call.frame.tensor(j);
      if (const std::string given = nans_in(input, inputs[j], count_of(inputs[j], input.dtype));
          !given.empty()) {
        fail("output ", arguments[i].index, " has ", found, "; argument ", j, " came with ", given);
      }
    }
    fail("output ", arguments[i].index, " has ", found, "; no input has any");
  }
}

std::string saving_note(const DebuggedCall& call, const std::vector<std::string>& inputs) {
  const char* folder = std::getenv("TRTMC_DEBUG_DIR");
  if (folder == nullptr || *folder == 0) return "; to save its inputs, set TRTMC_DEBUG_DIR";
  try {
    return concat("; run it again with: trtmc check LIBRARY --replay ",
                  save_call(folder, call, inputs));
  } catch (const std::exception& error) {
    return concat("; its inputs are not saved: ", error.what());
  }
}

}  // namespace

bool is_debugging() {
  const char* value = std::getenv("TRTMC_DEBUG");
  return value != nullptr && *value != 0 && std::string_view(value) != "0";
}

void run_debugged(const DebuggedCall& call, const std::function<void()>& launch) {
  void* stream = call.invocation.stream;
  if (is_capturing(stream)) {
    if (static std::atomic<bool> said{false}; !said.exchange(true)) {
      report(Severity::kWarning, call.kernel_name, "TRTMC_DEBUG checks nothing in a CUDA graph");
    }
    return launch();
  }
  const std::string where =
      call.layer_name.empty() ? "" : concat("in the layer '", call.layer_name, "', ");
  synchronize(stream, concat(where, "the work before it has failed"));
  const std::vector<std::string> inputs = fetch_inputs(call);
  try {
    launch();
    synchronize(stream, "it has failed on the GPU");
    check_outputs(call, inputs);
  } catch (const std::exception& error) {
    fail(where, error.what(), saving_note(call, inputs));
  }
}

}  // namespace trtmc
