// LayerNormalization and RMSNormalization, which normalise the last axes.
#include "ops/nn/moments.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

/// A scale or a bias, laid out so that each row of the input has a contiguous row of it.
template <class T>
struct RowParameter {
  const T* elements = nullptr;
  int64_t row_stride = 0;

  RowParameter(Call& call, size_t input, size_t axis) {
    if (!call.has(input)) return;
    const Shape& shape = call.input(0).shape();
    const Ints strides = broadcast_strides(call.input(input).shape(), shape);
    const int64_t length = product(shape, axis, shape.size());
    for (size_t i = 0; i < axis; ++i) {
      if (strides[i] != 0) row_stride = length;
    }
    elements = call.read<T>(input);
    const int64_t count = row_stride == 0 ? length : call.input(0).size();
    if (call.input(input).size() == count) return;
    T* expanded = call.scratch<T>(count);
    Ints index = filled(shape.size(), 0);
    for (int64_t i = 0; i < count; ++i, next_index(index, shape)) {
      expanded[i] = elements[offset_of(index, strides)];
    }
    elements = expanded;
  }
};

class LayerNormalization final : public Operator {
 public:
  LayerNormalization(const Node& node, bool centres)
      : centres_(centres),
        axis_(node.attributes.integer("axis", -1)),
        epsilon_(node.attributes.real("epsilon", 1e-5F)),
        statistics_type_(data_type_from_number(node.attributes.integer("stash_type", 1))) {
    require(is_floating(statistics_type_), "stash_type must be a floating-point type, not {}",
            statistics_type_);
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(centres_ ? 0 : 1));
    for (const size_t output : {1, 2}) rule.set_type(output, statistics_type_);
    const Dims& x = rule.shape(0);
    rule.set_shape(0, x);
    Dims reduced = x;
    for (size_t axis = normalize_axis(axis_, x.size()); axis < x.size(); ++axis) reduced[axis] = 1;
    for (const size_t output : {1, 2}) rule.set_shape(output, reduced);
    for (const size_t input : {1, 2}) {
      if (input == 2 && !rule.has(input)) continue;
      require(!differs(broadcast(x, rule.shape(input)), x),
              "the {} has the shape {}, which cannot be broadcast to the input's {}",
              input == 1 ? "scale" : "bias", rule.shape(input), x);
    }
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const size_t axis = normalize_axis(axis_, shape.size());
    const int64_t rows = product(shape, 0, axis);
    const int64_t length = product(shape, axis, shape.size());
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      const RowParameter<T> scales(call, 1, axis);
      const RowParameter<T> biases(call, 2, axis);
      T* y = call.write<T>(0);
      T* means = call.wants(1) ? call.write<T>(1) : nullptr;
      T* factors = call.wants(2) ? call.write<T>(2) : nullptr;
      for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
        const Moments moments =
            centres_ ? moments_of(x, {length}) : Moments{0, mean_square(x, {length}, 0)};
        const double factor = moments.inverse_deviation(epsilon_);
        const T* scale = scales.elements + row * scales.row_stride;
        const T* bias = biases.elements + row * biases.row_stride;
        for (int64_t i = 0; i < length; ++i) {
          const double scaled = (x[i] - moments.mean) * factor * scale[i];
          y[i] = static_cast<T>(bias == nullptr ? scaled : scaled + bias[i]);
        }
        if (means != nullptr) means[row] = static_cast<T>(moments.mean);
        if (factors != nullptr) factors[row] = static_cast<T>(factor);
      }
    });
  }

 private:
  bool centres_;  ///< Whether it subtracts the mean.
  int64_t axis_;
  double epsilon_;
  DataType statistics_type_;
};

const Registration kLayerNormalizationOperators{
    {"LayerNormalization", make<LayerNormalization, true>},
    {"RMSNormalization", make<LayerNormalization, false>},
};

}  // namespace
}  // namespace ferrule::ops
