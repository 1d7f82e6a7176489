#include "ops/experts/routing.h"

#include <algorithm>
#include <cmath>

namespace ferrule::ops {
namespace {

/// A total order of the experts, which holds with NaN too.
bool ranks_before(const float* logits, int64_t a, int64_t b) {
  if (std::isnan(logits[a]) != std::isnan(logits[b])) return std::isnan(logits[a]);
  return std::isnan(logits[a]) || logits[a] == logits[b] ? a > b : logits[a] > logits[b];
}

/// The softmax of `chosen` among itself and the later choices that are within 2% of it.
float sparse_mixer_weight(const float* logits, int64_t experts, int64_t chosen) {
  constexpr float kMargin = 0.02F;  // Twice the jitter with which Phi-3.5-MoE was trained.
  const float best = logits[chosen];
  float sum = 0;
  for (int64_t expert = 0; expert < experts; ++expert) {
    const float logit = logits[expert];
    const bool is_far = (best - logit) / std::max(std::abs(logit), best) > kMargin;
    if (!is_far && !ranks_before(logits, expert, chosen)) sum += std::exp(logit - best);
  }
  return 1 / sum;
}

}  // namespace

void Router::choose(const float* logits, const float* given, int64_t experts, Route* routes) const {
  // An insertion sort of the best so far. Few experts get past the first comparison.
  for (int64_t expert = 0; expert < experts; ++expert) {
    int64_t at = std::min(expert, k);
    for (; at > 0 && ranks_before(logits, expert, routes[at - 1].expert); --at) {
      if (at < k) routes[at].expert = routes[at - 1].expert;
    }
    if (at < k) routes[at].expert = expert;
  }

  const float best = logits[routes[0].expert];
  double total = 0;
  for (Route* route = routes; route < routes + k; ++route) {
    if (given != nullptr) {
      route->weight = given[route->expert];
    } else if (is_sparse_mixer) {
      route->weight = sparse_mixer_weight(logits, experts, route->expert);
    } else {
      route->weight = std::exp(logits[route->expert] - best);
    }
    total += route->weight;
  }
  if (!normalizes) {
    if (given != nullptr || is_sparse_mixer) return;
    total = 0;
    for (int64_t expert = 0; expert < experts; ++expert) total += std::exp(logits[expert] - best);
  }
  for (Route* route = routes; total != 0 && route < routes + k; ++route) {
    route->weight = static_cast<float>(route->weight / total);
  }
}

}  // namespace ferrule::ops
