// Col2Im and MaxUnpool, which put the elements of windows back into an image.
#include <algorithm>

#include "ops/nn/checks.h"
#include "ops/nn/im2col.h"
#include "ops/nn/image_shape.h"
#include "ops/nn/transposed_window.h"

namespace ferrule::ops {
namespace {

class Col2Im final : public Operator {
 public:
  explicit Col2Im(const Node& node) : window_(node.attributes) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    const Dims& columns = rule.shape(0, 3);
    const std::optional<Dims> image = rule.elements(1);
    const std::optional<Dims> block = rule.elements(2);
    if (!image || !block) return;
    for (const Dims& sizes : {*image, *block}) {
      if (const std::optional<Shape> known = ir::to_shape(sizes)) element_count(*known);
    }
    const Dims blocks = window_.output_sizes(*image, *block);
    if (const std::optional<Shape> known = ir::to_shape(blocks)) element_count(*known);
    unify(columns[2], ir::product(blocks), "the numbers of columns and of blocks in the image");
    const Dim taps = ir::product(*block);
    const Dim channels = floor_div(columns[1], taps);
    require(!differs(channels * taps, columns[1]), "{} rows cannot be split into blocks of {}",
            columns[1], *block);
    rule.set_shape(0, with_batch_and_channels(columns[0], channels, *image));
  }

  void run(Call& call) const override {
    const Shape& shape = call.output(0).shape();
    const Window window =
        window_.place(spatial(shape), std::span(call.read<int64_t>(2), shape.size() - 2));
    const int64_t taps = element_count(window.kernel);
    const int64_t blocks = call.input(0).shape()[2];
    const int64_t plane = plane_size(shape);
    auto* offsets = call.scratch<int64_t>(taps * kTileWidth);
    const auto fold = [&]<class T>() {
      const T* x = call.read<T>(0);
      T* y = call.write<T>(0);
      std::fill_n(y, call.output(0).size(), 0);
      for (int64_t first = 0; first < blocks; first += kTileWidth) {
        locate_taps(window, first, offsets);
        for (int64_t row = 0; row < shape[0] * shape[1] * taps; ++row) {
          const int64_t* at = offsets + row % taps * kTileWidth;
          T* to = y + row / taps * plane;
          for (int64_t i = 0; i < kTileWidth; ++i) {
            if (at[i] >= 0) to[at[i]] += x[row * blocks + first + i];
          }
        }
      }
    };
    // Integers are summed as unsigned, which wraps safely and gives the same bits as a signed sum.
    if (is_floating(call.input(0).type())) {
      dispatch_real(call.input(0).type(), fold);
    } else {
      fold.operator()<uint64_t>();
    }
  }

 private:
  WindowAttributes window_;
};

class MaxUnpool final : public Operator {
 public:
  explicit MaxUnpool(const Node& node)
      : window_(node.attributes), kernel_(ir::to_dims(node.attributes.integers("kernel_shape"))) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    const Dims& x = image_shape(rule, 0);
    expect_shape(rule.shape(1), "the indices", x);
    require(kernel_.size() == x.size() - 2, "kernel_shape has {} entries, but the input needs {}",
            kernel_.size(), x.size() - 2);
    if (!rule.has(2)) {
      rule.set_shape(
          0, with_batch_and_channels(x[0], x[1], window_.output_sizes(spatial(x), kernel_)));
      return;
    }
    const Dims shape = rule.elements(2).value_or(Dims(x.size()));
    require(shape.size() == x.size(), "output_shape has {} entries, but the input has rank {}",
            shape.size(), x.size());
    rule.set_shape(0, shape);
  }

  void run(Call& call) const override {
    const int64_t size = call.output(0).size();
    const auto* indices = call.read<int64_t>(1);
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      T* y = call.write<T>(0);
      std::fill_n(y, size, 0);
      for (int64_t i = 0; i < call.input(0).size(); ++i) {
        require(indices[i] >= 0 && indices[i] < size,
                "the index {} is out of range for an output of {} elements", indices[i], size);
        y[indices[i]] = x[i];
      }
    });
  }

 private:
  TransposedWindowAttributes window_;
  Dims kernel_;
};

const Registration kFoldOperators{
    {"Col2Im", make<Col2Im>},
    {"MaxUnpool", make<MaxUnpool>},
};

}  // namespace
}  // namespace ferrule::ops
