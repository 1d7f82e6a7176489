#include "ops/generation/beams.h"

#include <algorithm>
#include <cmath>

namespace ferrule::ops::generation {
namespace {

/// The positions of the `count` largest scores, largest first, and the earlier of equals first.
std::vector<size_t> best_of(std::span<const float> scores, size_t count) {
  std::vector<size_t> best;
  for (size_t i = 0; i < scores.size(); ++i) {
    if (best.size() == count) {
      if (scores[i] <= scores[best.back()]) continue;
      best.pop_back();
    }
    const auto is_worse = [&](size_t other) { return scores[other] < scores[i]; };
    best.insert(std::find_if(best.begin(), best.end(), is_worse), i);
  }
  return best;
}

}  // namespace

Beams::Beams(const BeamSettings& settings, const Tokens& prompt)
    : settings_(settings), open_(settings.width, {prompt, -1e9F}) {
  // The beams start alike, so only one may count or all would take the same token.
  open_[0].score = 0;
}

void Beams::extend(std::span<const float> scores) {
  const size_t width = open_.size();
  const size_t vocabulary = scores.size() / width;
  // At most one candidate of each beam ends it, so twice as many always refill the beams.
  const std::vector<size_t> best = best_of(scores, 2 * width);
  std::vector<Beam> next;
  for (size_t rank = 0; next.size() < width; ++rank) {
    const size_t parent = best[rank] / vocabulary;
    const auto token = static_cast<int32_t>(best[rank] % vocabulary);
    if (token != settings_.end_token) {
      next.push_back({open_[parent].tokens, scores[best[rank]], static_cast<int64_t>(parent)});
      next.back().tokens.push_back(token);
    } else if (rank < width) {
      offer(open_[parent].tokens, scores[best[rank]]);
    }
  }
  is_done_ = ended_.size() == width &&
             (settings_.stops_early ||
              ended_.back().score >= penalized(scores[best[0]], open_[0].tokens.size()));
  open_ = std::move(next);
}

void Beams::pad(int32_t token) {
  for (int64_t i = 0; i < settings_.width; ++i) {
    open_[i].tokens.push_back(token);
    open_[i].parent = i;
  }
}

const std::vector<Beam>& Beams::finish() {
  if (!is_done_) {
    for (const Beam& beam : open_) offer(beam.tokens, beam.score);
  }
  is_done_ = true;
  return ended_;
}

float Beams::penalized(float score, size_t length) const {
  return score / std::pow(static_cast<float>(length), settings_.length_penalty);
}

void Beams::offer(const Tokens& tokens, float score) {
  score = penalized(score, tokens.size());
  const auto is_worse = [&](const Beam& other) { return other.score < score; };
  ended_.insert(std::find_if(ended_.begin(), ended_.end(), is_worse), {tokens, score});
  if (ended_.size() > open_.size()) ended_.pop_back();
}

}  // namespace ferrule::ops::generation
