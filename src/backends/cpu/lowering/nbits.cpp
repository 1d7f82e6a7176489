#include "backends/cpu/lowering/nbits.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/steps/nbits.h"
#include "backends/cpu/steps/steps.h"
#include "base/convert.h"
#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

enum NBitsInput : uint8_t {
  kNBitsWeights = 1,
  kNBitsScales,
  kNBitsZeros,
  kNBitsGroups,
  kNBitsBias
};

bool is_packable_nbits(const Node& node) {
  if (!node.is("MatMulNBits", ops::kMicrosoftDomain)) return false;
  const auto is_constant = [&](size_t input) {
    return node.input(input) != nullptr && node.input(input)->fact.constant &&
           node.input(input)->fact.constant->size() > 0;
  };
  const int64_t bits = node.attributes.integer("bits", 4);
  return (bits == 4 || bits == 8) && is_constant(kNBitsWeights) && is_constant(kNBitsScales) &&
         (node.input(kNBitsZeros) == nullptr || is_constant(kNBitsZeros)) &&
         node.input(kNBitsGroups) == nullptr;
}

/// Scales or zero points, as the kernels read them.
struct BlockNumbers {
  explicit BlockNumbers(const ir::Constant* constant) {
    if (constant == nullptr) return;
    const DataType given = constant->type();
    type = given == DataType::UInt8      ? NBitsNumbers::Quantized
           : given == DataType::Float16  ? NBitsNumbers::Float16
           : given == DataType::BFloat16 ? NBitsNumbers::BFloat16
                                         : NBitsNumbers::Float32;
    tensor =
        converted(constant->tensor(), type == NBitsNumbers::Float32 ? DataType::Float32 : given);
  }

  /// The kernel scales a block's sum and not each weight, which is equivalent only for a finite
  /// scale.
  bool is_finite() const {
    if (type == NBitsNumbers::None || type == NBitsNumbers::Quantized) return true;
    const Tensor fp32 = converted(tensor, DataType::Float32);
    return std::all_of(fp32.data<float>(), fp32.data<float>() + fp32.size(),
                       [](float value) { return std::isfinite(value); });
  }

  /// Scales that come from a 16-bit checkpoint often fit 16 bits exactly, which spares a tenth of
  /// the bytes that each token reads.
  void narrow_if_exact() {
    for (const DataType half : {DataType::BFloat16, DataType::Float16}) {
      if (type != NBitsNumbers::Float32) return;
      const Tensor narrowed = converted(tensor, half);
      if (!identical(converted(narrowed, DataType::Float32), tensor)) continue;
      type = half == DataType::Float16 ? NBitsNumbers::Float16 : NBitsNumbers::BFloat16;
      tensor = narrowed;
    }
  }

  NBitsNumbers type = NBitsNumbers::None;
  Tensor tensor;
};

/// A MatMulNBits' weights, which lie column after column.
struct NBitsSource {
  const std::byte* quantized;
  int64_t block_bytes;
  BlockNumbers scales;
  BlockNumbers zeros;
};

void pack_nbits_panel(const NBitsSource& source, const NBitsLayout& layout, int64_t first,
                      int64_t columns, int64_t width, std::byte* to) {
  std::memset(to, 0, width * layout.column_bytes);
  // Appends a row of items of `size` bytes, from an array that has `step` bytes for each column.
  const auto append = [&](const void* array, int64_t step, int64_t offset, int64_t size) {
    const std::byte* from = static_cast<const std::byte*>(array) + first * step + offset;
    const int64_t given = std::min(size, step - offset);
    for (int64_t j = 0; j < columns; ++j) {
      if (given == 4) {
        std::memcpy(to + j * size, from + j * step, 4);
      } else {
        std::memcpy(to + j * size, from + j * step, given);
      }
    }
    to += width * size;
  };
  const int64_t blocks = ceil_div(layout.depth, layout.block);
  const auto append_numbers = [&](const BlockNumbers& numbers, int64_t block, int64_t size) {
    append(numbers.tensor.raw_data(), blocks * size, block * size, size);
  };
  for (int64_t block = 0; block < blocks; ++block) {
    if (layout.zeros == NBitsNumbers::Quantized && block * layout.bits % 8 == 0) {
      append(source.zeros.tensor.raw_data(), ceil_div(blocks * layout.bits, 8),
             block * layout.bits / 8, 1);
    }
    if (layout.zero_bytes > 0) append_numbers(source.zeros, block, layout.zero_bytes);
    append_numbers(source.scales, block, layout.scale_bytes);
    // The bits of a block's last word that lie beyond the block are never decoded.
    for (int64_t at = 0; at < layout.weight_bytes; at += 4) {
      append(source.quantized, blocks * source.block_bytes, block * source.block_bytes + at, 4);
    }
  }
}

