// Steps that are bound when they are reached, because a size before them depends on data.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/report.h"

namespace ferrule::runtime {

/// What a late step was last bound to. Operands like the last ones cost only a comparison.
class LateBinding {
 public:
  /// An output's type is Undefined where the kernel makes it.
  struct Output {
    DataType type = DataType::Undefined;
    Shape shape;
  };

  /// Binds again unless the operands' types, shapes and the content that mattered are unchanged.
  /// With `report`, always binds, and describes the step.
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
