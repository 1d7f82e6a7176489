#include <algorithm>

#include "ops/nn/checks.h"
#include "ops/nn/im2col.h"
#include "ops/nn/image_shape.h"
#include "ops/nn/transposed_window.h"

namespace ferrule::ops {
namespace {

class ConvTranspose final : public Operator {
 public:
  explicit ConvTranspose(const Node& node)
      : window_(node.attributes), groups_(count_attribute(node, "group", 1)) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.common_type());
    const Dims& x = image_shape(rule, 0);
    const Dims& w = rule.shape(1, x.size());
    check_groups(unify(x[1], w[0], "the channels of the input and of the weights"), groups_);
    const Dim channels = w[1] * groups_;
    if (rule.has(2)) {
      unify(rule.shape(2, 1)[0], channels, "the numbers of biases and output channels");
    }
    rule.set_shape(
        0, with_batch_and_channels(x[0], channels, window_.output_sizes(spatial(x), spatial(w))));
  }

  double flops(Inference& rule) const override {
    const Shape w = rule.fact(1).sizes();
    return 2.0 * static_cast<double>(element_count(rule.fact(0).sizes())) *
           static_cast<double>(product(w, 1, w.size()));
  }

  void run(Call& call) const override {
    dispatch_real(call.input(0).type(), [&]<class T>() { run_as<T>(call); });
  }

 private:
  /// The weights with the input channels of each group last.
  template <class T>
  const T* transposed_weights(Call& call) const {
    const Shape& shape = call.input(1).shape();
    const int64_t depth = shape[0] / groups_;
    const int64_t rows = product(shape, 1, shape.size());
    const T* from = call.read<T>(1);
    T* weights = call.scratch<T>(shape[0] * rows);
    for (int64_t channel = 0; channel < shape[0]; ++channel) {
      T* to = weights + channel / depth * rows * depth + channel % depth;
      for (int64_t row = 0; row < rows; ++row) to[row * depth] = *from++;
    }
    return weights;
  }

  template <class T>
  void run_as(Call& call) const {
    const Shape& in = call.input(0).shape();
    const Shape& filters = call.input(1).shape();
    const Shape& out = call.output(0).shape();
    const Window window = window_.place(spatial(in), spatial(filters));
    const int64_t in_plane = plane_size(in);
    const int64_t out_plane = plane_size(out);
    const int64_t taps = plane_size(filters);
    const int64_t depth = in[1] / groups_;
    const T* x = call.read<T>(0);
    const T* bias = call.has(2) ? call.read<T>(2) : nullptr;
    T* y = call.write<T>(0);
    for (int64_t plane = 0; plane < out[0] * out[1]; ++plane) {
      std::fill_n(y + plane * out_plane, out_plane, bias == nullptr ? 0 : bias[plane % out[1]]);
    }
    if (depth == 0) return;

    const T* weights = transposed_weights<T>(call);
    auto* offsets = call.scratch<int64_t>(taps * kTileWidth);
    T* tile = call.scratch<T>(depth * kTileWidth);
    std::fill_n(tile, depth * kTileWidth, 0);
    for (int64_t first = 0; first < in_plane; first += kTileWidth) {
      const int64_t count = std::min(kTileWidth, in_plane - first);
      locate_taps(window, first, offsets);
      for (int64_t group = 0; group < in[0] * groups_; ++group) {
        for (int64_t c = 0; c < depth; ++c) {
          std::copy_n(x + (group * depth + c) * in_plane + first, count, tile + c * kTileWidth);
        }
        const T* row = weights + group % groups_ * filters[1] * taps * depth;
        for (int64_t channel = 0; channel < filters[1]; ++channel) {
          T* to = y + (group * filters[1] + channel) * out_plane;
          for (int64_t tap = 0; tap < taps; ++tap, row += depth) {
            const auto sums = multiply_tile(row, tile, depth);
            const int64_t* at = offsets + tap * kTileWidth;
            for (int64_t i = 0; i < count; ++i) {
              if (at[i] >= 0) to[at[i]] += static_cast<T>(sums[i]);
            }
          }
        }
      }
    }
  }

  TransposedWindowAttributes window_;
  int64_t groups_;
};

const Registration kConvTransposeOperators{{"ConvTranspose", make<ConvTranspose>}};

}  // namespace
}  // namespace ferrule::ops
