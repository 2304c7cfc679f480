#include "plugin/tensorrt/translation.h"

#include <cstring>
#include <iterator>
#include <optional>

namespace trtmc {
namespace {

constexpr abi::PluginField kFields[] = {
    {"kernel_name", nullptr, abi::PluginFieldType::kCHAR, 0},
    {"shape_spec", nullptr, abi::PluginFieldType::kCHAR, 0},
};

// Some hosts count a final NUL in the length, and some do not.
std::optional<std::string> field_text(const abi::PluginFieldCollection* fields, const char* name) {
  for (int i = 0; fields != nullptr && i < fields->nbFields; ++i) {
    const abi::PluginField& field = fields->fields[i];
    if (field.name != nullptr && std::strcmp(field.name, name) == 0 && field.data != nullptr &&
        field.type == abi::PluginFieldType::kCHAR && field.length >= 0) {
      const auto* text = static_cast<const char*>(field.data);
      return std::string(text, strnlen(text, field.length));
    }
  }
  return std::nullopt;
}

}  // namespace

const abi::PluginFieldCollection* field_names() {
  static constexpr abi::PluginFieldCollection collection{std::size(kFields), kFields};
  return &collection;
}

std::shared_ptr<const Layer> make_layer(Phase phase, const char* layer_name, std::string name,
                                        std::string spec, std::string fault) {
  auto layer = layer_or_draft(std::move(name), std::move(spec), std::move(fault), phase,
                              layer_name ? layer_name : "");
  guard(layer->kernel_name(), [&] { layer->check_sound(); });
  return layer;
}

std::shared_ptr<const Layer> layer_from_fields(Phase phase, const char* layer_name,
                                               const abi::PluginFieldCollection* fields) {
  const auto name = field_text(fields, kFields[0].name), spec = field_text(fields, kFields[1].name);
  return make_layer(
      phase, layer_name, name.value_or(""), spec.value_or(""),
      name && spec ? "" : "the plugin needs the CHAR fields kernel_name and shape_spec");
}

abi::DataType output_type(const Layer& layer, int index, const abi::DataType* inputs, int count) {
  layer.check_wiring(count, layer.contract().outputs.size());
  std::vector<DLDataType> observed;
  std::transform(inputs, inputs + count, std::back_inserter(observed), to_dlpack);
  layer.observe_input_types(observed);

  const DLDataType declared = layer.contract().outputs.at(index).dtype;
  for (size_t type = 0; type < std::size(kTypes); ++type) {
    if (same_type(kTypes[type], declared)) return static_cast<abi::DataType>(type);
  }
  fail("TensorRT has no type ", type_name(declared), " for output ", index);
}

}  // namespace trtmc
