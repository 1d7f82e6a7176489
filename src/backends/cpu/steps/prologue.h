// What a paired ferrule.cpu::Linear or pointwise Conv does to its input's rows as it packs them.
// One pass then normalizes a row and finds its scale and correction, and the normalized tensor is
// never stored.
#pragma once

#include <optional>

#include "backends/cpu/kernels/paired.h"
#include "backends/cpu/steps/steps.h"

namespace ferrule::cpu {

/// The layer's optional inputs, with an element for each depth.
constexpr size_t kPrologueScaleInput = 5;
constexpr size_t kPrologueShiftInput = 6;
/// The prefix of the attributes "norm" ("layer" or "rms") and "epsilon", or of an activation's.
constexpr const char* kPrologue = "prologue_";

class LayerPrologue {
 public:
  LayerPrologue(const ir::Node& node, bool is_paired, int64_t depth);

  bool exists() const { return exists_; }
  /// A norm needs its rows to be contiguous.
  bool takes_pitch() const { return !prologue_.normalizes; }
  void check(const Binding& binding) const;
  RowPrologue of(const Launch& launch) const;

 private:
  bool exists_;
  int64_t depth_;
  RowPrologue prologue_;
};

}  // namespace ferrule::cpu
