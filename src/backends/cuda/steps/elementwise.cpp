#include <algorithm>
#include <array>

#include "backends/cuda/steps/steps.h"
#include "ops/fused/elementwise.h"

namespace ferrule::cuda {
namespace {

// Indexed by Exact::Op.
constexpr std::array<std::string_view, 20> kExactNames{"Cast",
                                                       "Where",
                                                       "Not",
                                                       "And",
                                                       "Or",
                                                       "Xor",
                                                       "Equal",
                                                       "Less",
                                                       "LessOrEqual",
                                                       "Greater",
                                                       "GreaterOrEqual",
                                                       "Add",
                                                       "Sub",
                                                       "Mul",
                                                       "Min",
                                                       "Max",
                                                       "IsNaN",
                                                       "Floor",
                                                       "Ceil",
                                                       "Pow"};

/// Over the result, with a view of each of the first `count` inputs.
std::optional<Walk> broadcast_walk(const Binding& binding, size_t count) {
  const Shape shape = binding.output_shape();
  std::vector<Ints> strides;
  for (size_t i = 0; i < count; ++i)
    strides.push_back(broadcast_strides(binding.input_shape(i), shape));
  return Walk::of(shape, strides);
}

/// With a view of `walk` for each input. Nothing if it is too large for the kernel.
std::optional<Formula> device_formula(const ops::Formula& terms, const Walk& walk) {
  if (terms.size() > Formula::kMostTerms || walk.views.size() > Formula::kMostInputs) return {};
  Formula formula{walk.axes, static_cast<int>(walk.views.size()), static_cast<int>(terms.size())};
  std::ranges::copy(walk.views, formula.inputs);
  for (int64_t t = 0; t < std::ssize(terms); ++t) {
    const ops::Term& term = terms[t];
    formula.terms[t] = {static_cast<int8_t>(term.first),
                        static_cast<int8_t>(term.second.value_or(0)),
                        term.second.has_value(),
                        false,
                        term.op,
                        term.activation};
    for (const int64_t operand : {term.first, term.second.value_or(-1)}) {
      if (operand >= 0 && operand != t - 1) formula.terms[operand].is_kept = true;
    }
  }
  return formula;
}

StepPtr bind_formula(const Binding& binding) {
  const auto terms =
      ops::formula_of(binding.node, [&](size_t input) { return binding.scalar(input); });
  if (!terms) return nullptr;
  int64_t inputs = 0;
  for (const ops::Term& term : *terms) {
    inputs = std::max({inputs, -term.first, -term.second.value_or(0)});
  }
  for (int64_t i = 0; i < inputs; ++i) {
    if (!is_device_float(binding.rule.type(i))) return nullptr;
  }
  const std::optional<Walk> walk = broadcast_walk(binding, inputs);
  const std::optional<Formula> formula = walk ? device_formula(*terms, *walk) : std::nullopt;
  if (!formula) return nullptr;
  return make_device_step("elementwise", [formula = *formula](const DeviceLaunch& launch) {
    Formula work = formula;
    for (int i = 0; i < work.input_count; ++i) work.inputs[i].ref = launch.input(i);
    work.output = launch.outputs[0];
    launch.stream.launch(work);
  });
}

StepPtr bind_exact(const Binding& binding) {
  using Op = Exact::Op;
  const auto* name = std::ranges::find(kExactNames, binding.node.op_type);
  const size_t count = binding.rule.input_count();
  if (name == kExactNames.end()) return nullptr;
  const auto op = static_cast<Op>(name - kExactNames.begin());
  const bool is_whole = !is_device_float(binding.rule.type(op == Op::Where ? 1 : 0));
  const bool needs_whole = op >= Op::Add && op <= Op::Max;
  if ((needs_whole && (!is_whole || count != 2)) || (op > Op::Max && is_whole) ||
      (binding.node.opset < 7 && count > 1)) {
    return nullptr;
  }
  const std::optional<Walk> walk = broadcast_walk(binding, count);
  if (!walk) return nullptr;
  Exact exact{op, is_whole, walk->axes};
  std::ranges::copy(walk->views, exact.inputs);
  return make_device_step("exact", [exact](const DeviceLaunch& launch) {
    Exact work = exact;
    for (size_t i = 0; i < launch.inputs.size(); ++i) work.inputs[i].ref = launch.inputs[i];
    work.output = launch.outputs[0];
    launch.stream.launch(work);
  });
}

}  // namespace

std::vector<std::string> elementwise_types() {
  std::vector<std::string> types = ops::elementwise_types();
  types.insert(types.end(), kExactNames.begin(), kExactNames.end());
  return types;
}

StepPtr bind_elementwise(const Binding& binding, const Gpu& /*gpu*/) {
  StepPtr step = bind_formula(binding);
  return step ? std::move(step) : bind_exact(binding);
}

}  // namespace ferrule::cuda
