#include "backends/cpu/steps/new_tokens.h"

namespace ferrule::cpu {

const Tensor& required_input(const ElasticLaunch& launch, size_t index, size_t rank) {
  const Tensor* input = launch.input(index);
  if (input == nullptr) fail(ErrorKind::InvalidModel, "input {} is missing", index);
  require(input->rank() == rank, "input {} must have rank {}, but its shape is {}", index, rank,
          input->shape());
  return *input;
}

NewTokens::NewTokens(const ElasticLaunch& launch, const ops::HeadRange& range, bool is_interleaved)
    : tables_{.is_interleaved = is_interleaved} {
  const bool is_merged = range.all > 0;
  const Tensor& x = required_input(launch, 0, is_merged ? 3 : 4);
  const Shape& shape = x.shape();
  batch = shape[0];
  heads = is_merged ? range.count : shape[1];
  count = shape[shape.size() - 2];
  size = is_merged ? ops::head_size(shape[2], range.all).value() : shape[3];
  token_step = shape.back();
  head_step_ = is_merged ? size : count * size;
  sequence_step_ = (is_merged ? range.all : heads) * count * size;
  data_ = x.size() == 0 ? nullptr : x.data<float>() + range.first * head_step_;
  if (launch.input(ops::kCosinesInput) != nullptr && count > 0) read_rotation(launch);
}

void NewTokens::read_rotation(const ElasticLaunch& launch) {
  const Tensor& cosines = required_input(launch, ops::kCosinesInput, 2);
  const Tensor& sines = required_input(launch, ops::kSinesInput, 2);
  const Tensor& positions = required_input(launch, ops::kPositionsInput, 2);
  require(sines.shape() == cosines.shape(), "sin_cache must have the shape {}, but is {}",
          cosines.shape(), sines.shape());
  tables_ = {cosines.data<float>(), sines.data<float>(), cosines.shape()[1],
             tables_.is_interleaved};
  require(2 * tables_.pairs <= size, "cos_cache rotates {} elements, but a head has only {}",
          2 * tables_.pairs, size);
  const int64_t rows = positions.shape()[0];
  require((rows == 1 || rows == batch) && positions.shape()[1] == count,
          "positions of shape {} do not fit {} sequences of {} tokens", positions.shape(), batch,
          count);
  positions_ = positions.data<int64_t>();
  position_step_ = rows == 1 ? 0 : count;
  for (const int64_t position : std::span(positions_, positions.size())) {
    require(position >= 0 && position < cosines.shape()[0],
            "the position {} is out of range for caches of {} rows", position, cosines.shape()[0]);
  }
}

Rotation NewTokens::rotation(int64_t sequence, int64_t token) const {
  if (!rotates()) return {};
  const int64_t offset = positions_[sequence * position_step_ + token] * tables_.pairs;
  return {tables_.cosines + offset, tables_.sines + offset, tables_.pairs, tables_.is_interleaved};
}

PerSequence::PerSequence(const Tensor* input, int64_t batch) {
  if (input == nullptr) return;
  require(input->size() == batch || input->rank() == 0,
          "there are {} sequence lengths for a batch of {}", input->size(), batch);
  values_ = input->data<int64_t>();
  step_ = input->rank() == 0 ? 0 : 1;
}

}  // namespace ferrule::cpu
