// The bookkeeping of beam search for one prompt.
#pragma once

#include <span>
#include <vector>

#include "ops/generation/decoder.h"

namespace ferrule::ops::generation {

struct BeamSettings {
  int64_t width;
  int32_t end_token;
  float length_penalty;
  /// Whether to stop as soon as `width` sequences have ended, even if a better one could follow.
  bool stops_early;
};

struct Beam {
  Tokens tokens;
  /// The sum of the tokens' log probabilities. Once it has ended, that is divided by its length to
  /// the power of the length penalty.
  float score;
  /// Which of the last step's beams it continues.
  int64_t parent = 0;
};

class Beams {
 public:
  Beams(const BeamSettings& settings, const Tokens& prompt);

  /// The beams that are still growing, of which there are always `width`.
  const std::vector<Beam>& open() const { return open_; }
  bool is_done() const { return is_done_; }

  /// Extends the beams by the best of `scores`, which has a row of at least two tokens for each,
  /// includes the beam's own score, and has no NaN.
  void extend(std::span<const float> scores);
  /// Keeps beams that are done as long as those of other prompts.
  void pad(int32_t token);
  /// The `width` best sequences, best first and without their end token.
  const std::vector<Beam>& finish();

 private:
  float penalized(float score, size_t length) const;
  void offer(const Tokens& tokens, float score);

  BeamSettings settings_;
  std::vector<Beam> open_;
  std::vector<Beam> ended_;
  bool is_done_ = false;
};

}  // namespace ferrule::ops::generation
