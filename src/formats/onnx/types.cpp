#include "formats/onnx/types.h"

#include "base/data_type.h"
#include "base/limits.h"
#include "formats/onnx/schema.h"

namespace ferrule::onnx {
namespace {

using ir::Fact;

class TypeReader {
 public:
  Fact type(std::string_view message, int depth) {
    limits::check_nesting(depth, "types");
    Fact fact;
    for (Fields fields(message); fields.next();) {
      switch (fields.number()) {
        case type_field::kSparseTensor:
          inexact = true;
          [[fallthrough]];
        case type_field::kTensor:
          fact = tensor(fields.text());
          break;
        case type_field::kSequence:
          fact = Fact::sequence(item(fields.text(), type_field::kItem, depth));
          break;
        case type_field::kMap:
          fact = map(fields.text(), depth);
          break;
        case type_field::kOptional:
          fact = item(fields.text(), type_field::kItem, depth);
          inexact |= fact.optional;
          fact.optional = true;
          break;
        default:
          inexact = true;
      }
    }
    return fact;
  }

  bool inexact = false;

 private:
  Fact item(std::string_view message, uint32_t field, int depth) {
    Fact fact;
    for (Fields fields(message); fields.next();) {
      if (fields.number() == field) fact = type(fields.text(), depth + 1);
    }
    return fact;
  }

  static DataType element_type(int64_t number) {
    return number == 0 ? DataType::Undefined : data_type_from_number(number);
  }

  Fact map(std::string_view message, int depth) {
    Fact fact = Fact::sequence(item(message, type_field::kValueType, depth));
    fact.kind = Fact::Kind::Map;
    for (Fields fields(message); fields.next();) {
      if (fields.number() == type_field::kKeyType) fact.type = element_type(fields.integer());
    }
    return fact;
  }

  Fact tensor(std::string_view message) {
    Fact fact = Fact::tensor(DataType::Undefined);
    for (Fields fields(message); fields.next();) {
      if (fields.number() == type_field::kElementType) {
        fact.type = element_type(fields.integer());
      } else if (fields.number() == type_field::kShape) {
        ir::Dims& dims = fact.shape.emplace();
        for (Fields axes(fields.text()); axes.next();) {
          if (axes.number() == type_field::kDimension) dims.push_back(dimension(axes.text()));
          limits::check_rank(dims.size());
        }
      }
    }
    return fact;
  }

  ir::Dim dimension(std::string_view message) {
    ir::Dim dim;
    for (Fields fields(message); fields.next();) {
      if (fields.number() == type_field::kSize && fields.integer() >= 0) {
        dim = fields.integer();
      } else if (fields.number() == type_field::kSymbol && !fields.text().empty() &&
                 !fields.text().starts_with('?')) {
        dim = ir::Dim::symbol(std::string(fields.text()));
      } else {
        inexact = true;
      }
    }
    return dim;
  }
};

Message write_shape(const ir::Dims& dims) {
  Message shape;
  for (const ir::Dim& dim : dims) {
    Message dimension;
    if (dim.is_constant()) {
      dimension.integer(type_field::kSize, dim.value());
    } else if (const std::string name = to_string(dim); !name.starts_with('?')) {
      dimension.text(type_field::kSymbol, name);
    }
    shape.message(type_field::kDimension, std::move(dimension));
  }
  return shape;
}

}  // namespace

Fact read_type(std::string_view message, bool* inexact) {
  TypeReader reader;
  Fact fact = reader.type(message, 0);
  if (inexact != nullptr) *inexact = reader.inexact;
  return fact;
}

Message write_type(const Fact& fact) {
  Message type;
  Message inner;
  if (fact.optional) {
    Fact content = fact;
    content.optional = false;
    inner.message(type_field::kItem, write_type(content));
    type.message(type_field::kOptional, std::move(inner));
  } else if (fact.kind == Fact::Kind::Tensor) {
    inner.integer(type_field::kElementType, static_cast<int64_t>(fact.type));
    if (fact.shape) inner.message(type_field::kShape, write_shape(*fact.shape));
    type.message(type_field::kTensor, std::move(inner));
  } else if (fact.kind == Fact::Kind::Sequence) {
    if (fact.item) inner.message(type_field::kItem, write_type(*fact.item));
    type.message(type_field::kSequence, std::move(inner));
  } else if (fact.kind == Fact::Kind::Map) {
    inner.integer(type_field::kKeyType, static_cast<int64_t>(fact.type));
    if (fact.item) inner.message(type_field::kValueType, write_type(*fact.item));
    type.message(type_field::kMap, std::move(inner));
  }
  return type;
}

std::string meaning_of(const ir::Variable* variable) {
  if (variable == nullptr) return "absent";
  return variable->declared ? write_type(*variable->declared).str() : "undeclared";
}

std::pair<std::string, std::string> read_entry(std::string_view message) {
  std::pair<std::string, std::string> entry;
  for (Fields fields(message); fields.next();) {
    if (fields.number() == entry_field::kKey) entry.first = fields.text();
    if (fields.number() == entry_field::kValue) entry.second = fields.text();
  }
  return entry;
}

Message write_entry(std::string_view key, std::string_view value) {
  Message entry;
  entry.text(entry_field::kKey, key);
  entry.text(entry_field::kValue, value);
  return entry;
}

}  // namespace ferrule::onnx
