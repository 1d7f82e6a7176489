// ferrule.cpu::ConvConcat: a Concat along the channels, some of whose parts are computed in place.
//
// Part i has the inputs 3i to 3i + 2: x, and for a convolution its packed weights and its bias. The
// attributes of that ferrule.cpu::Conv have the prefix "i.". A part without weights is copied.
#pragma once

#include <cstddef>
#include <string>

namespace ferrule::cpu {

constexpr size_t kInputsPerPart = 3;

inline std::string part_prefix(size_t part) { return std::to_string(part) + "."; }

}  // namespace ferrule::cpu
