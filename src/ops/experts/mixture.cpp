#include "ops/experts/mixture.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace ferrule::ops {
namespace {

/// An expert takes at most this many tokens at a time, which bounds the scratch memory.
constexpr int64_t kMostExpertTokens = 64;
/// Columns are expanded in bands of about this many weights, which stay in the L1 cache while the
/// tokens pass by.
constexpr int64_t kBandWeights = 4096;
constexpr int64_t kMostBandColumns = 32;
/// The fewest multiplications that are worth handing to another thread.
constexpr int64_t kProductsPerTask = 1 << 15;

/// Some of the tokens that are routed to one expert.
struct ExpertBatch {
  int64_t expert = 0;
  int64_t size = 0;
  std::array<int64_t, kMostExpertTokens> tokens{};
  std::array<float, kMostExpertTokens> weights{};
};

/// Applies the expert's `layer`. The first layers read the tokens' rows of `x`, and write one row
/// of `y` after another. The last reads such rows, and adds its weighted results to the tokens'.
void project_batch(const Mixture& mixture, const ExpertProjection& layer, const ExpertBatch& batch,
                   const float* x, float* y, const Mixture::Work& work) {
  const bool is_last = &layer == &mixture.fc2;
  const int64_t depth = layer.depth();
  const int64_t columns = layer.columns();
  const int64_t band = std::clamp<int64_t>(kBandWeights / depth, 1, kMostBandColumns);
  const int64_t grain = ceil_div(kProductsPerTask, depth * batch.size);
  work.team.for_ranges(columns, grain, [&](int64_t first, int64_t last, int thread) {
    float* buffer = work.buffers + thread * mixture.buffer_floats();
    std::array<float, kMostBandColumns> biases{};
    std::array<float, kMostBandColumns> sums{};
    for (int64_t column = first; column < last; column += band) {
      const int64_t count = std::min(band, last - column);
      const float* weights = layer.weights(work.data, batch.expert, column, count, buffer);
      layer.biases(work.data, batch.expert, column, count, biases.data());
      for (int64_t row = 0; row < batch.size; ++row) {
        const int64_t token = batch.tokens[row];
        work.gemv(x + (is_last ? row : token) * depth, weights, depth, depth, count, sums.data());
        float* to = y + (is_last ? token : row) * columns + column;
        for (int64_t i = 0; i < count; ++i) {
          const float result = sums[i] + biases[i];
          to[i] = is_last ? to[i] + batch.weights[row] * result : result;
        }
      }
    }
  });
}

void run_expert(const Mixture& mixture, const ExpertBatch& batch, float* scratch,
                const Mixture::Work& work) {
  using Fusion = ExpertActivation::Fusion;
  const int64_t width = mixture.fc2.depth();
  float* activated = scratch;
  float* gates = activated + batch.size * width;
  project_batch(mixture, mixture.fc1, batch, work.x, gates, work);
  const Fusion fusion = mixture.activation.fusion;
  const int64_t step = fusion == Fusion::Interleaved ? 2 : 1;
  float* linear = nullptr;
  if (mixture.fc3) {
    linear = gates + batch.size * width;
    project_batch(mixture, *mixture.fc3, batch, work.x, linear, work);
  } else if (fusion != Fusion::None) {
    linear = gates + (fusion == Fusion::Interleaved ? 1 : width);
  }
  const int64_t grain = ceil_div(kProductsPerTask / 16, width);
  work.team.for_ranges(batch.size, grain, [&](int64_t first, int64_t last, int) {
    for (int64_t row = first; row < last; ++row) {
      for (int64_t i = 0, at = row * mixture.fc1.columns(); i < width; ++i, at += step) {
        activated[row * width + i] =
            mixture.activation(gates[at], linear == nullptr ? 1 : linear[at]);
      }
    }
  });
  project_batch(mixture, mixture.fc2, batch, activated, work.y, work);
}

float swish_of(float x, float alpha) { return x / (1 + std::exp(-alpha * x)); }

}  // namespace

// Each minimum and maximum has the value first, so that a NaN passes through it.
float ExpertActivation::operator()(float gate, float linear) const {
  switch (kind) {
    case Kind::Relu:
      return std::max(gate, 0.0F) * linear;
    case Kind::Relu2:
      return std::max(gate, 0.0F) * std::max(gate, 0.0F) * linear;
    case Kind::Silu:
      return swish_of(gate, 1) * linear;
    case Kind::Gelu:
    case Kind::GeGlu:
      // The tanh approximation, since (1 + tanh(z)) / 2 is sigmoid(2 z).
      return swish_of(gate, 1.5957691F * (1 + 0.044715F * gate * gate)) * linear;
    case Kind::SwiGlu:
      gate = limits_after_activation ? std::min(swish_of(gate, alpha), limit)
                                     : swish_of(std::min(gate, limit), alpha);
      return gate * (std::max(std::min(linear, limit), -limit) + beta);
    case Kind::Identity:
      break;
  }
  return gate * linear;
}

uint64_t Mixture::scratch_bytes() const {
  const uint64_t routes = element_count(Shape{tokens, router.k});
  const uint64_t floats = element_count(Shape{std::min(tokens, kMostExpertTokens), 3, fc2.depth()});
  return routes * (sizeof(Route) + sizeof(int64_t)) + experts * sizeof(int64_t) +
         floats * sizeof(float);
}

int64_t Mixture::buffer_floats() const {
  return round_up(std::max({kBandWeights, fc1.depth(), fc2.depth()}), 16);
}

void Mixture::run(const Work& work) const {
  // Each expert has a linked list of its routes, which ends with -1.
  auto* routes = reinterpret_cast<Route*>(work.scratch);
  auto* next = reinterpret_cast<int64_t*>(routes + tokens * router.k);
  int64_t* heads = next + tokens * router.k;
  auto* floats = reinterpret_cast<float*>(heads + experts);
  std::fill_n(heads, experts, -1);
  for (int64_t token = tokens - 1; token >= 0; --token) {
    const float* given =
        work.route_weights == nullptr ? nullptr : work.route_weights + token * experts;
    router.choose(work.logits + token * experts, given, experts, routes + token * router.k);
    for (int64_t route = token * router.k; route < (token + 1) * router.k; ++route) {
      next[route] = heads[routes[route].expert];
      heads[routes[route].expert] = route;
    }
  }

  std::fill_n(work.y, tokens * fc2.columns(), 0);
  ExpertBatch batch;
  for (; batch.expert < experts; ++batch.expert) {
    for (int64_t route = heads[batch.expert]; route >= 0; route = next[route]) {
      batch.tokens[batch.size] = route / router.k;
      batch.weights[batch.size] = routes[route].weight;
      if (++batch.size == kMostExpertTokens || next[route] < 0) {
        run_expert(*this, batch, floats, work);
        batch.size = 0;
      }
    }
  }
}

}  // namespace ferrule::ops
