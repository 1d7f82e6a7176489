// Checking that a rewritten model still computes the same.
#pragma once

#include <optional>
#include <string>

#include "ferrule/engine.h"
#include "graph/model.h"

namespace ferrule::tools {

struct VerifyOptions {
  /// Inputs that are not given here are random, with their shapes from `shapes` if it has them.
  Values inputs;
  Shapes shapes;
  /// As a fraction of each output's largest value. If empty, the usual rounding error is allowed.
  std::optional<double> tolerance;
  int threads = 0;
};

struct Verdict {
  /// Why the original could not be run, so that nothing was compared.
  std::string obstacle;
  /// How the rewritten model differs or fails. Empty if it agrees.
  std::string difference;
  /// The shapes of each sample that was compared, and the largest relative error in them.
  std::vector<Shapes> samples;
  double error = 0;
};

/// Runs both models on a sample, and on a second one of other sizes if they have dynamic
/// dimensions. Unlike an engine's graph, neither is simplified first, because a faulty rewrite
/// would then affect both alike. Where both quantize a tensor, it is compared before quantization,
/// and both continue from the original's quantized values.
Verdict verify(const ir::Model& original, const ir::Model& rewritten, const VerifyOptions& options);

}  // namespace ferrule::tools
