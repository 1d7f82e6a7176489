#pragma once

#include <map>

#include "backends/cpu/lowering/rewrites.h"
#include "backends/cpu/steps/low_precision.h"
#include "base/memory.h"

namespace ferrule::cpu {

/// Rewrites ferrule::Conv and Linear into ferrule.cpu::LowPrecisionGemm. A layer runs in int8 if
/// its input and its weights are quantized. If `type` is a 16-bit one, other layers use it where
/// they gain by it.
class LowPrecisionPacker {
 public:
  LowPrecisionPacker(const Kernels& kernels, Team& team, DataType type)
      : kernels_(kernels), team_(team), type_(type) {}

  /// For an NHWC Conv or a Linear whose result usually has the shape `output`. Returns nothing if
  /// it stays in fp32. `expected_bytes` is as for Slabs.
  Variables pack_layer(const Node& node, Builder& add, const ir::Dims& output,
                       size_t expected_bytes);
  /// Whether pack_layer() leaves a Conv to ConvAlgorithm::Winograd2BFloat16.
  bool suits_bfloat16_winograd(const Node& node, const ir::Dims& output) const;
  /// For a Gather from a large table.
  Variables pack_table(const Node& node, Builder& add);

 private:
  struct Packed {
    /// Weak, so that the unpacked weights can be freed. It tells a reused address from the
    /// original.
    std::weak_ptr<const ir::Constant> source;
    Operands operands = Operands::Float16;
    /// Null if the weights cannot be packed in this way.
    ir::ConstantPtr weights;
    ir::ConstantPtr scales;
    ir::ConstantPtr sums;
    ir::ConstantPtr offsets;
  };

  bool gains_by_halves(const Node& node, const ConvShape& conv, const ir::Dims& output) const;
  const Packed& pack(const Node& node, const ConvShape& conv, bool as_integers,
                     bool is_for_winograd, size_t expected_bytes);

  const Kernels& kernels_;
  Team& team_;
  DataType type_;
  Slabs slabs_;
  /// By the weights, and the way in which they are used.
  std::map<std::pair<const ir::Constant*, std::array<int64_t, 3>>, Packed> packed_;
};

}  // namespace ferrule::cpu
