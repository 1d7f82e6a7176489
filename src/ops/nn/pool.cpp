// MaxPool, AveragePool, LpPool and their Global variants.
#include <algorithm>
#include <cmath>
#include <limits>

#include "base/function_ref.h"
#include "ops/nn/image_shape.h"
#include "ops/nn/window.h"

namespace ferrule::ops {
namespace {

enum class Pooling : uint8_t { Max, Average, Lp };

/// What one output position reads.
struct Footprint {
  std::span<const int64_t> offsets;  ///< In the input plane, in row-major order.
  double padded_count;               ///< The count including taps in the padding.
};

Footprint footprint_at(const Window& window, const Ints& at, int64_t* offsets) {
  offsets[0] = 0;
  int64_t count = 1;
  double padded_count = 1;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t size = window.input[axis];
    const auto [first, taps] = taps_between(window, axis, at[axis], 0, size);
    const int64_t start = window.position(axis, at[axis], first);
    for (int64_t earlier = count; earlier-- > 0;) {
      const int64_t base = offsets[earlier] * size + start;
      for (int64_t tap = 0; tap < taps; ++tap) {
        offsets[earlier * taps + tap] = base + tap * window.dilations[axis];
      }
    }
    count *= taps;
    padded_count *= static_cast<double>(taps_with_padding(window, axis, at[axis]));
  }
  return {{offsets, static_cast<size_t>(count)}, padded_count};
}

/// Where the first largest element is, or -1 if there is none. NaN is larger than any number.
template <class T>
int64_t offset_of_largest(const T* x, std::span<const int64_t> offsets) {
  int64_t best = offsets.empty() ? -1 : offsets[0];
  for (const int64_t offset : offsets) {
    if (std::isnan(x[offset])) return offset;
    if (x[offset] > x[best]) best = offset;
  }
  return best;
}

int64_t to_column_major(int64_t offset, const Ints& shape) {
  int64_t result = 0;
  for (size_t axis = shape.size(); axis-- > 0; offset /= shape[axis]) {
    result = result * shape[axis] + offset % shape[axis];
  }
  return result;
}

class Pool final : public Operator {
 public:
  Pool(const Node& node, Pooling pooling, bool is_global)
      : pooling_(pooling),
        is_global_(is_global),
        window_(is_global ? ir::Attributes() : node.attributes),
        counts_padding_(node.attributes.flag("count_include_pad")),
        column_major_(node.attributes.flag("storage_order")),
        power_(node.opset < 2 ? node.attributes.real("p", 2)
                              : static_cast<double>(node.attributes.integer("p", 2))) {
    require(is_global || !window_.kernel_shape.empty(), "it needs the attribute \"kernel_shape\"");
    require(power_ > 0, "the attribute \"p\" must be positive, not {}", power_);
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    if (pooling_ == Pooling::Max) rule.set_type(1, DataType::Int64);
    const Dims& x = image_shape(rule, 0, is_global_ ? 0 : 1);
    const Dims shape = with_batch_and_channels(
        x[0], x[1],
        is_global_ ? Dims(x.size() - 2, 1)
                   : window_.output_sizes(spatial(x), ir::to_dims(window_.kernel_shape)));
    rule.set_shape(0, shape);
    if (pooling_ == Pooling::Max) rule.set_shape(1, shape);
  }

  void run(Call& call) const override {
    const DataType type = call.input(0).type();
    if (pooling_ == Pooling::Max && (type == DataType::Int8 || type == DataType::UInt8)) {
      run_max<float>(call, type == DataType::Int8 ? INT8_MIN : 0);
      return;
    }
    dispatch_real(type, [&]<class T>() {
      if (pooling_ == Pooling::Max) {
        run_max<T>(call, std::numeric_limits<T>::lowest());
      } else {
        run_sum<T>(call);
      }
    });
  }

 private:
  using Visitor = FunctionRef<void(const Footprint&, int64_t input_start, int64_t output)>;

  /// A global pool is one window over a flattened plane.
  Window window(const Shape& shape) const {
    if (!is_global_) return window_.place(spatial(shape), window_.kernel_shape);
    const int64_t plane = plane_size(shape);
    return {{plane}, {1}, {plane}, {1}, {1}, {0}, {0}};
  }

  /// Visits every output element. A block of planes shares each footprint, and stays in cache.
  void for_each_output(Call& call, Visitor visit) const {
    constexpr int64_t kBlock = 32;
    const Shape& shape = call.input(0).shape();
    const Window placed = window(shape);
    const int64_t planes = shape[0] * shape[1];
    const int64_t in_plane = plane_size(shape);
    const int64_t out_plane = element_count(placed.output);
    int64_t most_taps = 1;
    for (size_t axis = 0; axis < placed.rank(); ++axis) {
      most_taps *= std::max<int64_t>(std::min(placed.kernel[axis], placed.input[axis]), 1);
    }
    auto* offsets = call.scratch<int64_t>(most_taps);
    for (int64_t first = 0; first < planes; first += kBlock) {
      Ints at = filled(placed.rank(), 0);
      for (int64_t i = 0; i < out_plane; ++i, next_index(at, placed.output)) {
        const Footprint footprint = footprint_at(placed, at, offsets);
        for (int64_t plane = first; plane < std::min(planes, first + kBlock); ++plane) {
          visit(footprint, plane * in_plane, plane * out_plane + i);
        }
      }
    }
  }

  /// A window that holds only padding gives `lowest`, and the index -1.
  template <class T>
  void run_max(Call& call, T lowest) const {
    const Ints sizes = spatial(call.input(0).shape());
    const T* x = call.read<T>(0);
    T* y = call.write<T>(0);
    int64_t* indices = call.wants(1) ? call.write<int64_t>(1) : nullptr;
    for_each_output(call, [&](const Footprint& footprint, int64_t start, int64_t output) {
      const int64_t best = offset_of_largest(x + start, footprint.offsets);
      y[output] = best < 0 ? lowest : x[start + best];
      if (indices == nullptr) return;
      indices[output] =
          best < 0 ? -1 : start + (column_major_ ? to_column_major(best, sizes) : best);
    });
  }

  template <class T>
  void run_sum(Call& call) const {
    const T* x = call.read<T>(0);
    T* y = call.write<T>(0);
    for_each_output(call, [&](const Footprint& footprint, int64_t start, int64_t output) {
      double sum = 0;
      if (pooling_ == Pooling::Lp) {
        for (const int64_t at : footprint.offsets) sum += std::pow(std::abs(x[start + at]), power_);
        y[output] = static_cast<T>(std::pow(sum, 1 / power_));
        return;
      }
      for (const int64_t at : footprint.offsets) sum += x[start + at];
      const auto inside = static_cast<double>(footprint.offsets.size());
      y[output] = static_cast<T>(sum / (counts_padding_ ? footprint.padded_count : inside));
    });
  }

  Pooling pooling_;
  bool is_global_;
  WindowAttributes window_;
  bool counts_padding_;
  bool column_major_;
  double power_;
};

const Registration kPoolOperators{
    {"MaxPool", make<Pool, Pooling::Max, false>},
    {"AveragePool", make<Pool, Pooling::Average, false>},
    {"LpPool", make<Pool, Pooling::Lp, false>},
    {"GlobalMaxPool", make<Pool, Pooling::Max, true>},
    {"GlobalAveragePool", make<Pool, Pooling::Average, true>},
    {"GlobalLpPool", make<Pool, Pooling::Lp, true>},
};

}  // namespace
}  // namespace ferrule::ops
