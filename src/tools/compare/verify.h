// Checking that a rewritten model still computes the same.
#pragma once

#include <optional>
#include <string>

#include "ferrule/engine.h"
#include "graph/model.h"

namespace ferrule::tools {

struct VerifyOptions {
  /// Those that are not given are random, in `shapes` if that has them.
  Values inputs;
  Shapes shapes;
  /// As a fraction of each output's largest value. Empty for what is usual for its type.
  std::optional<double> tolerance;
  int threads = 0;
};

struct Verdict {
  /// Why the original could not be run, so that nothing was compared.
  std::string obstacle;
  /// What went wrong with the other model.
  std::string difference;
  /// The shapes of each sample that was compared, and the largest relative error in them.
  std::vector<Shapes> samples;
  double error = 0;
};

/// Runs both on sample input, and on a second sample of other sizes where some are free. Neither is
/// simplified first, as an engine's graph is, or a faulty rewrite would spoil both alike. Where
/// both quantize a tensor, it is compared before that, and both go on from the original's result.
Verdict verify(const ir::Model& original, const ir::Model& rewritten, const VerifyOptions& options);

}  // namespace ferrule::tools
