#include "runtime/plan.h"

#include <algorithm>

#include "runtime/binder.h"
#include "runtime/cache.h"

namespace ferrule::runtime {

Plan::Plan(const Program& program, std::span<const ir::Fact> parameters, int threads,
           PlanReport* report, bool is_memory_free, std::span<const Demand> demands)
    : demands(demands.begin(), demands.end()) {
  require(parameters.size() == program.parameter_count(),
          "the graph takes {} inputs, but is given {}", program.parameter_count(),
          parameters.size());
  bind_plan(*this, program, parameters, threads, report, is_memory_free);
}

Value Plan::contiguous(Slot slot) const {
  if (has_capacity(values[slot])) return dense_copy(values[slot].tensor());
  if (pitches.empty() || pitches[slot] == 0) return values[slot];
  const Tensor& spread = values[slot].tensor();
  Tensor copy = uninitialized(spread.type(), spread.shape());
  const int64_t width = spread.shape().back();
  for (int64_t row = 0; row < spread.size() / width; ++row) {
    std::copy_n(spread.data<float>() + row * pitches[slot], width,
                copy.data<float>() + row * width);
  }
  return copy;
}

bool Plan::accepts(std::span<const Value* const> parameters, std::span<const Demand> asked) const {
  if (parameters.size() != signatures_.size() || !std::ranges::equal(asked, demands)) return false;
  const auto fits = [](int64_t size, int64_t planned) {
    return size == planned || planned == Signature::kFree;
  };
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Value& value = *parameters[i];
    const std::optional<Signature>& signature = signatures_[i];
    if (!value.is_tensor() || value.tensor().type() == DataType::String) {
      if (signature) return false;
    } else if (!signature || signature->type != value.tensor().type() ||
               !std::ranges::equal(value.tensor().shape(), signature->shape, fits)) {
      return false;
    }
  }
  return true;
}

}  // namespace ferrule::runtime
