#include "graph/quantized_tensor.h"

#include "base/convert.h"
#include "base/shapes.h"

namespace ferrule::ir {

Tensor QuantizedTensor::dequantized() const {
  Tensor result = converted(values, DataType::Float32);
  const int64_t run = params.size() == 1
                          ? values.size()
                          : ferrule::product(values.shape(), axis + 1, values.rank());
  auto* element = result.data<float>();
  for (const float* end = element + result.size(); element != end;) {
    for (const auto [scale, zero_point] : params) {
      const auto zero = static_cast<float>(zero_point);
      for (int64_t i = 0; i < run; ++i, ++element) *element = (*element - zero) * scale;
    }
  }
  return result;
}

float QuantizedTensor::dequantized_at(int64_t index) const {
  const Shape& shape = values.shape();
  const auto [scale, zero_point] =
      params_of(index / ferrule::product(shape, axis + 1, shape.size()) % shape[axis]);
  return (element_as<float>(values, index) - static_cast<float>(zero_point)) * scale;
}

}  // namespace ferrule::ir
