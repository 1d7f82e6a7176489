// Steps: the SIMD kernels bound to nodes, with the work split for threads and caches.
#pragma once

#include <memory>
#include <string_view>

#include "backends/cpu/kernels/kernels.h"
#include "runtime/backend.h"

namespace ferrule::cpu {

using runtime::Binding;
using runtime::Launch;
using StepPtr = std::unique_ptr<runtime::Step>;

/// The domain of the operators that lowering makes: NHWC (channels-last), with packed weights.
constexpr std::string_view kCpuDomain = "ferrule.cpu";

/// An operator of that domain. It has no reference kernel: its oracle is the node it was made from.
class CpuOperator : public ops::Operator {
 public:
  /// Never returns null.
  virtual StepPtr bind(const Binding& binding, const Kernels& kernels) const = 0;
  void run(ops::Call& /*call*/) const final {
    fail(ErrorKind::Unsupported, "it runs only in a CPU engine");
  }
};

struct StepTraits {
  std::string_view kernel;
  uint64_t scratch_bytes = 0;
  uint32_t in_place_inputs = 0;
  uint64_t cache_block_bytes = 0;
  uint32_t pitched_inputs = 0;
  bool has_pitched_outputs = false;
};

/// A step that runs `body`, a function of a Launch.
template <class Body>
StepPtr make_step(const StepTraits& traits, Body body) {
  class Bound final : public runtime::Step {
   public:
    explicit Bound(Body&& body) : body_(std::move(body)) {}
    void run(const Launch& launch) const override { body_(launch); }

   private:
    Body body_;
  };
  StepPtr step = std::make_unique<Bound>(std::move(body));
  step->kernel = traits.kernel;
  step->scratch_bytes = traits.scratch_bytes;
  step->in_place_inputs = traits.in_place_inputs;
  step->cache_block_bytes = traits.cache_block_bytes;
  step->pitched_inputs = traits.pitched_inputs;
  step->has_pitched_outputs = traits.has_pitched_outputs;
  return step;
}

/// The bytes of `count` floats, rounded up so that what follows them is aligned.
inline uint64_t float_bytes(int64_t count) { return round_up(count, 16) * sizeof(float); }

inline float* scratch_floats(const Launch& launch, uint64_t byte_offset = 0) {
  return reinterpret_cast<float*>(launch.scratch + byte_offset);
}

/// `pointer` + `offset`, or null for null.
template <class T>
const T* shifted(const T* pointer, int64_t offset) {
  return pointer == nullptr ? nullptr : pointer + offset;
}

// Steps for standard and fused operators on float32. Each returns null for a case that it leaves to
// the reference kernel.
StepPtr bind_elementwise(const Binding& binding, const Kernels& kernels);
StepPtr bind_softmax(const Binding& binding, const Kernels& kernels);
StepPtr bind_normalization(const Binding& binding, const Kernels& kernels);
StepPtr bind_reduction(const Binding& binding, const Kernels& kernels);
StepPtr bind_transpose(const Binding& binding, const Kernels& kernels);
StepPtr bind_partition(const Binding& binding, const Kernels& kernels, runtime::Partition partition,
                       bool is_on_last_axis);
StepPtr bind_concat(const Binding& binding, const Kernels& kernels);
StepPtr bind_split(const Binding& binding, const Kernels& kernels);
StepPtr bind_slice(const Binding& binding, const Kernels& kernels);
StepPtr bind_expand(const Binding& binding, const Kernels& kernels);
StepPtr bind_tile(const Binding& binding, const Kernels& kernels);
StepPtr bind_gather(const Binding& binding, const Kernels& kernels);
StepPtr bind_gather_elements(const Binding& binding, const Kernels& kernels);
StepPtr bind_pad(const Binding& binding, const Kernels& kernels);
StepPtr bind_where(const Binding& binding);
StepPtr bind_arg_max(const Binding& binding, const Kernels& kernels);
StepPtr bind_top_k(const Binding& binding, const Kernels& kernels);
StepPtr bind_sampling(const Binding& binding, const Kernels& kernels);
StepPtr bind_resize(const Binding& binding, const Kernels& kernels);
StepPtr bind_matmul(const Binding& binding, const Kernels& kernels);
/// A flag on an Attention node, which lets its GEMMs round their operands to bfloat16.
constexpr const char* kBFloat16Attention = "bf16";
StepPtr bind_attention(const Binding& binding, const Kernels& kernels);
/// These two are elastic, and never return null.
StepPtr bind_append_to_cache(const Binding& binding, const Kernels& kernels);
StepPtr bind_grouped_attention(const Binding& binding, const Kernels& kernels);
StepPtr bind_distances(const Binding& binding, const Kernels& kernels);
StepPtr bind_experts(const Binding& binding, const Kernels& kernels);
StepPtr bind_dynamic_quantize(const Binding& binding, const Kernels& kernels);
// These take other types.
StepPtr bind_uint8_cast(const Binding& binding, const Kernels& kernels);
StepPtr bind_float16_cast(const Binding& binding, const Kernels& kernels);
StepPtr bind_float16_quantize(const Binding& binding, const Kernels& kernels);
StepPtr bind_float64_matmul(const Binding& binding, const Kernels& kernels);
StepPtr bind_forest(const Binding& binding, const Kernels& kernels);

}  // namespace ferrule::cpu
