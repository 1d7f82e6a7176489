#include "conformance/compare.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/tensors.h"
#include "graph/constant.h"

namespace ferrule::conformance {
namespace {

using Finding = std::optional<std::string>;

/// Complex numbers as pairs of real ones.
Tensor real_parts(Tensor tensor) {
  const DataType type = tensor.type();
  if (type != DataType::Complex64 && type != DataType::Complex128) return tensor;
  return Tensor::view(type == DataType::Complex64 ? DataType::Float32 : DataType::Float64,
                      {2 * tensor.size()}, tensor.raw_data());
}

template <class T, class Matches>
Finding first_mismatch(const Tensor& actual, const Tensor& expected, Matches matches) {
  const T* found = actual.data<T>();
  const T* wanted = expected.data<T>();
  int64_t first = 0;
  int64_t count = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (!matches(found[i], wanted[i]) && count++ == 0) first = i;
  }
  if (count == 0) return std::nullopt;
  return fmt::format("element {} is {}, not {} ({} of {} differ)", first, found[first],
                     wanted[first], count, actual.size());
}

Finding tensor_difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return fmt::format("is {}[{}], not {}[{}]", actual.type(), actual.shape(), expected.type(),
                       expected.shape());
  }
  const DataType type = actual.type();
  if (type == DataType::String)
    return first_mismatch<std::string>(actual, expected, std::equal_to());
  if (is_integer(type) || type == DataType::Bool) {
    return first_mismatch<int64_t>(converted(actual, DataType::Int64),
                                   converted(expected, DataType::Int64), std::equal_to());
  }
  // As ONNX's own runner does: two steps of bfloat16.
  if (type == DataType::BFloat16) tolerance.relative = std::max(tolerance.relative, 1.0 / 64);
  return first_mismatch<double>(
      converted(real_parts(actual), DataType::Float64),
      converted(real_parts(expected), DataType::Float64), [&](double found, double wanted) {
        if (!std::isfinite(wanted))
          return found == wanted || (std::isnan(found) && std::isnan(wanted));
        return std::abs(found - wanted) <=
               tolerance.absolute + tolerance.relative * std::abs(wanted);
      });
}

bool fits_tensor(const ir::Fact& fact, const Tensor& tensor) {
  if (fact.type != DataType::Undefined && fact.type != tensor.type()) return false;
  if (fact.shape && differs(*fact.shape, ir::to_dims(tensor.shape()))) return false;
  if (!fact.elements) return true;
  const Tensor elements = converted(tensor, DataType::Int64);
  return !differs(*fact.elements,
                  ir::to_dims({elements.data<int64_t>(), static_cast<size_t>(elements.size())}));
}

bool fits(const ir::Fact& fact, const Value& value) {
  using Kind = ir::Fact::Kind;
  if (fact.kind == Kind::Unknown) return true;
  switch (value.kind()) {
    case Value::Kind::Tensor:
      return fact.kind == Kind::Tensor && fits_tensor(fact, value.tensor());
    case Value::Kind::Sequence:
      return fact.kind == Kind::Sequence &&
             std::all_of(value.items().begin(), value.items().end(),
                         [&](const Value& item) { return !fact.item || fits(*fact.item, item); });
    case Value::Kind::Map:
      return fact.kind == Kind::Map &&
             (fact.type == DataType::Undefined || fact.type == value.keys().type());
    default:
      return fact.optional;
  }
}

}  // namespace

Finding difference(const Value& actual, const Value& expected, const Tolerance& tolerance) {
  if (actual.kind() != expected.kind()) {
    return fmt::format("is a {}, not a {}", ir::Fact::of(actual), ir::Fact::of(expected));
  }
  switch (actual.kind()) {
    case Value::Kind::Tensor:
      return tensor_difference(actual.tensor(), expected.tensor(), tolerance);
    case Value::Kind::Map:
      if (Finding keys = tensor_difference(actual.keys(), expected.keys(), tolerance)) return keys;
      return tensor_difference(actual.values(), expected.values(), tolerance);
    case Value::Kind::Sequence:
      if (actual.items().size() != expected.items().size()) {
        return fmt::format("has {} items, not {}", actual.items().size(), expected.items().size());
      }
      for (size_t i = 0; i < actual.items().size(); ++i) {
        if (const Finding item = difference(actual.items()[i], expected.items()[i], tolerance)) {
          return fmt::format("item {} {}", i, *item);
        }
      }
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

Finding contradiction(const ir::Fact& fact, const Value& value, const Tolerance& tolerance) {
  if (!fits(fact, value)) {
    return fmt::format("{}{}, but it is {}", fact,
                       fact.elements ? " with elements " + to_string(*fact.elements) : "",
                       ir::Fact::of(value));
  }
  if (fact.constant) {
    if (const Finding content = difference(fact.constant->tensor(), value, tolerance)) {
      return "a constant whose " + *content;
    }
  }
  return std::nullopt;
}

}  // namespace ferrule::conformance
