#include "plugin/launcher/launch_plan.h"

#include "plugin/core/json.h"

namespace trtmc {
namespace {

constexpr size_t kMaxItems = 1 << 14;

template <class Read>
auto read_list(const Json& json, Read read) {
  std::vector<decltype(read(json))> items;
  for (const Json& item : json.items(kMaxItems)) items.push_back(read(item));
  return items;
}

int read_index(const Json& json) { return json.integer(0, kMaxLaunchArguments - 1); }

ShapeExpr read_expression(const Json& json) { return ShapeExpr::parse(json, kMaxLaunchArguments); }

LaunchPlan::Argument read_argument(const Json& json) {
  using Kind = LaunchPlan::Argument::Kind;
  const std::string kind = json["kind"].string();
  LaunchPlan::Argument argument{kind == "tensor"    ? Kind::kTensor
                                : kind == "float"   ? Kind::kFloat
                                : kind == "ignored" ? Kind::kIgnored
                                                    : Kind::kInteger,
                                json["name"].string(), json["declared"].string()};
  if (argument.kind == Kind::kTensor) {
    argument.optional = json["optional"].boolean();
    argument.starred = json["starred"].boolean();
    argument.alignment = json["alignment"].integer(1, 256);
    argument.leading = json["leading"].integer(0, kMaxRank - argument.starred);
    argument.trailing = json["trailing"].integer(0, kMaxRank - argument.starred - argument.leading);
  }
  return argument;
}

LaunchPlan::Element read_element(const Json& json) {
  return {json["name"].string(), read_index(json["argument"]), read_index(json["index"]),
          json["float"].boolean()};
}

LaunchPlan::Check read_check(const Json& json) {
  return {read_expression(json["actual"]), read_expression(json["expected"]),
          json["subject"].string(), json["reason"].string(), read_list(json["needs"], read_index)};
}

LaunchPlan::Parameter read_parameter(const Json& json) {
  using Kind = LaunchPlan::Parameter::Kind;
  LaunchPlan::Parameter parameter;
  parameter.name = json["name"].string();
  if (const auto pointer = json.find("pointer")) {
    parameter.kind = Kind::kPointer;
    parameter.argument = read_index(*pointer);
  } else if (const auto integer = json.find("integer")) {
    parameter.kind = Kind::kInteger;
    parameter.integer = read_expression(*integer);
  } else if (const auto fields = json.find("fields")) {
    parameter.kind = Kind::kFields;
    parameter.fields = read_list(*fields, read_parameter);
  } else {
    parameter.real = FloatExpr::parse(json["float"], kMaxLaunchArguments, kMaxLaunchArguments);
  }
  if (const auto bytes = json.find("bytes"))
    parameter.bytes = bytes->integer(1, kMaxParameterBytes);
  if (const auto offset = json.find("offset")) parameter.offset = offset->integer(0);
  if (const auto number = json.find("number")) {
    parameter.is_unsigned = number->string() == "unsigned";
    parameter.is_bfloat = number->string() == "bfloat";
  }
  if (const auto multiple = json.find("multiple")) parameter.multiple = multiple->integer(1, 256);
  return parameter;
}

LaunchPlan::Variant read_variant(const Json& json, const char* data) {
  LaunchPlan::Variant variant;
  variant.types = read_list(json["types"], [](const Json& t) { return parse_type(t.string()); });
  if (const auto absent = json.find("absent")) variant.absent = read_list(*absent, read_index);
  if (const auto capability = json.find("capability")) {
    variant.architecture = {static_cast<int>(capability->integer()), json["exact"].boolean(),
                            false};
  }
  if (const auto when = json.find("when")) variant.when = read_expression(*when);
  // An address is that of the user's own memory, in a library that was made for this process.
  const auto address = json.find("address");
  variant.code = address ? reinterpret_cast<const char*>(address->integer())
                         : data + json["offset"].integer(0);
  variant.kernel = json["kernel"].string();
  variant.parameters = read_list(json["parameters"], read_parameter);
  variant.grid = read_list(json["grid"], read_expression);
  variant.block = read_list(json["block"], read_expression);
  variant.cluster = read_list(json["cluster"], read_expression);
  variant.shared_memory = read_expression(json["shared_memory"]);
  if (const auto early = json.find("dependent_launch")) variant.dependent_launch = early->boolean();
  return variant;
}

}  // namespace

LaunchPlan LaunchPlan::parse(std::string_view text, const char* data) {
  const Json json = Json::parse(text, "the launch plan");
  LaunchPlan plan{read_list(json["arguments"], read_argument),
                  read_list(json["elements"], read_element),
                  read_list(json["checks"], read_check),
                  {}};
  // Each variant is a document of its own, so that their number has no bearing on its limits.
  for (const Json& launch : json["launches"].items(kMaxLaunches)) {
    plan.launches.push_back(read_list(launch, [&](const Json& offset) {
      return read_variant(Json::parse(data + offset.integer(0), "a variant"), data);
    }));
  }
  return plan;
}

}  // namespace trtmc
