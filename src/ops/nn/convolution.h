// What Conv and DeformConv share: they differ only in how they sample the input.
#pragma once

#include <algorithm>

#include "base/function_ref.h"
#include "ops/nn/checks.h"
#include "ops/nn/im2col.h"
#include "ops/nn/image_shape.h"

namespace ferrule::ops {

/// Input 0 is the image and input 1 the filters.
class Convolution : public Operator {
 public:
  Convolution(const Node& node, size_t bias_input)
      : window_(node.attributes),
        groups_(count_attribute(node, "group", 1)),
        bias_input_(bias_input) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.common_type());
    infer_shape(rule);
  }

  void infer_shape(Inference& rule) const {
    const Dims& x = image_shape(rule, 0);
    const Dims& w = rule.shape(1, x.size());
    const Dim expected = w[1] * groups_;
    const bool overflows = w[1].is_constant() && expected.is_unknown();
    require(!differs(x[1], expected) && !overflows,
            "the input has {} channels, but the weights ({}) expect {}", x[1], w, expected);
    check_groups(w[0], groups_);
    if (rule.has(bias_input_)) {
      unify(rule.shape(bias_input_, 1)[0], w[0], "the numbers of biases and filters");
    }
    rule.set_shape(
        0, with_batch_and_channels(x[0], w[0], window_.output_sizes(spatial(x), spatial(w))));
  }

  double flops(Inference& rule) const override {
    const Shape w = rule.fact(1).sizes();
    return 2.0 * static_cast<double>(element_count(rule.output(0).sizes())) *
           static_cast<double>(product(w, 1, w.size()));
  }

 protected:
  /// One im2col tile: the output positions from `first` on of one image, for one group of input
  /// channels.
  struct Place {
    int64_t image;
    int64_t first;
    int64_t first_channel;
    int64_t channels;
  };

  int64_t groups() const { return groups_; }

  Window window(const Call& call) const {
    return window_.place(spatial(call.input(0).shape()), spatial(call.input(1).shape()));
  }

  /// Computes the output. `sample` fills an im2col tile with a row for each channel and tap. For
  /// each position it is called on the groups in order.
  template <class T>
  void convolve(Call& call, FunctionRef<void(const Place&, T*)> sample) const {
    const Shape& filters = call.input(1).shape();
    const Shape& shape = call.output(0).shape();
    const int64_t depth = product(filters, 1, filters.size());
    const int64_t plane = plane_size(shape);
    const int64_t per_group = filters[0] / groups_;
    const T* weights = call.read<T>(1);
    const T* bias = call.has(bias_input_) ? call.read<T>(bias_input_) : nullptr;
    T* y = call.write<T>(0);
    T* tile = call.scratch<T>(depth * kTileWidth);
    for (int64_t image = 0; image < shape[0]; ++image) {
      for (int64_t first = 0; first < plane; first += kTileWidth) {
        const int64_t count = std::min(kTileWidth, plane - first);
        for (int64_t group = 0; group < groups_; ++group) {
          sample({image, first, group * filters[1], filters[1]}, tile);
          for (int64_t filter = group * per_group; filter < (group + 1) * per_group; ++filter) {
            const auto sums = multiply_tile(weights + filter * depth, tile, depth);
            const double shift = bias == nullptr ? 0 : bias[filter];
            T* to = y + (image * shape[1] + filter) * plane + first;
            for (int64_t i = 0; i < count; ++i) to[i] = static_cast<T>(sums[i] + shift);
          }
        }
      }
    }
  }

 private:
  WindowAttributes window_;
  int64_t groups_;
  size_t bias_input_;
};

}  // namespace ferrule::ops
