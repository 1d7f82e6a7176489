#include "text/sampler.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/machine.h"
#include "base/check.h"

namespace ferrule::text {
namespace {

struct Candidate {
  float probability;
  int64_t token;
};

bool is_likelier(const Candidate& a, const Candidate& b) {
  return a.probability > b.probability || (a.probability == b.probability && a.token < b.token);
}

double total_of(std::span<const Candidate> candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.probability;
  return total;
}

/// Nucleus sampling (Holtzman et al., 2020).
void keep_nucleus(std::vector<Candidate>& candidates, double share) {
  const double total = total_of(candidates);
  // Those below this are outside the nucleus even all together, so they need no sorting.
  const double least = (1 - share) * total / static_cast<double>(candidates.size() + 1);
  std::erase_if(candidates, [&](const Candidate& each) { return each.probability < least; });
  std::ranges::sort(candidates, is_likelier);
  size_t count = 0;
  for (double sum = 0; count < candidates.size() && sum < share * total; ++count) {
    sum += candidates[count].probability;
  }
  candidates.resize(std::max<size_t>(count, 1));
}

void suppress(std::span<float> logits, std::span<const int64_t> tokens) {
  for (const int64_t token : tokens) {
    if (token >= 0 && token < std::ssize(logits)) logits[token] = -INFINITY;
  }
}

}  // namespace

void check_options(const GenerateOptions& options) {
  require(options.max_tokens >= 0, "max_tokens is {}, but must be 0 or more", options.max_tokens);
  require(options.temperature >= 0 && std::isfinite(options.temperature),
          "temperature is {}, but must be positive, or 0 for greedy", options.temperature);
  require(options.top_k >= 0, "top_k is {}, but must be positive, or 0 for all", options.top_k);
  require(options.top_p > 0 && options.top_p <= 1, "top_p is {}, but must be above 0 and at most 1",
          options.top_p);
  require(options.repetition_penalty > 0 && std::isfinite(options.repetition_penalty),
          "repetition_penalty is {}, but must be positive; 1 is none", options.repetition_penalty);
  require(options.max_batch > 0, "max_batch is {}, but must be 1 or more", options.max_batch);
}

Sampler::Sampler(const GenerateOptions& options)
    : options_(options),
      kernels_(cpu::choose_kernels({})),
      random_(options.seed ? *options.seed : std::random_device()()) {}

int64_t Sampler::choose(std::span<float> logits, std::span<const int64_t> tokens, bool is_first) {
  if (options_.repetition_penalty != 1) penalize(logits, tokens);
  suppress(logits, options_.suppressed_tokens);
  if (is_first) suppress(logits, options_.suppressed_first_tokens);
  const int64_t best = likeliest(logits);
  return options_.temperature == 0 || std::isinf(logits[best]) ? best : draw(logits, logits[best]);
}

void Sampler::penalize(std::span<float> logits, std::span<const int64_t> tokens) const {
  const auto penalty = static_cast<float>(options_.repetition_penalty);
  std::vector<bool> is_done(logits.size());
  for (const int64_t token : tokens) {
    if (token >= std::ssize(logits) || is_done[token]) continue;
    is_done[token] = true;
    logits[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
  }
}

int64_t Sampler::likeliest(std::span<const float> logits) const {
  constexpr int64_t kBlock = 512;
  float largest = -INFINITY;
  int64_t block = 0;
  for (int64_t at = 0; at < std::ssize(logits); at += kBlock) {
    const float own = kernels_.largest(&logits[at], std::min(kBlock, std::ssize(logits) - at));
    require(!std::isnan(own), "the model's logits hold NaN. Check its weights, or export it again");
    if (own <= largest) continue;
    largest = own;
    block = at;
  }
  const auto found = std::find(logits.begin() + block, logits.end(), largest);
  require(largest > -INFINITY && found != logits.end(),
          "no token can come next: all are suppressed or impossible");
  return found - logits.begin();
}

int64_t Sampler::draw(std::span<float> logits, float largest) {
  for (float& logit : logits) logit = static_cast<float>((logit - largest) / options_.temperature);
  const auto count = std::ssize(logits);
  kernels_.softmax(
      {.x = logits.data(), .y = logits.data(), .rows = 1, .count = count, .step = count});
  std::vector<Candidate> candidates;
  candidates.reserve(count);
  for (int64_t token = 0; token < count; ++token) {
    if (logits[token] > 0) candidates.push_back({logits[token], token});
  }
  if (options_.top_k > 0 && options_.top_k < std::ssize(candidates)) {
    std::ranges::partial_sort(candidates, candidates.begin() + options_.top_k, is_likelier);
    candidates.resize(options_.top_k);
  }
  if (options_.top_p < 1) keep_nucleus(candidates, options_.top_p);
  // The standard library's distributions differ between systems, and a seed must not.
  double rest = std::ldexp(static_cast<double>(random_() >> 11), -53) * total_of(candidates);
  for (const Candidate& candidate : candidates) {
    rest -= candidate.probability;
    if (rest < 0) return candidate.token;
  }
  return candidates.back().token;
}

}  // namespace ferrule::text
