// Choosing a sequence's next token from its logits.
#pragma once

#include <random>
#include <span>

#include "backends/cpu/kernels/kernels.h"
#include "ferrule/text.h"

namespace ferrule::text {

/// Throws, naming the option, for a value that makes no sense.
void check_options(const GenerateOptions& options);

class Sampler {
 public:
  /// The options must outlive the sampler.
  explicit Sampler(const GenerateOptions& options);

  /// `tokens` is the sequence so far. The logits are overwritten.
  int64_t choose(std::span<float> logits, std::span<const int64_t> tokens, bool is_first);

 private:
  void penalize(std::span<float> logits, std::span<const int64_t> tokens) const;
  int64_t likeliest(std::span<const float> logits) const;
  int64_t draw(std::span<float> logits, float largest);

  const GenerateOptions& options_;
  const cpu::Kernels& kernels_;
  std::mt19937_64 random_;
};

}  // namespace ferrule::text
