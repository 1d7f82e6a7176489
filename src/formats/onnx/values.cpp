#include "formats/onnx/values.h"

#include "base/convert.h"
#include "base/data_type.h"
#include "base/limits.h"
#include "base/read_only_file.h"
#include "base/tensors.h"
#include "formats/identify.h"
#include "formats/onnx/schema.h"
#include "formats/onnx/tensors.h"

namespace ferrule::onnx {
namespace {

/// The field of a container that would hold a value of this type. It also identifies the value's
/// message type.
uint32_t field_for(const ir::Fact& type) {
  if (type.optional) return container_field::kOptional;
  if (type.kind == ir::Fact::Kind::Sequence) return container_field::kSequence;
  return type.kind == ir::Fact::Kind::Map ? container_field::kMap : container_field::kTensor;
}

/// The values of a map, which are stored as a sequence of single elements.
Tensor gather_elements(const std::vector<Value>& items) {
  Tensor values(items.empty() ? DataType::Float32 : items[0].tensor().type(), {std::ssize(items)});
  for (int64_t i = 0; i < values.size(); ++i) {
    const Tensor& item = items[i].tensor();
    if (item.size() != 1 || item.type() != values.type()) {
      fail(ErrorKind::Unsupported, "a map's values must be single elements of one type");
    }
    copy_elements(item, 0, values, i, 1);
  }
  return values;
}

class ValueReader {
 public:
  NamedValue read(uint32_t field, std::string_view message, int depth) {
    limits::check_nesting(depth, "values");
    if (field == container_field::kMap) return map(message, depth);
    if (field == container_field::kTensor || field == container_field::kSparseTensor) {
      // Without an owner for the bytes, a constant copies them.
      const NamedConstant tensor =
          field == container_field::kTensor ? tensors_.dense(message) : tensors_.sparse(message);
      return {std::string(tensor.name), tensor.constant->tensor()};
    }
    std::string name;
    std::vector<Value> items;
    for (Fields fields(message); fields.next();) {
      if (fields.number() == container_field::kName) name = fields.text();
      if (fields.number() >= container_field::kTensor &&
          fields.number() <= container_field::kOptional) {
        items.push_back(read(fields.number(), fields.text(), depth + 1).value);
      }
    }
    if (field == container_field::kSequence) return {name, Value::sequence(std::move(items))};
    return {name, items.empty() ? Value() : items.back()};
  }

 private:
  NamedValue map(std::string_view message, int depth) {
    std::string name;
    DataType key_type = DataType::Int64;
    std::vector<int64_t> integers;
    std::vector<std::string> texts;
    Value values = Value::sequence({});
    for (Fields fields(message); fields.next();) {
      if (fields.number() == map_field::kName) name = fields.text();
      if (fields.number() == map_field::kKeyType)
        key_type = data_type_from_number(fields.integer());
      if (fields.number() == map_field::kKeys) fields.append_to(integers);
      if (fields.number() == map_field::kStringKeys) texts.emplace_back(fields.text());
      if (fields.number() == map_field::kValues) {
        values = read(container_field::kSequence, fields.text(), depth + 1).value;
      }
    }
    const Tensor keys = key_type == DataType::String ? Tensor::from({std::ssize(texts)}, texts)
                                                     : converted(int64_tensor(integers), key_type);
    return {name, Value::map(keys, gather_elements(values.items()))};
  }

  ReadOptions options_;
  TensorReader tensors_{nullptr, options_};
};

Message write_value(const std::string& name, const Value& value, const ir::Fact& type);

Message write_container(const std::string& name, const std::vector<Value>& items,
                        const ir::Fact& item_type) {
  Message message;
  message.optional_text(container_field::kName, name);
  const auto type_of = [&](const Value& item) {
    return item_type.kind == ir::Fact::Kind::Unknown ? ir::Fact::of(item) : item_type;
  };
  message.integer(
      container_field::kItemKind,
      field_for(items.empty() ? item_type : type_of(items[0])) - container_field::kItemKind);
  for (const Value& item : items) {
    message.message(field_for(type_of(item)), write_value("", item, type_of(item)));
  }
  return message;
}

Message write_map(const std::string& name, const Tensor& keys, const Tensor& values) {
  Message message;
  message.optional_text(map_field::kName, name);
  message.integer(map_field::kKeyType, static_cast<int64_t>(keys.type()));
  std::vector<Value> items;
  for (int64_t i = 0; i < keys.size(); ++i) {
    if (keys.type() == DataType::String) {
      message.text(map_field::kStringKeys, keys.data<std::string>()[i]);
    } else {
      message.integer(map_field::kKeys, element_as<int64_t>(keys, i));
    }
    Tensor item(values.type(), {});
    copy_elements(values, i, item, 0, 1);
    items.emplace_back(item);
  }
  message.message(map_field::kValues, write_container("", items, {}));
  return message;
}

Message write_value(const std::string& name, const Value& value, const ir::Fact& type) {
  const bool absent = value.kind() == Value::Kind::None;
  if (type.optional || absent) {
    ir::Fact content = type;
    content.optional = false;
    return write_container(name, std::vector<Value>(absent ? 0 : 1, value), content);
  }
  if (value.kind() == Value::Kind::Sequence) {
    return write_container(name, value.items(), type.item ? *type.item : ir::Fact());
  }
  if (value.kind() == Value::Kind::Map) return write_map(name, value.keys(), value.values());
  Message tensor = write_tensor(ir::make_constant(value.tensor()));
  tensor.optional_text(tensor_field::kName, name);
  return tensor;
}

}  // namespace

NamedValue read_value(std::span<const std::byte> bytes, const ir::Fact& type) {
  return ValueReader().read(field_for(type), as_text(bytes), 0);
}

NamedValue load_value(const std::string& path, const ir::Fact& type) {
  const Bytes bytes = read_file(path);
  try {
    return read_value(bytes.span, type);
  } catch (const Error& error) {
    const std::optional<std::string> kind = identify_foreign(bytes.span);
    fail(error.kind() == ErrorKind::InvalidModel ? ErrorKind::InvalidArgument : error.kind(),
         "{} is not ONNX test data: {}", path, kind ? "it is " + *kind : error.what());
  }
}

std::string serialize_value(const NamedValue& value, const ir::Fact& type) {
  return write_value(value.name, value.value, type).str();
}

}  // namespace ferrule::onnx
