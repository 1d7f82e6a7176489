// The GEMMs of Winograd's F(4x4, 3x3) on weights that are stored untransformed; see
// CompactWinograd. A pass over the channels computes one row of the 6 x 6 planes, for four tiles.
// The transform is that of winograd.cpp, but its constant factors are applied to the sums.
#include "backends/cpu/kernels/simd/vectors.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

constexpr int kCompactSide = 6;
constexpr int kCompactTiles = CompactWinograd::kTiles;
constexpr int64_t kCompactChannelSize = CompactWinograd::kTaps * kLanes;

/// g0 + p g1 + p^2 g2 at the point p of index `kPoint`: 0, 1, -1, 2, -2 or infinity.
template <int kPoint>
FERRULE_INLINE Vector taps_at(Vector g0, Vector g1, Vector g2) {
  if constexpr (kPoint == 0) return g0;
  if constexpr (kPoint == 1) return g0 + g2 + g1;
  if constexpr (kPoint == 2) return g0 + g2 - g1;
  if constexpr (kPoint == 3) return hn::MulAdd(g1, splat(2), hn::MulAdd(g2, splat(4), g0));
  if constexpr (kPoint == 4) return hn::NegMulAdd(g1, splat(2), hn::MulAdd(g2, splat(4), g0));
  return g2;
}

struct CompactPass {
  int64_t channel;
  int64_t channels;
  int64_t tile;
  uintptr_t ahead;
  int64_t ahead_step;
};

template <int kRow>
__attribute__((flatten, noinline)) void multiply_plane_row(const CompactWinograd& task,
                                                           CompactPass& pass) {
  constexpr double kFactors[kCompactSide] = {1.0 / 4, -1.0 / 6, -1.0 / 6, 1.0 / 24, 1.0 / 24, 1};
  const int64_t tiles = smaller(kCompactTiles, task.tiles - pass.tile);
  Vector sums[kCompactSide][kCompactTiles];
  const float* inputs[kCompactSide];
  int64_t offsets[kCompactTiles];
  FERRULE_UNROLL
  for (int j = 0; j < kCompactSide; ++j) {
    inputs[j] = task.inputs + (kRow * kCompactSide + j) * task.input_plane_step +
                pass.tile * task.input_tile_step + pass.channel;
    FERRULE_UNROLL
    for (int t = 0; t < kCompactTiles; ++t) {
      sums[j][t] = zero();
      offsets[t] = t == 0 ? 0 : opaque(smaller(t, tiles - 1) * task.input_tile_step);
    }
  }
  const float* taps = task.weights + pass.channel * kCompactChannelSize;
  const float* const end = taps + pass.channels * kCompactChannelSize;
  uintptr_t ahead = pass.ahead;
  const int64_t ahead_step = pass.ahead_step;
  for (; taps != end; taps = opaque(taps + kCompactChannelSize)) {
    // NOLINTBEGIN(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const char*>(ahead), 0, 2);
    __builtin_prefetch(reinterpret_cast<const char*>(ahead + 64), 0, 2);
    // NOLINTEND(performance-no-int-to-ptr)
    ahead = opaque(ahead + ahead_step);
    Vector g[3];
    FERRULE_UNROLL
    for (int x = 0; x < 3; ++x) {
      g[x] = taps_at<kRow>(load(taps + x * kLanes), load(taps + (3 + x) * kLanes),
                           load(taps + (6 + x) * kLanes));
    }
    const auto multiply = [&]<int kColumn>() __attribute__((always_inline)) {
      const Vector weight = taps_at<kColumn>(g[0], g[1], g[2]);
      FERRULE_UNROLL
      for (int t = 0; t < kCompactTiles; ++t) {
        accumulate_scalar(sums[kColumn][t], inputs[kColumn] + offsets[t], weight);
      }
      inputs[kColumn] = opaque(inputs[kColumn] + 1);
    };
    multiply.template operator()<0>();
    multiply.template operator()<5>();
    multiply.template operator()<1>();
    multiply.template operator()<2>();
    multiply.template operator()<3>();
    multiply.template operator()<4>();
  }
  pass.ahead = ahead;
  FERRULE_UNROLL
  for (int j = 0; j < kCompactSide; ++j) {
    const Vector factor = splat(static_cast<float>(kFactors[kRow] * kFactors[j]));
    FERRULE_UNROLL
    for (int t = 0; t < kCompactTiles; ++t) {
      if (t >= tiles) continue;
      float* to = task.outputs + (kRow * kCompactSide + j) * task.output_plane_step +
                  (pass.tile + t) * task.output_tile_step;
      store(hn::MulAdd(sums[j][t], factor, pass.channel == 0 ? zero() : load(to)), to);
    }
  }
}

}  // namespace

void compact_winograd(const CompactWinograd& task) {
  // The weights of this many channels stay in the L2 cache between passes, beside the next ones.
  constexpr int64_t kMostChannels = 256;
  const int64_t passes = kCompactSide * ((task.tiles + kCompactTiles - 1) / kCompactTiles);
  const int64_t ahead_step = (kCompactChannelSize * int64_t{sizeof(float)} + passes - 1) / passes;
  for (int64_t channel = 0; channel < task.channels; channel += kMostChannels) {
    const int64_t channels = smaller(kMostChannels, task.channels - channel);
    const float* next = task.weights + (channel + channels) * kCompactChannelSize;
    CompactPass pass{channel, channels, 0, reinterpret_cast<uintptr_t>(next), ahead_step};
    for (; pass.tile < task.tiles; pass.tile += kCompactTiles) {
      multiply_plane_row<0>(task, pass);
      multiply_plane_row<1>(task, pass);
      multiply_plane_row<2>(task, pass);
      multiply_plane_row<3>(task, pass);
      multiply_plane_row<4>(task, pass);
      multiply_plane_row<5>(task, pass);
    }
  }
}

}  // namespace ferrule::cpu::FERRULE_TARGET
