#include "plugin/core/contract.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <mutex>

#include "plugin/core/error.h"
#include "plugin/core/json.h"

namespace trtmc {
namespace {

using Kind = Argument::Kind;
using Op = ShapeExpr::Op;

constexpr size_t kMaxChecks = kMaxTensors * kMaxRank;
constexpr int64_t kMaxWorkspace = int64_t{1} << 48;

DLDataType read_type(const Json& json) {
  const std::string name = json.string();
  try {
    return parse_type(name);
  } catch (const std::runtime_error& error) {
    json.reject("is wrong: ", error.what());
  }
}

ShapeExpr read_size(const Json& json, int num_inputs) {
  return json.is_integer() ? ShapeExpr::of(json.integer(0)) : ShapeExpr::parse(json, num_inputs);
}

std::vector<ShapeExpr> read_dims(const Json& json, int num_inputs) {
  std::vector<ShapeExpr> dims;
  for (const Json& dim : json.items(kMaxRank)) dims.push_back(read_size(dim, num_inputs));
  return dims;
}

int read_same_as_input(const Json& json, int num_inputs) {
  constexpr std::string_view kPrefix = "same_as_input_";
  const std::string text = json.string();
  int input = -1;
  const char* end = text.data() + text.size();
  if (text.compare(0, kPrefix.size(), kPrefix) != 0 ||
      std::from_chars(text.data() + kPrefix.size(), end, input).ptr != end || input < 0 ||
      input >= num_inputs) {
    json.reject("is '", text, "'; use a list, or same_as_input_N with N below ", num_inputs);
  }
  return input;
}

Output read_output(const Json& json, int num_inputs) {
  json.allow_keys({"dims", "dtype", "updates", "aliased", "zeroed", "count", "at_most"});
  Output output;
  output.dtype = read_type(json["dtype"]);
  if (json["dims"].is_string()) {
    output.shaped_as = read_same_as_input(json["dims"], num_inputs);
  } else {
    output.dims = read_dims(json["dims"], num_inputs);
  }
  if (const auto updates = json.find("updates")) {
    output.updates = updates->integer(0, num_inputs - 1);
    if (output.shaped_as != output.updates) updates->reject("needs the dims of that same input");
  }
  const auto aliased = json.find("aliased");
  output.is_aliased = output.updates && (!aliased || aliased->boolean());
  if (const auto zeroed = json.find("zeroed")) {
    output.is_zeroed = zeroed->boolean();
    if (output.updates) zeroed->reject("cannot be said of an output that updates an input");
  }
  if (const auto count = json.find("count")) {
    output.count = count->integer(0, kMaxTensors - 1);
    if (output.dims.empty()) count->reject("needs a list of dims, whose first is its bound");
  }
  if (const auto bound = json.find("at_most")) {
    output.at_most = read_size(*bound, num_inputs);
    if (output.shaped_as || !output.dims.empty() || !same_type(output.dtype, {kDLInt, 32, 1})) {
      bound->reject("is for an int32 output of rank 0");
    }
  }
  return output;
}

void note_counts_and_zeros(const Json& json, Contract& contract) {
  const std::vector<Output>& outputs = contract.outputs;
  for (const Output& output : outputs) {
    if (output.count && (*output.count >= int(outputs.size()) || !outputs[*output.count].at_most)) {
      json.reject("has a count that is no output with at_most");
    }
    contract.has_counts |= output.at_most.has_value();
    contract.has_zeroed |= output.is_zeroed;
  }
  for (const Config& config : contract.configs) {
    for (const Argument& argument : config.arguments) contract.has_zeroed |= argument.is_zeroed;
  }
}

Check read_check(const Json& json, int num_inputs) {
  json.allow_keys({"actual", "expected", "subject", "reason"});
  return {ShapeExpr::parse(json["actual"], num_inputs),
          ShapeExpr::parse(json["expected"], num_inputs), json["subject"].string(),
          json["reason"].string()};
}

Argument tensor_argument(Kind kind, int index) {
  Argument argument;
  argument.kind = kind;
  argument.index = index;
  return argument;
}

ShapeExpr aligned_bytes(std::vector<ShapeExpr> dims, DLDataType dtype) {
  dims.push_back(ShapeExpr::of(dtype.bits * dtype.lanes));
  dims.push_back(ShapeExpr::of(1));
  const ShapeExpr bits = ShapeExpr::of(Op::kMul, std::move(dims));
  const ShapeExpr blocks =
      ShapeExpr::of(Op::kCeilDiv, {bits, ShapeExpr::of(8 * kWorkspaceAlignment)});
  return ShapeExpr::of(Op::kMul, {blocks, ShapeExpr::of(kWorkspaceAlignment)});
}

Argument workspace_argument(std::vector<ShapeExpr> dims, DLDataType dtype) {
  Argument argument = tensor_argument(Kind::kWorkspace, 0);
  argument.value = aligned_bytes(dims, dtype);
  argument.dims = std::move(dims);
  argument.dtype = dtype;
  return argument;
}

Argument read_tensor(const Json& json, const std::string& type, const Contract& contract) {
  Argument argument;
  if (type == "workspace") {
    json.allow_keys({"type", "dtype", "dims", "object", "zeroed"});
    argument =
        workspace_argument(read_dims(json["dims"], contract.num_inputs), read_type(json["dtype"]));
    if (const auto zeroed = json.find("zeroed")) argument.is_zeroed = zeroed->boolean();
  } else {
    json.allow_keys({"type", "index", "dtype", "dims", "object"});
    const int count = type == "input" ? contract.num_inputs : contract.outputs.size();
    argument = tensor_argument(type == "input" ? Kind::kInput : Kind::kOutput,
                               json["index"].integer(0, count - 1));
    if (const auto dtype = json.find("dtype")) argument.dtype = read_type(*dtype);
    if (const auto dims = json.find("dims")) argument.dims = read_dims(*dims, contract.num_inputs);
  }
  if (const auto object = json.find("object")) argument.as_object = object->boolean();
  return argument;
}

Argument read_scalar(const Json& json, int num_inputs) {
  json.allow_keys({"type", "value"});
  const std::string type = json["type"].string();
  Argument argument;
  if (type == "int") {
    argument.kind = Kind::kInteger;
    argument.value = ShapeExpr::parse(json["value"], num_inputs);
  } else if (type == "ints") {
    argument.kind = Kind::kIntegers;
    argument.dims.emplace();
    for (const Json& item : json["value"].items(kMaxListLength)) {
      argument.dims->push_back(ShapeExpr::parse(item, num_inputs));
    }
  } else if (type == "str") {
    argument.kind = Kind::kString;
    argument.text = json["value"].string();
  } else if (type == "floats") {
    argument.kind = Kind::kFloats;
    for (const Json& item : json["value"].items(kMaxListLength)) {
      argument.floats.push_back(FloatExpr::parse(item, num_inputs));
    }
  } else if (type == "float" && json["value"].is_object()) {
    argument.kind = Kind::kFloat;
    argument.floats = {FloatExpr::parse(json["value"], num_inputs)};
  } else if (type == "float") {
    argument.constant.type_index = kTVMFFIFloat;
    argument.constant.v_float64 = json["value"].number();
  } else if (type == "bool") {
    argument.constant.type_index = kTVMFFIBool;
    argument.constant.v_int64 = json["value"].boolean();
  } else if (type == "none" || type == "ptr") {
    json.allow_keys({"type"});
    argument.constant.type_index = type == "ptr" ? kTVMFFIOpaquePtr : kTVMFFINone;
  } else {
    json["type"].reject("is '", type, "'; use int, ints, float, floats, bool, str, none or ptr");
  }
  return argument;
}

Config read_config(const Json& json, const Contract& contract) {
  Config config;
  if (const auto variant = json.find("variant")) config.variant = variant->string();
  if (const auto checks = json.find("checks")) {
    for (const Json& check : checks->items(kMaxChecks)) {
      config.checks.push_back(read_check(check, contract.num_inputs));
    }
  }
  std::vector<Argument>& arguments = config.arguments;
  const ShapeExpr workspace = read_size(json["workspace_bytes"], contract.num_inputs);
  if (const auto listed = json.find("arguments")) {
    config.arena_bytes = workspace;
    for (const Json& item : listed->items(kMaxArguments)) {
      const std::string type = item["type"].string();
      arguments.push_back(type == "input" || type == "output" || type == "workspace"
                              ? read_tensor(item, type, contract)
                              : read_scalar(item, contract.num_inputs));
    }
  } else {
    for (int i = 0; i < contract.num_inputs; ++i) {
      arguments.push_back(tensor_argument(Kind::kInput, i));
    }
    if (workspace.op != Op::kConstant || workspace.constant > 0) {
      arguments.push_back(workspace_argument({workspace}, {kDLUInt, 8, 1}));
    }
    for (size_t i = 0; i < contract.outputs.size(); ++i) {
      arguments.push_back(tensor_argument(Kind::kOutput, i));
    }
  }
  if (const auto extras = json.find("extra_args")) {
    for (const Json& item : extras->items(kMaxArguments - arguments.size())) {
      arguments.push_back(read_scalar(item, contract.num_inputs));
    }
  }
  int objects = 0, lists = 0;
  for (const Argument& argument : arguments) {
    objects += argument.as_object;
    lists += argument.kind == Kind::kIntegers || argument.kind == Kind::kFloats;
  }
  if (objects > kMaxTensorObjects) json.reject("has over ", kMaxTensorObjects, " tensor objects");
  if (lists > kMaxLists) json.reject("has over ", kMaxLists, " lists");
  return config;
}

void read_table(const Json& json, Contract& contract) {
  json.allow_keys({"sizes", "configs", "rows"});
  for (const Json& config : json["configs"].items(kMaxConfigs)) {
    config.allow_keys({"name", "variant", "checks", "workspace_bytes", "arguments", "extra_args"});
    contract.configs.push_back(read_config(config, contract));
  }
  contract.table = DispatchTable::parse(json, contract.num_inputs, contract.configs.size());
}

}  // namespace

Contract Contract::parse(std::string_view text) {
  const Json json = Json::parse(text, "shape_spec");
  if (const auto version = json.find("version");
      version && version->integer(1) > kContractVersion) {
    version->reject("is ", version->integer(), ", but this plugin reads up to ", kContractVersion,
                    "; upgrade trtmc");
  }
  const auto table = json.find("table");
  if (table) {
    json.allow_keys(
        {"version", "engine", "num_inputs", "num_outputs", "inputs", "outputs", "table"});
  } else {
    json.allow_keys({"version", "engine", "num_inputs", "num_outputs", "inputs", "outputs",
                     "checks", "workspace_bytes", "arguments", "extra_args"});
  }
  Contract contract;
  if (const auto id = json.find("engine")) contract.engine_id = id->string();
  contract.num_inputs = json["num_inputs"].integer(1, kMaxTensors);
  if (const auto inputs = json.find("inputs")) {
    for (const Json& input : inputs->items(kMaxTensors)) {
      input.allow_keys({"dtype"});
      contract.input_types.push_back(read_type(input["dtype"]));
    }
    if (static_cast<int>(contract.input_types.size()) != contract.num_inputs) {
      inputs->reject("must have num_inputs entries");
    }
  }
  for (const Json& item : json["outputs"].items(kMaxTensors)) {
    Output output = read_output(item, contract.num_inputs);
    for (const Output& earlier : contract.outputs) {
      if (output.updates && earlier.updates == output.updates) {
        item.reject("updates an input that another output updates");
      }
    }
    contract.outputs.push_back(std::move(output));
  }
  if (json["num_outputs"].integer(1, kMaxTensors) != static_cast<int>(contract.outputs.size())) {
    json["outputs"].reject("must have num_outputs entries");
  }
  if (table) {
    read_table(*table, contract);
  } else {
    contract.configs.push_back(read_config(json, contract));
  }
  note_counts_and_zeros(json["outputs"], contract);
  return contract;
}

std::shared_ptr<const Contract> Contract::shared(const std::string& text) {
  // Never destroyed: engines may outlive static destructors.
  static auto& known = *new std::map<std::string, std::weak_ptr<const Contract>>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const auto found = known.find(text); found != known.end()) {
    if (auto contract = found->second.lock()) return contract;
  }
  for (auto each = known.begin(); each != known.end();) {
    each = each->second.expired() ? known.erase(each) : std::next(each);
  }
  auto contract = std::make_shared<const Contract>(parse(text));
  known[text] = contract;
  return contract;
}

int64_t Contract::workspace_bound(const Shape* min_shapes, const Shape* max_shapes) const {
  int64_t largest = 0;
  for (const Config& config : configs) {
    int64_t total = 0;
    const auto add = [&](const ShapeExpr& bytes) {
      total += std::clamp<int64_t>(bytes.upper_bound(min_shapes, max_shapes), 0, kMaxWorkspace);
      if (total >= kMaxWorkspace) fail("its workspace can overflow: the limit is 2^48 bytes");
    };
    for (const Argument& argument : config.arguments) {
      if (argument.kind == Kind::kWorkspace) add(argument.value);
    }
    add(config.arena_bytes);
    largest = std::max(largest, total);
  }
  return largest;
}

}  // namespace trtmc
