#include "core/values.h"

#include "base/check.h"
#include "base/data_type.h"
#include "core/gpu.h"

namespace ferrule::web {

Shape shape_from(const Json& sizes) { return sizes.get<std::vector<int64_t>>(); }

Value value_from(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_array()) {
    std::vector<Value> items;
    for (const Json& item : json) items.push_back(value_from(item));
    return Value::sequence(std::move(items));
  }
  if (json.contains("keys")) {
    return Value::map(value_from(json.at("keys")).tensor(), value_from(json.at("values")).tensor());
  }
  const Shape shape = shape_from(json.at("shape"));
  if (json.contains("strings")) {
    return Tensor::from(shape, json.at("strings").get<std::vector<std::string>>());
  }
  const auto name = json.at("type").get<std::string>();
  const std::optional<DataType> type = data_type_from_name(name);
  if (!type) fail("there is no element type \"{}\"", name);
  if (json.contains("buffer")) return tensor_in_buffer(*type, shape, json);
  return Tensor::view(*type, shape, address_from(json.at("address")));
}

Json value_to_json(const Value& value) {
  Json json;
  switch (value.kind()) {
    case Value::Kind::None:
      break;
    case Value::Kind::Sequence:
      json = Json::array();
      for (const Value& item : value.items()) json.push_back(value_to_json(item));
      break;
    case Value::Kind::Map:
      json["keys"] = value_to_json(value.keys());
      json["values"] = value_to_json(value.values());
      break;
    case Value::Kind::Tensor: {
      const Tensor& tensor = value.tensor();
      if (tensor.is_on_device()) return copy_to_buffer(tensor);
      json["type"] = to_string(tensor.type());
      json["shape"] = std::vector<int64_t>(tensor.shape().begin(), tensor.shape().end());
      if (tensor.type() == DataType::String) {
        const auto* texts = tensor.data<std::string>();
        json["strings"] = std::vector<std::string>(texts, texts + tensor.size());
      } else {
        json["address"] = address_to_json(tensor.raw_data());
        json["size"] = tensor.byte_size();
      }
    }
  }
  return json;
}

}  // namespace ferrule::web
