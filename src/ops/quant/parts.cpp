#include "ops/quant/parts.h"

#include "ops/fused/channels_last.h"

namespace ferrule::ops::quant {
namespace {

size_t image_rank(const Variable* image) {
  require(image->fact.shape && image->fact.shape->size() >= 3,
          "an image needs a batch, channels and a spatial axis, but this is a {}", image->fact);
  return image->fact.shape->size();
}

}  // namespace

Variable* required(const Variables& inputs, size_t index) {
  if (index >= inputs.size() || inputs[index] == nullptr) {
    fail(ErrorKind::InvalidModel, "input {} is missing", index);
  }
  return inputs[index];
}

Variable* dequantized(Builder& add, const Variables& inputs, size_t first) {
  return add("DequantizeLinear",
             {required(inputs, first), add.cast(required(inputs, first + 1), DataType::Float32),
              first + 2 < inputs.size() ? inputs[first + 2] : nullptr});
}

Variable* quantized(Builder& add, Variable* value, const Variables& inputs, size_t first,
                    DataType type) {
  Variable* zero = inputs[first + 1] == nullptr ? add.scalar(0, type) : inputs[first + 1];
  return add("QuantizeLinear", {value, add.cast(required(inputs, first), DataType::Float32), zero});
}

Variable* channels_first(Builder& add, Variable* image) {
  return add.transpose(image, channels_permutation(image_rank(image), /*to_last=*/false));
}

Variable* channels_last(Builder& add, Variable* image) {
  return add.transpose(image, channels_permutation(image_rank(image), /*to_last=*/true));
}

}  // namespace ferrule::ops::quant
