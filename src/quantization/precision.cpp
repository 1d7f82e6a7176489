#include "quantization/precision.h"

#include <algorithm>
#include <array>

namespace ferrule {
namespace {

constexpr std::array<std::string_view, 5> kPrecisionNames{"fp32", "tf32", "fp16", "bf16", "int8"};

}  // namespace

std::string_view to_string(Precision precision) {
  return kPrecisionNames[static_cast<size_t>(precision)];
}

std::optional<Precision> find_precision(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end()) return std::nullopt;
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

DataType float_type(Precision precision) {
  if (precision == Precision::Fp16) return DataType::Float16;
  return precision == Precision::Bf16 ? DataType::BFloat16 : DataType::Float32;
}

Precision precision_of(DataType type) {
  if (type == DataType::Float16) return Precision::Fp16;
  return type == DataType::BFloat16 ? Precision::Bf16 : Precision::Fp32;
}

}  // namespace ferrule
