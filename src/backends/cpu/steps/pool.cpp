// MaxPool and AveragePool on NHWC images of up to three dimensions.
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
    require(window_.kernel_shape.size() <= 3, "it has more than three spatial axes");
  }

  void infer(ops::Inference& rule) const override {
    require(rule.type(0) == DataType::Float32 ||
                (is_max_ && rule.type(0) == DataType::UInt8 && window_.kernel_shape.size() < 3),
            "its input must be float32");
    rule.set_type(0, rule.type(0));
    const ir::Dims& x = rule.shape(0);
    require(!x.empty(), "its input must have channels");
    rule.set_shape(0, windowed_shape(window_, x, x.back()));
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    const Shape x = binding.input_shape(0);
    const ops::Window placed = window_.place(middle_axes(x), window_.kernel_shape);
    if (placed.rank() == 3) return bind_volume(placed, x[0], x.back(), kernels);
    const ops::Window window = as_plane(placed);
    const int64_t pixels = x[0] * element_count(window.output);
    const int64_t grain = kElementsPerTask / 2 / x.back();
    const bool is_uint8 = binding.rule.type(0) == DataType::UInt8;
    const int64_t input_step = std::max(x.back(), binding.input_pitch(0));
    const int64_t output_step = std::max(x.back(), binding.output_pitch());
    // A pitch would break up the runs of windows that make few channels fast.
    const bool takes_pitch = window.strides[1] > 1 || x.back() >= 64;
    const StepTraits traits{.kernel = "pool",
                            .pitched_inputs = takes_pitch ? 1U : 0,
                            .has_pitched_outputs = takes_pitch};
    return make_step(traits, [=, this, &kernels, channels = x.back()](const Launch& launch) {
      launch.team.for_ranges(pixels, grain, [&](int64_t first, int64_t last, int) {
        run_pixels(kernels,
                   {launch.inputs[0], launch.outputs[0], input_step, output_step, is_uint8}, window,
                   channels, first, last);
      });
    });
  }

 private:
  struct Images {
    const void* input;
    void* output;
    // From one pixel to the next.
    int64_t input_step;
    int64_t output_step;
    bool is_uint8 = false;
    /// How many frames of a volume have been summed into each pixel of the input.
    int64_t frames = 1;
  };

  /// Reduces the frames of a window first, which are long contiguous arrays, and then their result
  /// as an image.
  StepPtr bind_volume(const ops::Window& volume, int64_t batch, int64_t channels,
                      const Kernels& kernels) const {
    const auto rest = [](const Ints& sizes) { return Ints{sizes[1], sizes[2]}; };
    const ops::Window plane{rest(volume.input),   rest(volume.output),    rest(volume.kernel),
                            rest(volume.strides), rest(volume.dilations), rest(volume.pads_begin),
                            rest(volume.pads_end)};
    const int64_t frame = element_count(plane.input) * channels;
    const int64_t frames = batch * volume.output[0];
    const int64_t pixels = element_count(plane.output);
    const bool keeps_frames =
        volume.kernel[0] == 1 && volume.strides[0] == 1 && volume.output[0] == volume.input[0];
    const StepTraits traits{"pool", keeps_frames ? 0 : float_bytes(frames * frame)};
    return make_step(traits, [=, this, &kernels](const Launch& launch) {
      // Calls body(frame, its taps, first, last) for ranges of the `size` items of each frame.
      const auto for_frames = [&](int64_t size, int64_t grain, const auto& body) {
        launch.team.for_ranges(frames * size, grain, [&](int64_t first, int64_t last, int) {
          for (int64_t at = first / size; at * size < last; ++at) {
            body(at, taps_between(volume, 0, at % volume.output[0], 0, volume.input[0]),
                 std::max(first - at * size, int64_t{0}), std::min(last - at * size, size));
          }
        });
      };
      float* reduced = scratch_floats(launch);
      if (!keeps_frames) {
        for_frames(frame, kElementsPerTask,
                   [&](int64_t at, TapRange taps, int64_t first, int64_t last) {
                     const int64_t source = at / volume.output[0] * volume.input[0] +
                                            volume.position(0, at % volume.output[0], taps.first);
                     (is_max_ ? kernels.window_max : kernels.window_sum)(
                         {launch.input(0) + (taps.count == 0 ? 0 : source * frame + first),
                          taps.count, volume.dilations[0] * frame, 1, 0, last - first, 1,
                          reduced + at * frame + first});
                   });
      }
      for_frames(pixels, kElementsPerTask / 2 / channels,
                 [&](int64_t at, TapRange taps, int64_t first, int64_t last) {
                   const Images images{(keeps_frames ? launch.input(0) : reduced) + at * frame,
                                       launch.output() + at * pixels * channels,
                                       channels,
                                       channels,
                                       false,
                                       divisor(volume, 0, at % volume.output[0], taps)};
                   run_pixels(kernels, images, plane, channels, first, last);
                 });
    });
  }

  /// What an average divides by along one axis.
  int64_t divisor(const ops::Window& window, size_t axis, int64_t at,
                  const TapRange& inside) const {
    return counts_padding_ ? taps_with_padding(window, axis, at) : inside.count;
  }

  void run_pixels(const Kernels& kernels, const Images& images, const ops::Window& window,
                  int64_t channels, int64_t pixel, int64_t last) const {
    const bool is_uint8 = images.is_uint8;
    const int64_t width = window.output[1];
    WindowReduction reduction{.row_step = window.dilations[0] * window.input[1] * images.input_step,
                              .column_step = window.dilations[1] * images.input_step,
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
        const bool is_run = window.strides[1] == 1 && columns.count == window.kernel[1] &&
                            !is_uint8 && images.input_step == channels &&
                            images.output_step == channels;
        const int64_t room = window.input[1] - window.position(1, x, columns.count - 1);
        count = is_run ? std::min(room, end - x) : 1;
        reduction.length = count * channels;
        const int64_t corner = top * window.input[1] + window.position(1, x, columns.first);
        reduction.columns = columns.count;
        const int64_t offset = rows.count * columns.count == 0 ? 0 : corner * images.input_step;
        if (is_uint8) {
          kernels.low_precision.byte_max({static_cast<const uint8_t*>(images.input) + offset,
                                          reduction.rows, reduction.row_step, reduction.columns,
                                          reduction.column_step, channels,
                                          static_cast<uint8_t*>(images.output) + pixel * channels});
          continue;
        }
        reduction.input = static_cast<const float*>(images.input) + offset;
        reduction.output = static_cast<float*>(images.output) + pixel * images.output_step;
        if (is_max_) {
          kernels.window_max(reduction);
        } else {
          reduction.divisor = static_cast<float>(images.frames * divisor(window, 0, y, rows) *
                                                 divisor(window, 1, x, columns));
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
