#include "passes/fuse/blocked_matmul.h"

#include <algorithm>

#include "base/tensors.h"
#include "graph/constant.h"
#include "passes/rewriter.h"

namespace ferrule::passes {
namespace {

bool is_float32_or_half(DataType type) {
  return type == DataType::Float32 || type == DataType::Float16 || type == DataType::BFloat16;
}

/// The columns of a matrix of 4-bit integers, each as `bytes` bytes of two values. Signed values
/// are raised by 8.
Tensor packed_columns(const ir::Constant& matrix, int64_t bytes) {
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  const unsigned flip = matrix.type() == DataType::Int4 ? 8 : 0;
  const auto* from = reinterpret_cast<const uint8_t*>(matrix.bytes().data());
  Tensor quantized(DataType::UInt8, {columns, bytes});
  auto* to = quantized.data<uint8_t>();
  constexpr int64_t kBand = 16;  // Rows whose cache lines stay cached from column to column.
  for (int64_t band = 0; band < rows; band += kBand) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t k = band; k < std::min(band + kBand, rows); ++k) {
        to[j * bytes + k / 2] |= ((from[k * columns + j] & 15U) ^ flip) << (k % 2 * 4);
      }
    }
  }
  return quantized;
}

Variables nbits_from_matmul(Node& matmul, Builder& add) {
  const Node* source = matmul.input(1) == nullptr ? nullptr : matmul.input(1)->producer();
  if (source == nullptr || matmul.input(0) == nullptr || !dequantizes_blocked_weights(*source) ||
      matmul.input(0)->fact.type != source->output()->fact.type) {
    return {};
  }
  const ir::Constant& weights = *source->input(0)->fact.constant;
  const int64_t depth = weights.shape()[0];
  const int64_t columns = weights.shape()[1];
  const int64_t block = std::min(source->attributes.integer("block_size"), round_up(depth, 2));
  const int64_t blocks = ceil_div(depth, block);
  Variable* zeros = nullptr;
  if (source->input(2) != nullptr) {
    zeros = add.constant(packed_columns(*source->input(2)->fact.constant, ceil_div(blocks, 2)));
  } else if (weights.type() == DataType::UInt4) {
    zeros = add.constant(Tensor(DataType::UInt8, {columns, ceil_div(blocks, 2)}));
  }
  return {add("com.microsoft::MatMulNBits",
              {matmul.input(0), add.constant(packed_columns(weights, blocks * block / 2)),
               add.transpose(source->input(1), {1, 0}), zeros},
              {{"K", depth}, {"N", columns}, {"block_size", block}, {"bits", 4}})};
}

}  // namespace

bool dequantizes_blocked_weights(const Node& node) {
  if (!node.is("DequantizeLinear") || node.output() == nullptr) return false;
  const Node* reader = sole_reader(node.output());
  const auto is_matrix = [](const Variable* v) {
    return v != nullptr && v->fact.constant && rank_of(v) == 2 && v->fact.constant->size() > 0;
  };
  const Variable* weights = node.input(0);
  const Variable* scales = node.input(1);
  const Variable* zeros = node.input(2);
  if (reader == nullptr || !reader->is("MatMul") || reader->input(1) != node.output() ||
      !is_matrix(weights) || !is_matrix(scales)) {
    return false;
  }
  const int64_t axis = node.attributes.integer("axis", 1);
  const int64_t block = node.attributes.integer("block_size", 0);
  const Shape& shape = weights->fact.constant->shape();
  const DataType type = weights->fact.type;
  return (type == DataType::Int4 || type == DataType::UInt4) && (axis == 0 || axis == -2) &&
         block > 0 && block % 2 == 0 && is_float32_or_half(scales->fact.type) &&
         is_float32_or_half(node.output()->fact.type) &&
         scales->fact.constant->shape() == Shape{(shape[0] - 1) / block + 1, shape[1]} &&
         (zeros == nullptr ||
          (is_matrix(zeros) && zeros->fact.type == type && same_shape(zeros, scales)));
}

void keep_blocked_weights(ir::Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), dequantizes_blocked_weights)) return;
  Rewriter rewriter;
  rewriter.add_for({"MatMul"}, nbits_from_matmul);
  rewriter.sweep(graph);
}

}  // namespace ferrule::passes