void add_nbits_epilogues(Rewriter& rewriter) {
  using passes::Match;
  using passes::Pattern;
  const Pattern linear =
      Pattern::op_starting("ferrule.cpu::NBitsLinear", {}).where([](const Variable& v) {
        return !v.producer()->attributes.has("activation");
      });
  const auto inputs_of = [](const Node& node) {
    return Variables{node.input(0), node.input(1), node.input(ops::kBiasInput),
                     node.input(ops::kResidualInput)};
  };
  const Pattern addend;
  rewriter.add(linear + addend, [=](const Match& m, Builder& add) -> Variable* {
    const Node& node = m.node(linear);
    Variables inputs = inputs_of(node);
    const bool is_bias = rank_of(m[linear]) > 0 && rank_of(m[addend]) == 1 &&
                         shape_of(m[addend])[0].is(node.attributes.integer("columns")) &&
                         inputs[ops::kBiasInput] == nullptr;
    if (inputs[ops::kResidualInput] != nullptr ||
        !(is_bias || passes::same_shape(m[addend], m[linear]))) {
      return nullptr;
    }
    inputs[is_bias ? ops::kBiasInput : ops::kResidualInput] = m[addend];
    return passes::copy_with(add, node, inputs)[0];
  });
  for (const std::string& type : ops::activation_types()) {
    rewriter.add(Pattern::op_starting(type, {linear}),
                 [=](const Match& m, Builder& add) -> Variable* {
                   const Node& reader = *m.root()->producer();
                   const auto activation =
                       ops::activation_of(reader, [&](size_t input) -> std::optional<float> {
                         return ir::scalar_of(reader.input(input));
                       });
                   if (!activation) return nullptr;
                   return passes::copy_with(add, m.node(linear), inputs_of(m.node(linear)),
                                            ops::activation_attributes(*activation))[0];
                 });
  }
}

/// Makes one node of the two projections of a gated MLP, so that their input is quantized once.
void add_nbits_gates(Rewriter& rewriter) {
  using passes::Pattern;
  const Pattern x;
  const Pattern gate = Pattern::op_starting("ferrule.cpu::NBitsLinear", {x});
  const Pattern up = Pattern::op_starting("ferrule.cpu::NBitsLinear", {x});
  rewriter.add(gate * up, [=](const passes::Match& m, Builder& add) -> Variable* {
    const auto is_bare = [](const Node& node) {
      return node.attributes.flag("integer") && node.input(ops::kBiasInput) == nullptr &&
             node.input(ops::kResidualInput) == nullptr;
    };
    const auto has_same = [&](const char* name) {
      return m.node(gate).attributes.integer(name) == m.node(up).attributes.integer(name);
    };
    if (!is_bare(m.node(gate)) || !is_bare(m.node(up)) || m.node(up).attributes.has("activation") ||
        !m.node(gate).attributes.has("activation") ||
        !std::ranges::all_of(std::array{"columns", "block_size", "bits", "scales", "zeros"},
                             has_same)) {
      return nullptr;
    }
    return passes::copy_with(
        add, m.node(gate), {m[x], m.node(up).input(1), nullptr, nullptr, m.node(gate).input(1)})[0];
  });
}

}  // namespace

