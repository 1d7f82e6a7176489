#include "backends/cpu/steps/nan_masks.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

constexpr std::string_view kMaskKernel = "nan_mask";

void set_mask_types(ops::Inference& rule) {
  require(rule.wants(0) && rule.wants(1), "it must have two outputs");
  rule.set_type(0, DataType::Bool);
  rule.set_shape(0, {});
  rule.set_type(1, DataType::UInt8);
}

/// A mask among a step's inputs, broadcast to the shape of a tensor.
class MaskInput {
 public:
  /// A node may come from an engine file, so the shapes are checked.
  MaskInput(const Binding& binding, size_t input, Shape shape) : input_(input) {
    const Shape cells = binding.input_shape(input + 1);
    if (!shape.empty() && !cells.empty() && cells.back() == 1) {
      repeats_ = std::exchange(shape.back(), 1);
    }
    require(binding.rule.type(input) == DataType::Bool && binding.rule.rank(input) == 0 &&
                binding.rule.type(input + 1) == DataType::UInt8 && cells == shape,
            "its mask does not fit it");
  }

  bool any(const Launch& launch) const { return *launch.input<uint8_t>(input_) != 0; }
  bool at(const Launch& launch, int64_t element) const {
    return any(launch) && launch.input<uint8_t>(input_ + 1)[element / repeats_] != 0;
  }

 private:
  size_t input_;
  int64_t repeats_ = 1;
};

class FindNaN final : public CpuOperator {
 public:
  void infer(ops::Inference& rule) const override {
    require(rule.type(0) == DataType::Float32, "its input must be float32");
    set_mask_types(rule);
    rule.set_type(2, DataType::UInt8);
    rule.set_shape(1, rule.shape(0));
    rule.set_shape(2, rule.shape(0));
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    const int64_t count = element_count(binding.input_shape(0));
    const ops::Inference& rule = binding.rule;
    const bool quantizes = rule.wants(2);
    require(!quantizes || (rule.type(1) == DataType::Float32 && rule.type(2) == DataType::UInt8 &&
                           rule.rank(1) == 0 && rule.rank(2) == 0),
            "its inputs are not of the types and ranks that it needs");
    return make_step({quantizes ? "quantize" : kMaskKernel}, [=, &kernels](const Launch& launch) {
      constexpr int64_t kInCache = 2048;
      const float* x = launch.input(0);
      std::atomic<bool> any = false;
      launch.team.for_ranges(count, kElementsPerTask, [&](int64_t first, int64_t last, int) {
        for (int64_t at = first; at < last; at += kInCache) {
          const int64_t size = std::min(kInCache, last - at);
          if (quantizes) {
            kernels.low_precision.quantize(x + at, {*launch.input(1), *launch.input<uint8_t>(2)},
                                           launch.output<uint8_t>(2) + at, size);
          }
          // If the sum only overflowed, no cell ends up set.
          if (!std::isfinite(kernels.sum(x + at, size))) any = true;
        }
      });
      *launch.output<bool>(0) = any;
      if (!any) return;
      std::transform(x, x + count, launch.output<uint8_t>(1),
                     [](float each) { return !std::isfinite(each); });
    });
  }
};

class SpreadNaN final : public CpuOperator {
 public:
  explicit SpreadNaN(const ir::Node& node)
      : window_(node.attributes),
        groups_(node.attributes.integer("group", 1)),
        channels_(groups_ > 1 ? node.attributes.integer("output_channels") : 1) {}

  void infer(ops::Inference& rule) const override {
    set_mask_types(rule);
    ir::Dims shape = rule.shape(1);
    require(!shape.empty(), "its mask must have channels");
    if (groups_ != kGroupOfEachChannel) shape.back() = channels_;
    rule.set_shape(1, is_windowed() ? windowed_shape(window_, shape, shape.back()) : shape);
  }

