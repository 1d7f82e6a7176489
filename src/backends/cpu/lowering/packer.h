#pragma once

#include <map>
#include <optional>

#include "backends/cpu/lowering/algorithms.h"
#include "backends/cpu/lowering/low_precision_packer.h"
#include "backends/cpu/lowering/rewrites.h"
#include "base/memory.h"

namespace ferrule::cpu {

/// Rewrites ferrule::Conv, ferrule::Linear and recurrent layers into the CPU's own operators, with
/// packed weights.
class Packer {
 public:
  /// `half_type` is as for make_backend().
  Packer(const Kernels& kernels, DataType half_type, Team& team,
         const runtime::LowerOptions& options);

  /// Counts a graph's layers. It must see each graph before it packs any.
  void survey(const ir::Graph& graph);
  /// `usual` is a copy of the graph with the facts of its usual inputs. Does not enter subgraphs.
  void pack(ir::Graph& graph, const ir::Graph& usual);

 private:
  struct PackedWeights {
    Variable* variable;
    bool is_paired;
  };
  PackedWeights packed(Builder& add, const Variable* weights, int64_t way, bool tries_pairing,
                       FunctionRef<int64_t(bool is_paired)> floats,
                       FunctionRef<bool(bool is_paired, float*)> pack);
  void count_layer();
  Variables pack_low_precision(Node& node, Builder& add, const ir::Graph& usual);
  Variables pack_conv(Node& node, Builder& add, const ir::Graph& usual);
  Variables pack_linear(Node& node, Builder& add, const ir::Graph& usual);

  struct Packed {
    /// Weak, so that the unpacked weights can be freed. It tells a reused address from the
    /// original.
    std::weak_ptr<const ir::Constant> source;
    ir::ConstantPtr result;
    bool is_paired = false;
  };

  const Kernels& kernels_;
  Team& team_;
  LowPrecisionPacker low_precision_;
  Slabs slabs_;
  const runtime::LowerOptions& options_;
  std::optional<Tuner> tuner_;
  std::map<std::pair<const ir::Constant*, int64_t>, Packed> packed_;
  size_t layers_ = 0;
  size_t done_ = 0;
  size_t tunable_layers_ = 0;
  size_t weight_bytes_ = 0;
};

/// LSTM and GRU as a Linear of all steps and a ferrule.cpu::Recurrent.
Variables lower_recurrent(Node& node, Builder& add, const Kernels& kernels, Team& team);

}  // namespace ferrule::cpu
