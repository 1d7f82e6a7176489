#pragma once

#include <array>
#include <map>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/lowering/rewrites.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace ferrule::cpu {

/// Rewrites MatMulNBits into ferrule.cpu::NBitsLinear, and fuses its bias, residual and activation.
/// Nodes with 2-bit weights, group indices or weights that are not constant stay on the reference
/// kernel.
class NBitsPacker {
 public:
  NBitsPacker(const Kernels& kernels, Team& team) : kernels_(kernels), team_(team) {}

  /// Does not enter subgraphs.
  void pack(ir::Graph& graph);

 private:
  Variables pack_node(const Node& node, Builder& add);

  /// The quantized values, scales and zero points. Weak, so that the unpacked weights can be freed.
  using Sources = std::array<std::weak_ptr<const ir::Constant>, 3>;
  struct Packed {
    Sources sources;
    std::array<int64_t, 4> sizes;
    ir::ConstantPtr result;
  };

  const Kernels& kernels_;
  Team& team_;
  Slabs slabs_;
  uint64_t expected_bytes_ = 0;
  std::map<const ir::Constant*, Packed> packed_;
};

}  // namespace ferrule::cpu
