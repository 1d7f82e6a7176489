// Prompt lookup decoding (Saxena, 2023): text often repeats what came before.
#pragma once

#include <cstdint>
#include <span>

namespace ferrule::text {

/// Up to `most` tokens that followed an earlier occurrence of the last ones. A longer match gives a
/// longer guess, and one of a single token gives none.
std::span<const int64_t> guess_next(std::span<const int64_t> tokens, int64_t most);

}  // namespace ferrule::text
