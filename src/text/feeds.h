// The inputs of a decoder that describe the tokens of one run.
#pragma once

#include <span>

#include "text/abilities.h"

namespace ferrule::text {

struct NewTokens {
  /// The same number for each sequence, one sequence after the other.
  std::span<const int64_t> ids;
  /// What each sequence has in the cache.
  std::span<const int64_t> lengths;
  Padding padding;
};

/// Whether feed_for() knows the input.
bool describes_tokens(const ValueInfo& input);
Tensor feed_for(const ValueInfo& input, const NewTokens& tokens);

}  // namespace ferrule::text
