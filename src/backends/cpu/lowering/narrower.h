#pragma once

#include <map>

#include "backends/cpu/lowering/stages.h"
#include "backends/cpu/steps/narrow.h"
#include "base/memory.h"

namespace ferrule::cpu {

/// Rewrites fused products into ferrule.cpu::Narrow: those of codes and of weights on a grid, and,
/// if `type` is a 16-bit one, the others that gain by it.
class Narrower {
 public:
  Narrower(const Kernels& kernels, Team& team, DataType type)
      : kernels_(kernels), team_(team), type_(type) {}

  /// For a channels-last Conv or a Linear, whose result usually has this shape. Nothing if it is to
  /// stay float32. `expected_bytes` is as for Slabs.
  Variables narrow_product(const Node& node, Builder& add, const ir::Dims& output,
                           size_t expected_bytes);
  /// For a Gather from a large table.
  Variables narrow_table(const Node& node, Builder& add);

 private:
  struct Packed {
    /// Weak, so that the wide weights can go; it tells a reused address from the original.
    std::weak_ptr<const ir::Constant> source;
    Operands operands = Operands::Float16;
    /// Null where the weights do not lie on a grid.
    ir::ConstantPtr weights;
    ir::ConstantPtr scales;
    ir::ConstantPtr sums;
  };

  bool gains_by_halves(const Node& node, const ConvShape& conv, const ir::Dims& output) const;
  const Packed& pack(const Node& node, const ConvShape& conv, bool as_integers,
                     size_t expected_bytes);

  const Kernels& kernels_;
  Team& team_;
  DataType type_;
  Slabs slabs_;
  /// By the weights, and the way in which they are used.
  std::map<std::pair<const ir::Constant*, std::array<int64_t, 3>>, Packed> packed_;
};

}  // namespace ferrule::cpu
