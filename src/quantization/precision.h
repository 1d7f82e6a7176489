// The precisions that an engine can be built in.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/check.h"

namespace ferrule {

/// What the operands of GEMMs and convolutions are rounded to. Sums are always fp32 or int32.
enum class Precision : uint8_t { Fp32, Tf32, Fp16, Bf16, Int8 };

/// The name that options and engine files use, such as "bf16".
std::string_view to_string(Precision precision);
std::optional<Precision> find_precision(std::string_view name);

/// Float16 or BFloat16 for those two, and Float32 for the rest.
DataType float_type(Precision precision);
/// The precision that stores floats as `type`, which is one of those three.
Precision precision_of(DataType type);

}  // namespace ferrule

template <>
struct fmt::formatter<ferrule::Precision> : ferrule::ToStringFormatter {};
