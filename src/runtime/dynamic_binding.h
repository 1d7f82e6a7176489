// Dynamic steps: those with a data-dependent shape, which are bound only when a run reaches them.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/report.h"

namespace ferrule::runtime {

/// Caches the last binding of a dynamic step. If the operands match the last ones, binding costs
/// only a comparison.
class DynamicBinding {
 public:
  /// The type is Undefined if the kernel allocates the output itself.
  struct Output {
    DataType type = DataType::Undefined;
    Shape shape;
  };

  /// Binds again, unless the operands have the same types and shapes as before, and the same
  /// content wherever the shape rule read it. With `report`, always binds, and describes the step.
  void update(const Program::Instruction& instruction, std::span<const Value* const> operands,
              const Backend& backend, int threads, std::span<const Residence> residences,
              StepReport* report);

  /// Null for the reference kernel.
  const Step* step() const { return step_.get(); }
  const std::vector<Output>& outputs() const { return outputs_; }

 private:
  struct Key {
    /// Only the type and shape count, unless `with_content`.
    Tensor like;
    bool with_content = false;
  };

  bool matches(std::span<const Value* const> operands) const;

  bool valid_ = false;
  std::vector<Key> keys_;
  std::vector<Residence> residences_;
  std::unique_ptr<Step> step_;
  std::vector<Output> outputs_;
};

}  // namespace ferrule::runtime
