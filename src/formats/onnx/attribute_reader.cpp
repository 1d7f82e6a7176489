// The member of GraphReader that reads an AttributeProto.
#include "formats/onnx/graph_reader.h"
#include "formats/onnx/schema.h"
#include "formats/onnx/types.h"

namespace ferrule::onnx {
namespace {

/// The fields of an AttributeProto. The attribute's kind says which one holds the value.
struct AttributeParts {
  AttributeParts(std::string_view message, ir::Attribute& attribute) {
    int64_t stated = 0;
    for (Fields fields(message); fields.next();) {
      switch (fields.number()) {
        case attribute_field::kName:
          attribute.name = fields.text();
          break;
        case attribute_field::kReference:
          attribute.reference = fields.text();
          break;
        case attribute_field::kKind:
          stated = fields.integer();
          kind_field = fields.whole();
          break;
        default:
          if (!take_content(fields)) attribute.extra += fields.whole();
      }
    }
    // The oldest files do not state the kind.
    if (stated != 0) kind = stated;
  }

  bool take_content(const Fields& fields) {
    const auto sized = [&](int64_t found) {
      kind = found;
      text = fields.text();
      return true;
    };
    switch (fields.number()) {
      case attribute_field::kFloat:
        kind = attribute_kind::kFloat;
        real = fields.real();
        return true;
      case attribute_field::kInt:
        kind = attribute_kind::kInt;
        integer = fields.integer();
        return true;
      case attribute_field::kFloats:
        kind = attribute_kind::kFloats;
        fields.append_to(reals);
        return true;
      case attribute_field::kInts:
        kind = attribute_kind::kInts;
        fields.append_to(integers);
        return true;
      case attribute_field::kStrings:
        kind = attribute_kind::kStrings;
        texts.emplace_back(fields.text());
        return true;
      case attribute_field::kString:
        return sized(attribute_kind::kString);
      case attribute_field::kTensor:
        return sized(attribute_kind::kTensor);
      case attribute_field::kSparseTensor:
        return sized(attribute_kind::kSparseTensor);
      case attribute_field::kGraph:
        return sized(attribute_kind::kGraph);
      case attribute_field::kType:
        return sized(attribute_kind::kType);
      default:
        return false;
    }
  }

  int64_t kind = 0;
  std::string_view kind_field;
  float real = 0;
  int64_t integer = 0;
  /// A string or a message.
  std::string_view text;
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string> texts;
};

}  // namespace

ir::Attribute GraphReader::attribute(std::string_view message, int depth) {
  ir::Attribute result;
  AttributeParts parts(message, result);
  switch (result.reference.empty() ? parts.kind : 0) {
    case attribute_kind::kFloat:
      result.content = parts.real;
      break;
    case attribute_kind::kInt:
      result.content = parts.integer;
      break;
    case attribute_kind::kString:
      result.content = std::string(parts.text);
      break;
    case attribute_kind::kFloats:
      result.content = std::move(parts.reals);
      break;
    case attribute_kind::kInts:
      result.content = std::move(parts.integers);
      break;
    case attribute_kind::kStrings:
      result.content = std::move(parts.texts);
      break;
    case attribute_kind::kGraph:
      result.content = graph(parts.text, depth + 1);
      break;
    case attribute_kind::kType:
      result.content = read_type(parts.text);
      break;
    case attribute_kind::kTensor:
    case attribute_kind::kSparseTensor: {
      NamedConstant tensor = parts.kind == attribute_kind::kTensor ? tensors_.dense(parts.text)
                                                                   : tensors_.sparse(parts.text);
      result.content = std::move(tensor.constant);
      // The tensor's other fields are kept as a tensor without elements.
      Message rest;
      rest.optional_text(tensor_field::kName, tensor.name);
      rest.encoded(tensor.extra);
      Message field;
      field.optional_text(attribute_field::kTensor, rest.str());
      result.extra += field.str();
      break;
    }
    default:
      result.extra += parts.kind_field;
  }
  return result;
}

}  // namespace ferrule::onnx
