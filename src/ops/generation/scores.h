// The logits processors of the search operators, which change the scores of one sequence's next
// token.
#pragma once

#include <cfloat>
#include <optional>
#include <span>

#include "ops/generation/decoder.h"

namespace ferrule::ops::generation {

/// The score of a token that must not be chosen. It is finite, as in ONNX Runtime.
constexpr float kForbidden = -FLT_MAX;

/// Whisper's special tokens. Those from `first_time` on are timestamps.
struct TimestampTokens {
  int32_t first_time;
  int32_t no_timestamps;
  int32_t start_of_lm;
  int32_t start_of_transcript;
  int32_t translate;
  int32_t transcribe;
};

struct ScoreRules {
  /// Applies the rules to the scores that follow `sequence`, which continues the prompt `prompt`.
  /// NaN becomes minus infinity, so that scores can be sorted.
  void apply(std::span<float> scores, const Tokens& sequence, int64_t prompt, bool is_first) const;

  int32_t end_token = -1;
  int64_t min_length = 0;
  int64_t no_repeat_ngram_size = 0;
  float repetition_penalty = 1;
  float temperature = 1;
  float presence_penalty = 0;
  // Null if not given. The last two have a row for each prompt.
  const int32_t* allowed = nullptr;
  const int32_t* allowed_first = nullptr;
  const int32_t* present = nullptr;
  std::optional<TimestampTokens> timestamps;
};

/// The logarithm of the sum of the exponentials.
float log_sum_exp(std::span<const float> scores);

}  // namespace ferrule::ops::generation
