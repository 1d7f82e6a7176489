// MaxPool and AveragePool on NHWC images of one or two dimensions.
#include "backends/cpu/machine.h"
#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

class ChannelsLastPool final : public CpuOperator {
 public:
  ChannelsLastPool(const ir::Node& node, bool is_max)
      : is_max_(is_max),
        counts_padding_(node.attributes.flag("count_include_pad")),
        window_(node.attributes) {
    require(window_.kernel_shape.size() <= 2, "it has more than two spatial axes");
  }

  void infer(ops::Inference& rule) const override {
    require(rule.type(0) == DataType::Float32 || (is_max_ && rule.type(0) == DataType::UInt8),
            "its input must be float32");
    rule.set_type(0, rule.type(0));
    const ir::Dims& x = rule.shape(0);
    require(!x.empty(), "its input must have channels");
    rule.set_shape(0, windowed_shape(window_, x, x.back()));
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    const Shape x = binding.input_shape(0);
    const ops::Window window = as_plane(window_.place(middle_axes(x), window_.kernel_shape));
    const int64_t pixels = x[0] * element_count(window.output);
    const int64_t grain = kElementsPerTask / 2 / x.back();
    const bool is_uint8 = binding.rule.type(0) == DataType::UInt8;
    return make_step({"pool"}, [=, this, &kernels, channels = x.back()](const Launch& launch) {
      launch.team.for_ranges(pixels, grain, [&](int64_t first, int64_t last, int) {
        run_pixels(kernels, launch, window, channels, is_uint8, first, last);
      });
    });
  }

 private:
  /// What an average divides by along one axis.
  int64_t divisor(const ops::Window& window, size_t axis, int64_t at,
                  const TapRange& inside) const {
    return counts_padding_ ? taps_with_padding(window, axis, at) : inside.count;
  }

  void run_pixels(const Kernels& kernels, const Launch& launch, const ops::Window& window,
                  int64_t channels, bool is_uint8, int64_t pixel, int64_t last) const {
    const int64_t width = window.output[1];
    WindowReduction reduction{.row_step = window.dilations[0] * window.input[1] * channels,
                              .column_step = window.dilations[1] * channels,
                              .length = channels,
                              .divisor = 1};
    for (int64_t line = pixel / width; pixel < last; ++line) {
      const int64_t y = line % window.output[0];
      const TapRange rows = taps_between(window, 0, y, 0, window.input[0]);
      const int64_t top =
          line / window.output[0] * window.input[0] + window.position(0, y, rows.first);
      reduction.rows = rows.count;
      const int64_t end = std::min(width, last - line * width);
      for (int64_t x = pixel - line * width, count = 1; x < end; x += count, pixel += count) {
        const TapRange columns = taps_between(window, 1, x, 0, window.input[1]);
        // Adjacent whole windows are treated as one long array, which fills the SIMD vectors even
        // if the channels are few.
        const bool is_run =
            window.strides[1] == 1 && columns.count == window.kernel[1] && !is_uint8;
        const int64_t room = window.input[1] - window.position(1, x, columns.count - 1);
        count = is_run ? std::min(room, end - x) : 1;
        reduction.length = count * channels;
        const int64_t corner = top * window.input[1] + window.position(1, x, columns.first);
        reduction.columns = columns.count;
        const int64_t offset = rows.count * columns.count == 0 ? 0 : corner * channels;
        if (is_uint8) {
          kernels.low_precision.byte_max({launch.input<uint8_t>(0) + offset, reduction.rows,
                                          reduction.row_step, reduction.columns,
                                          reduction.column_step, channels,
                                          launch.output<uint8_t>() + pixel * channels});
          continue;
        }
        reduction.input = launch.input(0) + offset;
        reduction.output = launch.output() + pixel * channels;
        if (is_max_) {
          kernels.window_max(reduction);
        } else {
          reduction.divisor =
              static_cast<float>(divisor(window, 0, y, rows) * divisor(window, 1, x, columns));
          kernels.window_sum(reduction);
        }
      }
    }
  }

  bool is_max_;
  bool counts_padding_;
  ops::WindowAttributes window_;
};

const ops::Registration kChannelsLastPools{
    {"MaxPool", ops::make<ChannelsLastPool, true>, ops::kNoTraits, kCpuDomain},
    {"AveragePool", ops::make<ChannelsLastPool, false>, ops::kNoTraits, kCpuDomain},
};

}  // namespace
}  // namespace ferrule::cpu
