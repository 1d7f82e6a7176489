#include "tools/compare/difference.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/check.h"
#include "base/convert.h"
#include "base/data_type.h"
#include "base/tensors.h"

namespace ferrule::tools {
namespace {

Difference because(std::string reason) { return {INFINITY, INFINITY, std::move(reason)}; }

double usual_rounding(DataType type) {
  return !is_floating(type) || bit_width(type) >= 32 ? 1e-4
         : type == DataType::Float16                 ? 1e-2
                                                     : 5e-2;
}

Tensor as_real(Tensor tensor) {
  if (tensor.type() != DataType::Complex64 && tensor.type() != DataType::Complex128) return tensor;
  const DataType part =
      tensor.type() == DataType::Complex64 ? DataType::Float32 : DataType::Float64;
  return Tensor::view(part, {tensor.size(), 2}, tensor.raw_data());
}

Difference difference_of_numbers(const Tensor& expected, const Tensor& actual) {
  constexpr int64_t kChunk = 1024;
  std::array<std::array<double, kChunk>, 2> chunks{};
  Difference result{
      .is_exact = !is_floating(expected.type()),
      .usual = std::max(usual_rounding(expected.type()), usual_rounding(actual.type()))};
  double largest = 0;
  for (int64_t first = 0; first < expected.size(); first += kChunk) {
    const int64_t count = std::min(kChunk, expected.size() - first);
    for (size_t side = 0; side < chunks.size(); ++side) {
      const Tensor& tensor = side == 0 ? expected : actual;
      convert(
          static_cast<const std::byte*>(tensor.raw_data()) + first * element_size(tensor.type()),
          tensor.type(), chunks[side].data(), DataType::Float64, count);
    }
    for (int64_t i = 0; i < count; ++i) {
      const double e = chunks[0][i];
      const double a = chunks[1][i];
      if (std::isfinite(e) && std::isfinite(a)) {
        largest = std::max(largest, std::abs(e));
        result.absolute = std::max(result.absolute, std::abs(e - a));
      } else if (e != a && !(std::isnan(e) && std::isnan(a))) {
        return because(fmt::format("its element {} is {:.6g}, not {:.6g}", first + i, a, e));
      }
    }
  }
  // A double cannot tell large integers apart.
  if (result.is_exact && expected.type() == actual.type() && !identical(expected, actual)) {
    result.absolute = std::max(result.absolute, 1.0);
  }
  result.relative = result.absolute == 0 ? 0 : result.absolute / (largest == 0 ? 1 : largest);
  return result;
}

Difference worse(const Difference& a, const Difference& b) {
  const bool a_exceeds = a.exceeds(std::nullopt);
  if (a_exceeds != b.exceeds(std::nullopt)) return a_exceeds ? a : b;
  return b.relative > a.relative ? b : a;
}

}  // namespace

bool Difference::exceeds(std::optional<double> tolerance, double at_least) const {
  return relative > tolerance.value_or(is_exact ? 0 : std::max(usual, at_least));
}

std::string Difference::text() const {
  if (!reason.empty()) return ": " + reason;
  return fmt::format(" by {:.3g} ({:.2g} of its largest value)", absolute, relative);
}

Difference difference(const Value& expected, const Value& actual) {
  if (expected.kind() != actual.kind()) return because("it is another kind of value");
  if (expected.kind() == Value::Kind::Map) {
    return worse(difference(expected.keys(), actual.keys()),
                 difference(expected.values(), actual.values()));
  }
  if (expected.kind() == Value::Kind::Sequence) {
    const size_t count = expected.items().size();
    if (actual.items().size() != count) {
      return because(fmt::format("it has {} items, not {}", actual.items().size(), count));
    }
    Difference worst;
    for (size_t i = 0; i < count; ++i) {
      worst = worse(worst, difference(expected.items()[i], actual.items()[i]));
    }
    return worst;
  }
  if (!expected.is_tensor()) return {};
  const Tensor& e = expected.tensor();
  const Tensor& a = actual.tensor();
  if (e.shape() != a.shape()) return because(fmt::format("it is {}, not {}", a.shape(), e.shape()));
  if (e.type() == DataType::String || a.type() == DataType::String) {
    return identical(e, a) ? Difference() : because("its texts differ");
  }
  if (as_real(e).size() != as_real(a).size() || is_floating(e.type()) != is_floating(a.type())) {
    return because(fmt::format("it is {}, not {}", a.type(), e.type()));
  }
  return difference_of_numbers(as_real(e), as_real(a));
}

}  // namespace ferrule::tools