void NBitsPacker::pack(ir::Graph& graph) {
  const uint64_t before = expected_bytes_;
  for (const Node& node : graph.nodes()) {
    if (!node.is("MatMulNBits", ops::kMicrosoftDomain)) continue;
    for (const Variable* input : node.inputs()) {
      if (input == nullptr || !input->fact.constant) continue;
      expected_bytes_ += input->fact.constant->size() * element_size(input->fact.type);
    }
  }
  if (expected_bytes_ == before) return;
  Rewriter packing;
  packing.add_for({"MatMulNBits"}, [&](Node& node, Builder& add) { return pack_node(node, add); });
  add_nbits_epilogues(packing);
  add_nbits_gates(packing);
  packing.sweep(graph);
}

Variables NBitsPacker::pack_node(const Node& node, Builder& add) {
  if (!is_packable_nbits(node) || node.input(0)->fact.type != DataType::Float32) return {};
  const int64_t depth = node.attributes.integer("K");
  const int64_t columns = node.attributes.integer("N");
  const int64_t block = node.attributes.integer("block_size");
  const int64_t bits = node.attributes.integer("bits", 4);
  const ir::ConstantPtr& quantized = node.input(kNBitsWeights)->fact.constant;
  const ir::ConstantPtr& scales = node.input(kNBitsScales)->fact.constant;
  const ir::ConstantPtr zeros =
      node.input(kNBitsZeros) == nullptr ? nullptr : node.input(kNBitsZeros)->fact.constant;

  // The node's own shape rule may not have run, in a subgraph or on an input of unknown rank.
  const ir::Fact row = ir::Fact::tensor(DataType::Float32, ir::Dims{depth});
  ir::Graph checked;
  Variables stand_ins{checked.add_variable("x"), checked.add_constant("weights", quantized),
                      checked.add_constant("scales", scales),
                      zeros ? checked.add_constant("zeros", zeros) : nullptr};
  stand_ins[0]->fact = row;
  Builder check(checked);
  passes::copy_with(check, node, stand_ins);

  NBitsSource source{quantized->bytes().data(), block * bits / 8, BlockNumbers(scales.get()),
                     BlockNumbers(zeros.get())};
  if (!source.scales.is_finite() || !source.zeros.is_finite()) return {};
  source.scales.narrow_if_exact();
  ir::Attributes attributes{{"depth", depth},
                            {"columns", columns},
                            {"block_size", std::min(block, depth)},
                            {"bits", bits},
                            {"scales", static_cast<int64_t>(source.scales.type)},
                            {"zeros", static_cast<int64_t>(source.zeros.type)}};
  const NBitsLayout layout = read_nbits_layout(attributes);
  constexpr int64_t kAllowsInt8 = 4;
  if (node.attributes.integer("accuracy_level", 0) == kAllowsInt8 &&
      fits_integer_nbits(layout, kernels_)) {
    attributes.set("integer", 1);
  }

  Packed& entry = packed_[quantized.get()];
  const std::array sizes{depth, columns, block, bits};
  const auto is_source = [&](size_t i, const ir::ConstantPtr& constant) {
    return !entry.sources[i].owner_before(constant) && !constant.owner_before(entry.sources[i]);
  };
  if (!is_source(0, quantized) || !is_source(1, scales) || !is_source(2, zeros) ||
      entry.sizes != sizes) {
    const GemmTile& tile = kernels_.nbits->tile;
    const int64_t bytes = tile.padded(columns) * layout.column_bytes;
    const std::shared_ptr<void> memory = slabs_.take(bytes, expected_bytes_);
    const int64_t width = tile.nr;
    team_.for_each(ceil_div(columns, width), [&](int64_t panel, int) {
      const int64_t first = panel * width;
      const int64_t count = std::min(width, columns - first);
      pack_nbits_panel(source, layout, first, count, tile.padded(count),
                       static_cast<std::byte*>(memory.get()) + first * layout.column_bytes);
    });
    entry = {{quantized, scales, zeros},
             sizes,
             ir::make_constant(Tensor::view(DataType::UInt8, {bytes}, memory.get(), memory))};
  }
  Variable* weights = add.graph().add_constant(node.input(kNBitsWeights)->name(), entry.result);
  return {add("ferrule.cpu::NBitsLinear", {node.input(0), weights, node.input(kNBitsBias)},
              attributes)};
}

}  // namespace ferrule::cpu
