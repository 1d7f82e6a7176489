// Conversion between float32 and uint8. ferrule.cpu::Quantize and Dequantize are ONNX's operators
// with per-tensor parameters. QuantizeRows finds parameters for each row, and FlipSign converts
// between int8 and uint8. DynamicQuantizeLinear is here too.
#include <cmath>
#include <cstring>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

class QuantizeOrDequantize final : public CpuOperator {
 public:
  QuantizeOrDequantize(const ir::Node& /*node*/, bool quantizes) : quantizes_(quantizes) {}

  void infer(ops::Inference& rule) const override {
    require(rule.type(0) == (quantizes_ ? DataType::Float32 : DataType::UInt8) &&
                rule.type(1) == DataType::Float32 && rule.type(2) == DataType::UInt8 &&
                rule.rank(1) == 0 && rule.rank(2) == 0,
            "its inputs are not of the types and ranks that it needs");
    rule.set_like(0, 0);
    rule.set_type(0, quantizes_ ? DataType::UInt8 : DataType::Float32);
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    const int64_t count = element_count(binding.output_shape());
    return make_step(
        {quantizes_ ? "quantize" : "dequantize"}, [=, this, &kernels](const Launch& launch) {
          const QuantParams params{*launch.input(1), *launch.input<uint8_t>(2)};
          launch.team.for_ranges(count, kElementsPerTask, [&](int64_t first, int64_t last, int) {
            if (quantizes_) {
              kernels.low_precision.quantize(launch.input(0) + first, params,
                                             launch.output<uint8_t>() + first, last - first);
            } else {
              kernels.low_precision.dequantize(launch.input<uint8_t>(0) + first, params,
                                               launch.output() + first, last - first);
            }
          });
        });
  }

 private:
  bool quantizes_;
};

/// The uint8 values, scales and zero points that ferrule::RoundRows passes through.
class QuantizeRows final : public CpuOperator {
 public:
  void infer(ops::Inference& rule) const override {
    require(rule.type(0) == DataType::Float32, "its input must be float32");
    for (size_t i = 0; i < 3; ++i) rule.set_type(i, i == 1 ? DataType::Float32 : DataType::UInt8);
    ir::Dims shape = rule.shape(0);
    require(!shape.empty(), "its input must have rows");
    rule.set_shape(0, shape);
    shape.pop_back();
    rule.set_shape(1, shape);
    rule.set_shape(2, shape);
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    require(binding.rule.wants(0) && binding.rule.wants(1) && binding.rule.wants(2),
            "it must have three outputs");
    const int64_t rows = element_count(binding.output_shape(1));
    const int64_t length = binding.input_shape(0).back();
    return make_step({"quantize"}, [=, &kernels](const Launch& launch) {
      const int64_t grain = kElementsPerTask / (length + 1);
      launch.team.for_ranges(rows, grain, [&](int64_t first, int64_t last, int) {
        for (int64_t row = first; row < last; ++row) {
          const QuantParams params = kernels.low_precision.quantize_row(
              launch.input(0) + row * length, launch.output<uint8_t>() + row * length, length);
          launch.output(1)[row] = params.scale;
          launch.output<uint8_t>(2)[row] = static_cast<uint8_t>(params.zero_point);
        }
      });
    });
  }
};

/// Adds 128 to int8, or takes it from uint8.
class FlipSign final : public CpuOperator {
 public:
  void infer(ops::Inference& rule) const override {
    const bool is_signed = rule.type(0) == DataType::Int8;
    require(is_signed || rule.type(0) == DataType::UInt8, "its input must be int8 or uint8");
    rule.set_like(0, 0);
    rule.set_type(0, is_signed ? DataType::UInt8 : DataType::Int8);
  }

  StepPtr bind(const Binding& binding, const Kernels& /*kernels*/) const override {
    const int64_t count = element_count(binding.output_shape());
    return make_step({"flip_sign"}, [count](const Launch& launch) {
      const auto* x = launch.input<uint8_t>(0);
      auto* y = launch.output<uint8_t>();
      int64_t at = 0;
      for (uint64_t eight = 0; at + 8 <= count; at += 8) {
        std::memcpy(&eight, x + at, 8);
        eight ^= 0x8080808080808080U;
        std::memcpy(y + at, &eight, 8);
      }
      for (; at < count; ++at) y[at] = x[at] ^ 0x80;
    });
  }
};

const ops::Registration kQuantizeOperators{
    {"Quantize", ops::make<QuantizeOrDequantize, true>, ops::kElementwise, kCpuDomain},
    {"Dequantize", ops::make<QuantizeOrDequantize, false>, ops::kElementwise, kCpuDomain},
    {"QuantizeRows", ops::make<QuantizeRows>, ops::kNoTraits, kCpuDomain},
    {"FlipSign", ops::make<FlipSign>, ops::kElementwise, kCpuDomain},
};

}  // namespace

StepPtr bind_uint8_cast(const Binding& binding, const Kernels& kernels) {
  if (binding.rule.output(0).type != DataType::Float32) return nullptr;
  const int64_t count = element_count(binding.output_shape());
  return make_step({"cast"}, [=, &kernels](const Launch& launch) {
    launch.team.for_ranges(count, 2 * kElementsPerTask, [&](int64_t first, int64_t last, int) {
      kernels.low_precision.dequantize(launch.input<uint8_t>(0) + first, {1, 0},
                                       launch.output() + first, last - first);
    });
  });
}

StepPtr bind_dynamic_quantize(const Binding& binding, const Kernels& kernels) {
  struct alignas(kAlignment) Range {
    float low = 0;
    float high = 0;
  };
  if (binding.rule.type(0) != DataType::Float32 || !binding.rule.wants(0)) return nullptr;
  const int64_t count = element_count(binding.input_shape(0));
  const int threads = binding.threads;
  return make_step({"quantize", threads * sizeof(Range)}, [=, &kernels](const Launch& launch) {
    auto* ranges = reinterpret_cast<Range*>(launch.scratch);
    std::uninitialized_value_construct_n(ranges, threads);
    launch.team.for_ranges(count, kElementsPerTask, [&](int64_t first, int64_t last, int thread) {
      kernels.low_precision.extend_range(launch.input(0) + first, last - first, ranges[thread].low,
                                         ranges[thread].high);
    });
    Range all;
    for (const Range& range : std::span(ranges, threads)) {
      all = {std::min(all.low, range.low), std::max(all.high, range.high)};
    }
    const float scale = all.high == all.low ? 1 : (all.high - all.low) / 255;
    const float negated = -all.low;
    uint8_t zero = 0;
    kernels.low_precision.quantize(&negated, {scale, 0}, &zero, 1);
    const auto wants = [&](size_t i) {
      return i < launch.outputs.size() && launch.outputs[i] != nullptr;
    };
    if (wants(1)) *launch.output(1) = scale;
    if (wants(2)) *launch.output<uint8_t>(2) = zero;
    launch.team.for_ranges(count, kElementsPerTask, [&](int64_t first, int64_t last, int) {
      kernels.low_precision.quantize(launch.input(0) + first, {scale, zero},
                                     launch.output<uint8_t>() + first, last - first);
    });
  });
}

}  // namespace ferrule::cpu
