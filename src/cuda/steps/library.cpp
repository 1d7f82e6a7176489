#include "cuda/steps/library.h"

#include "cuda/steps/elementwise.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"

namespace ferrule::cuda {
namespace {

constexpr const char* kDense = "dense";

}  // namespace

LibraryCall::LibraryCall(const Binding& binding, const Precision& precision, int64_t columns)
    : rows(element_count(binding.output_shape()) / columns),
      columns(columns),
      activation(binding.node.domain.empty() ? Activation()
                                             : ops::read_activation(binding.node.attributes)),
      arithmetic{precision.type, precision.allows_tf32, binding.rule.has(ops::kBiasInput),
                 binding.rule.has(ops::kResidualInput)},
      forms{},
      problem(
          fmt::format("{} {:d}{:d}", precision.name, arithmetic.has_bias, arithmetic.has_addend)) {
  for (size_t i = 0; i < forms.size(); ++i) {
    if (binding.rule.has(i))
      rearrange(i, kDense, dense_copy(element_count(binding.input_shape(i))));
  }
}

void LibraryCall::rearrange(size_t input, std::string name, const Copy& copy) {
  forms.at(input) = {std::move(name), arithmetic.type,
                     copy.axes.count * element_size(arithmetic.type), copy};
}

StepPtr LibraryStep::make(const Binding& binding, std::string_view kernel, LibraryCall call,
                          Algorithms algorithms) {
  if (algorithms.empty()) return nullptr;
  auto step = std::make_unique<LibraryStep>(binding, std::move(call), std::move(algorithms));
  step->kernel = kernel;
  return step;
}

LibraryStep::LibraryStep(const Binding& binding, LibraryCall call, Algorithms algorithms)
    : call_(std::move(call)), algorithms_(std::move(algorithms)), chosen_(algorithms_[0].get()) {
  const ir::Attributes& attributes = binding.node.attributes;
  if (attributes.text(kTunedProblem, "") == call_.problem) {
    const auto position = static_cast<size_t>(attributes.integer(kTunedAlgorithm));
    if (position < algorithms_.size()) chosen_ = algorithms_[position].get();
  }
  for (size_t i = 0; i < staged_.size(); ++i) {
    const Form& form = call_.forms[i];
    if (!binding.rule.has(i) || binding.residences[i].is_constant ||
        (form.name == kDense && binding.residences[i].type == form.type)) {
      continue;
    }
    staged_[i] = workspace_start_;
    workspace_start_ += round_up(static_cast<int64_t>(form.bytes), kAlignment);
  }
  scratch_bytes = workspace_start_;
  if (chosen_->workspace_bytes > 0) {
    scratch_bytes += chosen_->workspace_bytes + Algorithm::kWorkspaceAlignment;
  }
}

const Form* LibraryStep::form_of(size_t input) const {
  const Form& form = call_.forms.at(input);
  return form.name == kDense && form.type == DataType::Float32 ? nullptr : &form;
}

void LibraryStep::enqueue(const DeviceLaunch& launch) const {
  const auto operand = [&](size_t i) {
    if (!staged_[i]) return launch.input(i).data;
    const Ref staged{launch.scratch + *staged_[i], call_.arithmetic.type};
    launch.copy(call_.forms[i].copy, launch.input(i), staged);
    return staged.data;
  };
  std::byte* workspace = nullptr;
  if (chosen_->workspace_bytes > 0) {
    workspace = launch.scratch + workspace_start_;
    workspace += -reinterpret_cast<uintptr_t>(workspace) % Algorithm::kWorkspaceAlignment;
  }
  const Algorithm::Operands operands{operand(0),
                                     operand(1),
                                     operand(ops::kBiasInput),
                                     operand(ops::kResidualInput),
                                     launch.outputs[0].data,
                                     workspace};
  finish(launch, operands, chosen_->run(launch.stream, operands));
}

void LibraryStep::finish(const DeviceLaunch& launch, const Algorithm::Operands& operands,
                         bool was_fused) const {
  const Arithmetic& arithmetic = call_.arithmetic;
  std::vector<const void*> inputs{operands.result};
  std::vector<Ints> strides{{call_.columns, 1}};
  ops::Formula terms;
  const auto latest = [&] { return terms.empty() ? ~int64_t{0} : std::ssize(terms) - 1; };
  const auto add = [&](const void* addend, int64_t row_step) {
    terms.push_back({latest(), ~std::ssize(inputs)});
    inputs.push_back(addend);
    strides.push_back({row_step, 1});
  };
  if (!was_fused && arithmetic.has_bias) add(operands.bias, 0);
  if (!was_fused && arithmetic.has_addend) add(operands.addend, call_.columns);
  if (call_.activation.kind != Activation::Kind::None) {
    terms.push_back({.first = latest(), .activation = call_.activation});
  }
  if (terms.empty()) return;
  Formula work = *device_formula(terms, *Walk::of({call_.rows, call_.columns}, strides));
  for (size_t i = 0; i < inputs.size(); ++i) {
    work.inputs[i].ref = {const_cast<void*>(inputs[i]), arithmetic.type};
  }
  work.output = launch.outputs[0];
  launch.stream.launch(work);
}

}  // namespace ferrule::cuda
