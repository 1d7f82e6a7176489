// What can be done with a decoder without changing its results, as its graph shows.
#pragma once

#include <cstdint>
#include <vector>

#include "ferrule/text.h"
#include "ops/attention/cached.h"

namespace ferrule::text {

/// Where the shorter sequences of a batch lie in the cache.
enum class Padding : uint8_t {
  /// Nowhere: only sequences of one length can be joined.
  None,
  /// At the end, after padding, so that all new tokens go into one column.
  Left,
  /// At the start. Each new token goes right after its own sequence, as in GroupQueryAttention.
  Right,
};

struct Abilities {
  explicit Abilities(const Model& model);

  bool has_cache = false;
  /// Whether its states are all KV caches, which can be truncated.
  bool rewinds = false;
  /// Whether the prompt takes a path of its own: a first decoder, or a branch of a merged one. The
  /// other path may have been traced for one token, and then has no causal mask.
  bool has_first_pass = false;
  /// Whether a token's result depends on nothing but the tokens up to it. It does not if a branch
  /// looks at the length, or if activations are quantized with one scale for the whole run.
  bool is_tokenwise = true;
  /// The lengths beyond which such a branch is known to switch, as rotary tables for long contexts
  /// do. The cache must then be computed again.
  std::vector<int64_t> switch_lengths;
  bool batches = false;
  Padding padding = Padding::None;
  /// The most tokens of a run that each get the bits that they would get alone, so that checking
  /// guesses changes nothing.
  int64_t exact_tokens = ops::kMostDecodedTokens;
};

/// Null if the engine has no input of this name.
const ValueInfo* input_named(const Engine& engine, std::string_view name);

}  // namespace ferrule::text
