#include "quantization/calibration/relative_error.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/convert.h"
#include "base/data_type.h"

namespace ferrule::quantization {
namespace {

double share_that_differs(const Tensor& expected, const Tensor& actual) {
  const size_t size = element_size(expected.type());
  const auto element = [&](const Tensor& tensor, int64_t i) {
    return static_cast<const std::byte*>(tensor.raw_data()) + i * size;
  };
  int64_t count = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const bool is_same = expected.type() == DataType::String
                             ? expected.data<std::string>()[i] == actual.data<std::string>()[i]
                             : std::memcmp(element(expected, i), element(actual, i), size) == 0;
    count += is_same ? 0 : 1;
  }
  return static_cast<double>(count) / static_cast<double>(expected.size());
}

double tensor_error(const Tensor& expected, const Tensor& actual) {
  if (expected.type() != actual.type() || expected.shape() != actual.shape()) return HUGE_VAL;
  if (expected.size() == 0) return 0;
  if (!is_floating(expected.type())) return share_that_differs(expected, actual);
  const Tensor expected_doubles = converted(expected, DataType::Float64);
  const Tensor actual_doubles = converted(actual, DataType::Float64);
  const double* wanted = expected_doubles.data<double>();
  const double* found = actual_doubles.data<double>();
  double difference = 0;
  double norm = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (std::isfinite(wanted[i]) && std::isfinite(found[i])) {
      difference += (found[i] - wanted[i]) * (found[i] - wanted[i]);
      norm += wanted[i] * wanted[i];
    } else if (wanted[i] != found[i] && !(std::isnan(wanted[i]) && std::isnan(found[i]))) {
      return HUGE_VAL;
    }
  }
  if (difference == 0) return 0;
  return norm == 0 || std::isinf(difference) ? HUGE_VAL : std::sqrt(difference / norm);
}

}  // namespace

double relative_error(const Value& expected, const Value& actual) {
  if (expected.kind() != actual.kind()) return HUGE_VAL;
  if (expected.is_tensor()) return tensor_error(expected.tensor(), actual.tensor());
  if (expected.kind() == Value::Kind::Map) {
    return std::max(tensor_error(expected.keys(), actual.keys()),
                    tensor_error(expected.values(), actual.values()));
  }
  if (expected.kind() == Value::Kind::None) return 0;
  if (expected.items().size() != actual.items().size()) return HUGE_VAL;
  double worst = 0;
  for (size_t i = 0; i < expected.items().size(); ++i) {
    worst = std::max(worst, relative_error(expected.items()[i], actual.items()[i]));
  }
  return worst;
}

}  // namespace ferrule::quantization
