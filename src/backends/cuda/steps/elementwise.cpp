#include "ops/fused/elementwise.h"
#include "backends/cuda/steps/steps.h"

namespace ferrule::cuda {
namespace {

/// `walk` has a view for each input. Returns nothing if the formula is too large for the kernel.
std::optional<Formula> device_formula(const ops::Formula& terms, const Walk& walk) {
  if (terms.size() > Formula::kMostTerms || walk.views.size() > Formula::kMostInputs) return {};
  Formula formula{walk.axes, static_cast<int>(walk.views.size()), static_cast<int>(terms.size())};
  for (int i = 0; i < formula.input_count; ++i) formula.inputs[i] = view_of(walk.views[i]);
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
  const std::optional<gpu::ElementwiseChain> chain = gpu::elementwise_chain(binding);
  const std::optional<Formula> formula =
      chain ? device_formula(chain->terms, chain->walk) : std::nullopt;
  if (!formula) return nullptr;
  return make_device_step("elementwise", [formula = *formula](const KernelLaunch& launch) {
    Formula work = formula;
    for (int i = 0; i < work.input_count; ++i) work.inputs[i].ref = launch.input(i);
    work.output = launch.output(0);
    launch.stream.launch(work);
  });
}

StepPtr bind_exact(const Binding& binding) {
  const std::optional<gpu::ExactShape> shape = gpu::exact_shape(binding);
  if (!shape) return nullptr;
  Exact exact{shape->op, shape->is_integer, shape->walk.axes};
  for (size_t i = 0; i < shape->walk.views.size(); ++i) {
    exact.inputs[i] = view_of(shape->walk.views[i]);
  }
  return make_device_step("exact", [exact](const KernelLaunch& launch) {
    Exact work = exact;
    for (size_t i = 0; i < launch.input_count(); ++i) work.inputs[i].ref = launch.input(i);
    work.output = launch.output(0);
    launch.stream.launch(work);
  });
}

}  // namespace

StepPtr bind_elementwise(const Binding& binding) {
  StepPtr step = bind_formula(binding);
  return step ? std::move(step) : bind_exact(binding);
}

}  // namespace ferrule::cuda