  StepPtr bind(const Binding& binding, const Kernels& /*kernels*/) const override {
    const Shape from = binding.input_shape(1);
    const Shape to = binding.output_shape(1);
    const MaskInput mask(binding, 0, from);
    const int64_t groups =
        groups_ == kGroupOfEachChannel ? std::max<int64_t>(from.back(), 1) : groups_;
    require(groups > 0 && from.back() % groups == 0 && to.back() % groups == 0,
            "its channels do not fit its groups");
    const ops::Window window =
        is_windowed() ? window_.place(middle_axes(from), window_.kernel_shape) : ops::Window();
    const int64_t images = product(from, 0, is_windowed() ? 1 : from.size() - 1);
    const Groups channels{groups, from.back() / groups, to.back() / groups};
    return make_step({kMaskKernel}, [=, count = element_count(to)](const Launch& launch) {
      *launch.output<bool>(0) = mask.any(launch);
      if (!mask.any(launch) || count == 0) return;
      const int64_t image_size = element_count(window.input) * groups * channels.inputs;
      launch.team.for_ranges(images, 1, [&](int64_t first, int64_t last, int) {
        for (int64_t image = first; image < last; ++image) {
          spread(window, channels, launch.input<uint8_t>(1) + image * image_size,
                 launch.output<uint8_t>(1) + image * (count / images));
        }
      });
    });
  }

 private:
  struct Groups {
    int64_t count;
    // The channels of each.
    int64_t inputs;
    int64_t outputs;
  };

  bool is_windowed() const { return !window_.kernel_shape.empty(); }

  static void spread(const ops::Window& window, const Groups& groups, const uint8_t* from,
                     uint8_t* to) {
    Ints at = filled(window.rank(), 0);
    do {
      std::fill_n(to, groups.count * groups.outputs, 0);
      Ints tap = filled(window.rank(), 0);
      do {
        int64_t pixel = 0;
        bool is_inside = true;
        for (size_t axis = 0; axis < window.rank() && is_inside; ++axis) {
          const int64_t position = window.position(axis, at[axis], tap[axis]);
          is_inside = position >= 0 && position < window.input[axis];
          pixel = pixel * window.input[axis] + position;
        }
        for (int64_t group = 0; group < groups.count && is_inside; ++group) {
          const uint8_t* cells = from + (pixel * groups.count + group) * groups.inputs;
          if (std::any_of(cells, cells + groups.inputs, std::identity())) {
            std::fill_n(to + group * groups.outputs, groups.outputs, 1);
          }
        }
      } while (next_index(tap, window.kernel));
      to += groups.count * groups.outputs;
    } while (next_index(at, window.output));
  }

  ops::WindowAttributes window_;
  int64_t groups_;
  int64_t channels_;
};

class MergeNaN final : public CpuOperator {
 public:
  void infer(ops::Inference& rule) const override {
    set_mask_types(rule);
    const ir::Dims& first = rule.shape(1);
    rule.set_shape(1, !first.empty() && first.back().is(1) ? rule.shape(3) : first);
  }

  StepPtr bind(const Binding& binding, const Kernels& /*kernels*/) const override {
    const Shape shape = binding.output_shape(1);
    const MaskInput a(binding, 0, shape);
    const MaskInput b(binding, 2, shape);
    return make_step({kMaskKernel}, [a, b, count = element_count(shape)](const Launch& launch) {
      const bool any = *launch.output<bool>(0) = a.any(launch) || b.any(launch);
      for (int64_t i = 0; i < count && any; ++i) {
        launch.output<uint8_t>(1)[i] = a.at(launch, i) || b.at(launch, i) ? 1 : 0;
      }
    });
  }
};

class RestoreNaN final : public CpuOperator {
 public:
  void infer(ops::Inference& rule) const override {
    require(rule.type(0) == DataType::Float32, "its input must be float32");
    rule.set_like(0, 0);
  }

  StepPtr bind(const Binding& binding, const Kernels& /*kernels*/) const override {
    const MaskInput mask(binding, 1, binding.output_shape());
    const int64_t count = element_count(binding.output_shape());
    return make_step({kMaskKernel, 0, 1}, [mask, count](const Launch& launch) {
      const float* x = launch.input(0);
      float* y = launch.output();
      if (x == y && !mask.any(launch)) return;
      launch.team.for_ranges(count, kElementsPerTask, [&](int64_t first, int64_t last, int) {
        if (x != y) std::copy(x + first, x + last, y + first);
        for (int64_t i = first; i < last && mask.any(launch); ++i) {
          if (mask.at(launch, i)) y[i] = NAN;
        }
      });
    });
  }
};

const ops::Registration kMaskOperators{
    {"FindNaN", ops::make<FindNaN>, ops::kNoTraits, kCpuDomain},
    {"SpreadNaN", ops::make<SpreadNaN>, ops::kNoTraits, kCpuDomain},
    {"MergeNaN", ops::make<MergeNaN>, ops::kNoTraits, kCpuDomain},
    {"RestoreNaN", ops::make<RestoreNaN>, ops::kNoTraits, kCpuDomain},
};

}  // namespace
}  // namespace ferrule::cpu
