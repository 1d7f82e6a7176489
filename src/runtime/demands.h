// What a run wants of each value, which decides the steps that a plan has.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/program.h"

namespace ferrule::runtime {

/// What a caller wants of an output.
enum class Demand : uint8_t {
  /// Nothing, so the steps that only it needs are left out.
  None,
  Value,
  /// The present of a ParameterUse, which may come with spare capacity.
  Cache,
};

class SlotDemands {
 public:
  /// `outputs` has one for each output. If it is empty, every instruction is needed.
  SlotDemands(const Program& program, std::span<const Demand> outputs);

  Demand of(Program::Slot slot) const {
    return slot == Program::kNoSlot ? Demand::None : slots_[slot];
  }
  bool needs(const Program::Instruction& instruction) const;
  /// For the branches of an If, in the form that the constructor takes.
  std::vector<Demand> of_outputs(const Program::Instruction& instruction) const;

 private:
  bool wants_all_;
  std::vector<Demand> slots_;
};

}  // namespace ferrule::runtime
