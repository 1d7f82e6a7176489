#include "ops/generation/scores.h"

#include <algorithm>
#include <cmath>

namespace ferrule::ops::generation {
namespace {

/// Forbids the tokens in [first, last) that the vocabulary has.
void forbid(std::span<float> scores, int64_t first, int64_t last) {
  last = std::min<int64_t>(last, std::ssize(scores));
  for (int64_t token = std::max<int64_t>(first, 0); token < last; ++token) {
    scores[token] = kForbidden;
  }
}

void forbid(std::span<float> scores, int64_t token) { forbid(scores, token, token + 1); }

void keep_only(std::span<float> scores, const int32_t* allowed) {
  for (size_t token = 0; token < scores.size(); ++token) {
    if (allowed[token] == 0) scores[token] = kForbidden;
  }
}

/// After Keskar et al. (2019). A token is penalized once, however often it has come.
void penalize_repeats(std::span<float> scores, Tokens seen, float penalty) {
  std::sort(seen.begin(), seen.end());
  seen.erase(std::unique(seen.begin(), seen.end()), seen.end());
  for (const int32_t token : seen) {
    if (token < 0 || token >= std::ssize(scores)) continue;
    float& score = scores[token];
    score = score < 0 ? score * penalty : score / penalty;
  }
}

void forbid_repeated_ngrams(std::span<float> scores, const Tokens& sequence, int64_t size) {
  for (int64_t first = 0; first <= std::ssize(sequence) - size; ++first) {
    if (std::equal(sequence.end() - (size - 1), sequence.end(), sequence.begin() + first)) {
      forbid(scores, sequence[first + size - 1]);
    }
  }
}

/// Whisper's rules (Radford et al., 2023): after the first, timestamps come in pairs; they never go
/// back; and one is due when together they are likelier than any other token.
void follow_timestamps(std::span<float> scores, const Tokens& sequence, int32_t end_token,
                       const TimestampTokens& special) {
  // One second, which is the latest that the first timestamp may be.
  constexpr int64_t kLatestStart = 50;
  const int64_t first_time = special.first_time;
  require(first_time > 0 && first_time < std::ssize(scores),
          "beginning_timestamp_token_id is {}, but the vocabulary has {} tokens", first_time,
          scores.size());
  const auto is_time = [&](int32_t token) { return token >= first_time; };
  const bool has_begun = std::any_of(sequence.begin(), sequence.end() - 1, is_time);

  forbid(scores, special.no_timestamps);
  forbid(scores, special.start_of_lm);
  if (has_begun) {
    for (const int32_t token :
         {special.start_of_transcript, special.translate, special.transcribe}) {
      forbid(scores, token);
    }
  } else {
    forbid(scores, first_time + kLatestStart + 1, INT64_MAX);
  }

  const bool is_unpaired =
      has_begun && is_time(sequence.back()) && !is_time(sequence[sequence.size() - 2]);
  if (is_unpaired) {
    forbid(scores, 0, end_token);
  } else if (is_time(sequence.back())) {
    forbid(scores, first_time, INT64_MAX);
  }
  const auto latest = std::find_if(sequence.rbegin(), sequence.rend(), is_time);
  if (latest != sequence.rend())
    forbid(scores, first_time, int64_t{*latest} + (is_unpaired ? 0 : 1));

  const auto split = static_cast<size_t>(first_time);
  if (log_sum_exp(scores.subspan(split)) > std::ranges::max(scores.first(split))) {
    forbid(scores, 0, first_time);
  }
}

}  // namespace

void ScoreRules::apply(std::span<float> scores, const Tokens& sequence, int64_t prompt,
                       bool is_first) const {
  const int64_t row = prompt * std::ssize(scores);
  if (repetition_penalty != 1) penalize_repeats(scores, sequence, repetition_penalty);
  if (no_repeat_ngram_size > 0) forbid_repeated_ngrams(scores, sequence, no_repeat_ngram_size);
  if (allowed != nullptr) keep_only(scores, allowed);
  if (allowed_first != nullptr && is_first) keep_only(scores, allowed_first + row);
  if (std::ssize(sequence) < min_length) forbid(scores, end_token);
  for (int64_t token = 0; token < std::ssize(scores); ++token) {
    float& score = scores[token];
    score /= temperature;
    if (present != nullptr) score -= static_cast<float>(present[row + token]) * presence_penalty;
    if (std::isnan(score)) score = -HUGE_VALF;
  }
  if (timestamps) follow_timestamps(scores, sequence, end_token, *timestamps);
}

float log_sum_exp(std::span<const float> scores) {
  const float largest = std::ranges::max(scores);
  if (std::isinf(largest)) return largest;
  double sum = 0;
  for (const float score : scores) sum += std::exp(score - largest);
  return largest + static_cast<float>(std::log(sum));
}

}  // namespace ferrule::ops::generation
