#include "runtime/dynamic_binding.h"

#include <algorithm>

#include "base/memory_limit.h"
#include "base/tensors.h"

namespace ferrule::runtime {

bool DynamicBinding::matches(std::span<const Value* const> operands) const {
  if (!valid_) return false;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] == nullptr) continue;
    if (!operands[i]->is_tensor()) return false;
    const Tensor& tensor = operands[i]->tensor();
    const Key& key = keys_[i];
    if (key.with_content ? !identical(tensor, key.like)
                         : tensor.type() != key.like.type() || tensor.shape() != key.like.shape()) {
      return false;
    }
  }
  return true;
}

void DynamicBinding::update(const Program::Instruction& instruction,
                            std::span<const Value* const> operands, const Backend& backend,
                            int threads, std::span<const Residence> residences,
                            StepReport* report) {
  if (report == nullptr && matches(operands) && std::ranges::equal(residences, residences_)) return;
  residences_.assign(residences.begin(), residences.end());
  valid_ = false;
  step_.reset();

  std::vector<ir::Fact> facts(operands.size());
  std::vector<const ir::Fact*> pointers(operands.size());
  bool is_numeric = true;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] == nullptr) continue;
    pointers[i] = &(facts[i] = ir::Fact::of(*operands[i]));
    is_numeric &= facts[i].is_concrete() && facts[i].type != DataType::String;
  }
  ops::Inference rule(*instruction.node, std::move(pointers), operands);
  rule.apply(*instruction.op);

  outputs_.assign(rule.output_count(), {});
  bool has_work = false;
  bool is_too_large = false;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!rule.wants(i)) continue;
    const ir::Fact& fact = rule.output(i);
    is_numeric &= fact.is_concrete() && fact.type != DataType::String;
    if (fact.is_concrete()) outputs_[i] = {fact.type, fact.sizes()};
    const int64_t count = element_count(outputs_[i].shape);
    has_work |= count > 0;
    is_too_large |= !could_fit_in_memory(count * element_size(outputs_[i].type));
  }
  // Allocating the outputs will report the error. The binding is not cached.
  if (is_too_large) return;
  if (is_numeric && has_work)
    step_ = backend.bind({*instruction.node, *instruction.op, rule, threads, residences});
  if (report != nullptr) *report = describe_step(instruction, rule, backend, step_.get(), false);

  keys_.assign(operands.size(), {});
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] == nullptr) continue;
    if (!operands[i]->is_tensor()) return;
    const Tensor& tensor = operands[i]->tensor();
    if (!rule.was_read(i)) {
      keys_[i].like = Tensor::view(tensor.type(), tensor.shape(), nullptr);
    } else if (tensor.size() <= ir::Fact::kMostElements) {
      keys_[i] = {tensor.clone(), true};
    } else {
      return;
    }
  }
  valid_ = true;
}

}  // namespace ferrule::runtime
