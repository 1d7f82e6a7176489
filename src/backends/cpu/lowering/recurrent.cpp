#include "backends/cpu/steps/recurrent.h"

#include <algorithm>

#include "backends/cpu/gemm.h"
#include "backends/cpu/lowering/packer.h"
#include "base/tensors.h"
#include "passes/fuse/fuse.h"
#include "passes/quantized_weights.h"

namespace ferrule::cpu {
namespace {

bool has_usual_activations(const Node& node) {
  const size_t each = node.is("LSTM") ? 3 : 2;
  const std::vector<std::string>& names = node.attributes.texts("activations");
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] != (i % each == 0 ? "Sigmoid" : "Tanh")) return false;
  }
  return true;
}

/// Whether the shape rule has checked all of the node, and the fast step can run it.
bool is_supported_recurrence(const Node& node) {
  constexpr size_t kPeepholes = 7;
  const ir::Attributes& attributes = node.attributes;
  const Variable* lengths = node.input(kLengthsInput);
  return node.domain.empty() && rank_of(node.input(0)) == 3 &&
         passes::is_float_constant(node.input(1)) && passes::is_float_constant(node.input(2)) &&
         (node.input(3) == nullptr || passes::is_float_constant(node.input(3))) &&
         (lengths == nullptr || lengths->fact.type == DataType::Int32) &&
         node.input(kPeepholes) == nullptr && !attributes.has("clip") &&
         !attributes.flag("layout") && !attributes.flag("input_forget") &&
         has_usual_activations(node);
}

Tensor pack_recurrence(const ir::Constant& weights, int64_t gates, const Kernels& kernels,
                       Team& team) {
  const int64_t directions = weights.shape()[0];
  const int64_t size = weights.shape()[2];
  int64_t total = 0;
  for (const int64_t columns : recurrence_widths(gates, size)) {
    total += directions * packed_size(*kernels.gemm, size, columns);
  }
  Tensor packed = uninitialized(DataType::Float32, {total});
  const std::byte* from = weights.bytes().data();
  auto* to = packed.data<float>();
  for (int64_t direction = 0; direction < directions; ++direction) {
    for (const int64_t columns : recurrence_widths(gates, size)) {
      pack_matrix(*kernels.gemm, {from, size, columns, 1, size}, to, team);
      from += columns * size * sizeof(float);
      to += packed_size(*kernels.gemm, size, columns);
    }
  }
  return packed;
}

}  // namespace

Variables lower_recurrent(Node& node, Builder& add, const Kernels& kernels, Team& team) {
  if (!is_supported_recurrence(node)) return {};
  const ir::Constant& w = *node.input(1)->fact.constant;
  const ir::Constant& r = *node.input(2)->fact.constant;
  const int64_t gates = node.is("LSTM") ? 4 : 3;
  const int64_t directions = r.shape()[0];
  const int64_t width = r.shape()[1];
  const int64_t size = r.shape()[2];
  const bool resets_after_matmul = gates == 3 && node.attributes.is_nonzero("linear_before_reset");

  std::vector<float> bias(directions * width);
  std::vector<float> hidden_bias(directions * size);
  for (int64_t d = 0; d < directions && node.input(3) != nullptr; ++d) {
    const float* given = node.input(3)->fact.constant->tensor().data<float>() + 2 * d * width;
    for (int64_t i = 0; i < width; ++i) {
      bias[d * width + i] = given[i];
      const bool is_hidden = resets_after_matmul && i >= 2 * size;
      (is_hidden ? hidden_bias[d * size + i - 2 * size] : bias[d * width + i]) += given[width + i];
    }
  }
  const ir::ConstantPtr matrix = passes::rearranged_weights(
      w, [&](const Tensor& from) { return from.reshaped({directions * width, w.shape()[2]}); });
  // This Linear is not one of the model's layers, so an error budget could not keep it in fp32. It
  // is therefore always marked.
  Variable* projected = add("ferrule::Linear",
                            {node.input(0), add.graph().add_constant(node.input(1)->name(), matrix),
                             add.constant(Tensor::from({directions * width}, bias))},
                            {{"transB", 1}, {passes::kFp32Mark, 1}});

  ir::NodeInfo info = node;
  info.domain = kCpuDomain;
  info.op_type = "Recurrent";
  info.attributes.set("gates", gates);
  info.attributes.set("hidden_size", size);
  std::vector<bool> wanted;
  for (const Variable* output : node.outputs()) wanted.push_back(output != nullptr);
  const Node* walk = add.add(
      std::move(info),
      {projected, add.constant(pack_recurrence(r, gates, kernels, team)), nullptr,
       resets_after_matmul ? add.constant(Tensor::from({directions, size}, hidden_bias)) : nullptr,
       node.input(kLengthsInput), node.input(kFirstStateInput), node.input(kFirstStateInput + 1)},
      wanted);
  return {walk->outputs().begin(), walk->outputs().end()};
}

}  // namespace ferrule::cpu
