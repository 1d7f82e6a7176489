// One linear layer of every expert, whose weights are expanded a few columns at a time.
#pragma once

#include <cstdint>
#include <span>

#include "ops/inference.h"

namespace ferrule::ops {

/// The elements of a node's inputs; null where omitted.
using InputData = std::span<const void* const>;

/// Where a layer's tensors are among a node's inputs, and how its weights are stored.
struct ProjectionInputs {
  static constexpr size_t kNone = SIZE_MAX;

  const char* name;
  size_t weights;
  size_t bias;
  size_t scales = kNone;
  size_t zeros = kNone;
  /// 0 if the weights are floats.
  int bits = 0;
  /// The weights that share a scale; 0 if the shape of the scales tells.
  int64_t block = 0;

  /// Throws unless the tensors fit these sizes. A column is the weights of one output.
  void check(const Inference& rule, const Dim& experts, const Dim& columns, const Dim& depth) const;
};

class ExpertProjection {
 public:
  /// `types` has the type of each input, and Undefined for an omitted one. `blocks` is the size of
  /// the third axis of the scales, or 0 if they have none.
  ExpertProjection(const ProjectionInputs& inputs, std::span<const DataType> types, int64_t columns,
                   int64_t depth, int64_t blocks);

  int64_t columns() const { return columns_; }
  int64_t depth() const { return depth_; }

  /// The float32 weights of `count` columns from `first` on. They are in `buffer`, unless the model
  /// stores them as float32.
  const float* weights(InputData data, int64_t expert, int64_t first, int64_t count,
                       float* buffer) const;
  /// Writes the biases of those columns, which are zeros if there are none.
  void biases(InputData data, int64_t expert, int64_t first, int64_t count, float* to) const;

 private:
  void dequantize(InputData data, int64_t expert, int64_t column, float* to) const;

  ProjectionInputs inputs_;
  DataType weight_type_;
  DataType bias_type_;
  DataType scale_type_;
  bool has_zeros_;
  int64_t columns_;
  int64_t depth_;
  int64_t blocks_;
};

}  // namespace ferrule::ops
