// Choosing the algorithm of a convolution: by a formula, or by timing.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backends/cpu/steps/conv.h"

namespace ferrule::cpu {

/// The usual NHWC shapes of a layer, which may have unknown sizes.
struct UsualShapes {
  ir::Dims input;
  ir::Dims output;
};

/// The algorithms that are safe for these weights and worth considering, with the least estimated
/// time first.
std::vector<ConvAlgorithm> rank_algorithms(const ConvShape& conv, const ir::Constant& weights,
                                           const UsualShapes& usual, const Kernels& kernels);

/// Whether an algorithm is faster on the paired-product kernel.
bool gains_by_pairing(const ConvShape& conv, ConvAlgorithm algorithm, const UsualShapes& usual,
                      const Kernels& kernels);

/// Times algorithms, within a budget for all layers.
class Tuner {
 public:
  /// `model_bytes` of other weights pass through the caches between two runs of a layer.
  Tuner(const Kernels& kernels, Team& team, double seconds, size_t model_bytes);

  /// The fastest of `ranked` on the usual shapes, which must be known. It is the first unless
  /// another is clearly faster, and also if the time is up. The time left is shared with
  /// `layers_left` - 1 more layers.
  ConvAlgorithm fastest(const std::vector<ConvAlgorithm>& ranked, const ConvShape& conv,
                        const ir::Constant& weights, const UsualShapes& usual, size_t layers_left);

 private:
  using Clock = std::chrono::steady_clock;

  void evict();

  const Kernels& kernels_;
  Team& team_;
  std::chrono::duration<double> left_;
  std::vector<float> other_weights_;
  std::map<std::string, ConvAlgorithm> known_;
};

}  // namespace ferrule::cpu
