// What the steps of ops/attention/cached.h share. They are elastic, so they check all shapes here.
#pragma once

#include "backends/cpu/kernels/cached_attention.h"
#include "backends/cpu/steps/steps.h"
#include "ops/attention/cached.h"

namespace ferrule::cpu {

using runtime::ElasticLaunch;

/// A step whose work is done in run_elastic().
class ElasticStep : public runtime::Step {
 public:
  void run(const Launch& /*launch*/) const final {}
};

/// The heads of input 0, and their rotary embedding.
class NewTokens {
 public:
  NewTokens(const ElasticLaunch& launch, const ops::HeadRange& range, bool is_interleaved);

  /// `sequence` may be any if the batch is of one.
  const float* at(int64_t sequence, int64_t head, int64_t token) const {
    return data_ + (batch == 1 ? 0 : sequence) * sequence_step_ + head * head_step_ +
           token * token_step;
  }
  Rotation rotation(int64_t sequence, int64_t token) const;
  bool rotates() const { return positions_ != nullptr; }

  int64_t batch;
  int64_t heads;
  int64_t count;
  int64_t size;
  int64_t token_step;

 private:
  void read_rotation(const ElasticLaunch& launch);

  const float* data_;
  int64_t sequence_step_;
  int64_t head_step_;
  Rotation tables_;
  const int64_t* positions_ = nullptr;
  int64_t position_step_ = 0;
};

/// An int64 input with one element for each sequence, or one for all.
class PerSequence {
 public:
  PerSequence(const Tensor* input, int64_t batch);

  int64_t value_or(int64_t sequence, int64_t otherwise) const {
    return values_ == nullptr ? otherwise : values_[sequence * step_];
  }

 private:
  const int64_t* values_ = nullptr;
  int64_t step_ = 0;
};

/// Input `index`, which must be there and have this rank.
const Tensor& required_input(const ElasticLaunch& launch, size_t index, size_t rank);

}  // namespace ferrule::cpu
