// One run of GroupedAttention, with its shapes checked. No head is repeated, and only the keys
// within reach are read.
#pragma once

#include "backends/cpu/steps/new_tokens.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {

class GroupedProblem {
 public:
  /// The keys from `first` up to `last`.
  struct Range {
    int64_t first;
    int64_t last;
  };

  /// A mask or a fill, which broadcasts along all but the keys.
  struct Bias {
    const float* data = nullptr;
    int64_t sequence_step = 0;
    int64_t head_step = 0;
    int64_t query_step = 0;

    const float* row(int64_t sequence, int64_t head, int64_t query) const {
      return shifted(data, sequence * sequence_step + head * head_step + query * query_step);
    }
  };

  GroupedProblem(ElasticLaunch& launch, const NewTokens& queries,
                 const ops::GroupedSettings& settings);

  /// The position of a sequence's first query.
  int64_t start(int64_t sequence) const;
  int64_t length(int64_t sequence) const;
  /// What the queries from `first` up to `last` see between them.
  Range reach(int64_t sequence, int64_t first, int64_t last) const;

  const float* keys_of(int64_t sequence, int64_t shared_head) const;
  const float* values_of(int64_t sequence, int64_t shared_head) const;
  float* result(int64_t sequence, int64_t head, int64_t query) const;
  float sink(int64_t head) const;

  const NewTokens& queries;
  const ops::GroupedSettings& settings;
  ops::AttentionScale scale;
  int64_t batch;
  int64_t shared_heads;
  int64_t group;  ///< The query heads of each shared head.
  int64_t width;  ///< Of a value.
  int64_t result_step;
  Bias mask;
  Bias fill;

 private:
  Bias read_bias(const Tensor* given, Tensor& expanded);

  const Tensor& keys_;
  const Tensor& values_;
  int64_t key_count_;
  PerSequence starts_;
  PerSequence lengths_;
  const float* sinks_ = nullptr;
  float* results_ = nullptr;
  Tensor expanded_mask_;
  Tensor expanded_fill_;
};

/// For the few queries of a decoding step; see kernels/cached_attention.h.
void attend_by_spans(const GroupedProblem& problem, ElasticLaunch& launch, const Kernels& kernels);
/// For a prompt, with a query in each SIMD lane; see kernels/attention.h.
void attend_by_blocks(const GroupedProblem& problem, ElasticLaunch& launch, const Kernels& kernels);

}  // namespace ferrule::cpu
