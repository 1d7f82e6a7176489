// Fused attention. Heads are read and written by stride.
#pragma once

#include <vector>

#include "backends/cpu/steps/batches.h"
#include "backends/cpu/steps/steps.h"
#include "ops/fused/fused.h"
#include "ops/geometry.h"

namespace ferrule::cpu {

struct AttentionProblem {
  AttentionProblem(const Binding& binding, std::vector<ops::Matrices> matrices);

  /// One head's part of each operand. The keys have a column for each key.
  struct Head {
    const float* queries;
    MatrixView keys;
    MatrixView values;
    float* results;
    const float* mask;
    const float* fill;
  };
  Head head(const Launch& launch, int64_t number) const;

  const ops::Matrices& q() const { return operands[0]; }
  const ops::Matrices& k() const { return operands[1]; }
  const ops::Matrices& v() const { return operands[2]; }
  const ops::Matrices& y() const { return operands[3]; }
  const ops::Matrices& mask() const { return operands[4]; }
  const ops::Matrices& fill() const { return operands[5]; }

  std::vector<ops::Matrices> operands;
  Shape batch;
  std::vector<Ints> batch_strides;
  int64_t heads;
  ops::AttentionScale scale;
  bool zero_nan;
  bool hides;
  int threads;
};

/// Whether the scores of a head of these sizes should be paired products.
bool gains_by_pairing(int64_t queries, int64_t keys, int64_t depth, const Kernels& kernels);

/// With a query in each SIMD lane; see kernels/attention.h.
StepPtr bind_attention_by_lanes(AttentionProblem problem, const Kernels& kernels);
/// With a row of scores for each query. It suits queries too few to fill the lanes.
StepPtr bind_attention_by_rows(AttentionProblem problem, const Kernels& kernels, bool in_bfloat16);

}  // namespace ferrule::cpu
