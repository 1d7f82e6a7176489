#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace ferrule::fuzz {

/// Changes bytes in place, within `most` of them, and returns their new number.
using MutateBytes = size_t (*)(uint8_t* bytes, size_t size, size_t most);

/// A protobuf message with one field changed at some depth, and the lengths around it kept right.
/// Changes to raw bytes alone would seldom get past the reader.
std::string mutate_message(std::string_view message, unsigned seed, MutateBytes mutate_bytes);

}  // namespace ferrule::fuzz
