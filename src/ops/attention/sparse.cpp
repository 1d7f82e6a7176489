// com.microsoft's SparseAttention, of Phi-3-small. It is GroupQueryAttention with a bias that hides
// some blocks of keys.
#include <algorithm>
#include <cmath>

#include "ops/attention/core.h"
#include "ops/nn/checks.h"
#include "ops/tensor/arguments.h"

namespace ferrule::ops {
namespace {

/// BlockSparseBias(row_starts, columns, total, lengths, queries) gives batch x heads x queries x
/// total, with 0 for the blocks that a layout lists and minus infinity for the others. The layouts
/// are in compressed sparse rows, and the heads take them in turn.
class BlockSparseBias final : public Operator {
 public:
  explicit BlockSparseBias(const Node& node)
      : heads_(head_count(node, "num_heads")), block_(count_attribute(node, "sparse_block_size")) {}

  void infer(Inference& rule) const override {
    rule.set_fact(0, Fact::tensor(DataType::Float32, Dims(4)));
    require_integer_type(rule, 0, "block_row_indices");
    require_integer_type(rule, 1, "block_col_indices");
    require_integer_type(rule, 3, "key_total_sequence_lengths");
    const Dim layouts = unify(rule.shape(0, 2)[0], rule.shape(1, 2)[0],
                              "the numbers of layouts in block_row_indices and block_col_indices");
    require(!layouts.is_constant() || (layouts.value() > 0 && heads_ % layouts.value() == 0),
            "num_heads is {}, which is not a multiple of the {} layouts", heads_, layouts);
    rule.set_shape(0, {rule.shape(3, 1)[0], heads_, scalar_element(rule, 4, "the query count"),
                       scalar_element(rule, 2, "total_sequence_length")});
  }

  void run(Call& call) const override {
    const Shape& shape = call.output(0).shape();
    const int64_t layouts = call.input(0).shape()[0];
    const int64_t block_rows = call.input(0).shape()[1] - 1;
    const int64_t entries = call.input(1).shape()[1];
    const auto* row_starts = call.read<int64_t>(0);
    const auto* columns = call.read<int64_t>(1);
    const auto* lengths = call.read<int64_t>(3);
    const int64_t queries = shape[2];
    const int64_t total = shape[3];
    auto* y = call.write<float>(0);
    std::fill_n(y, call.output(0).size(), -HUGE_VALF);
    for (int64_t head = 0; head < shape[0] * heads_; ++head) {
      const int64_t length = lengths[head / heads_];
      const bool is_prompt = queries == total;
      require(length <= total && length >= (is_prompt ? 0 : queries),
              "key_total_sequence_lengths has {}, which does not fit {} new tokens and a "
              "total_sequence_length of {}",
              length, queries, total);
      for (int64_t query = 0; query < queries; ++query, y += total) {
        const int64_t position = (is_prompt ? 0 : length - queries) + query;
        require(position / block_ < block_rows, "the position {} is beyond the layouts' {} blocks",
                position, block_rows);
        const int64_t* range = row_starts + head % layouts * (block_rows + 1) + position / block_;
        require(range[0] >= 0 && range[0] <= range[1] && range[1] <= entries,
                "block_row_indices has the range {} to {}, but a layout has {} block_col_indices",
                range[0], range[1], entries);
        for (int64_t entry = range[0]; entry < range[1]; ++entry) {
          const int64_t column = columns[head % layouts * entries + entry];
          require(column >= 0 && column < block_rows,
                  "block_col_indices has {}, but a layout has {} blocks", column, block_rows);
          const int64_t first = std::min(column * block_, total);
          std::fill(y + first, y + std::min(first + block_, total), 0);
        }
      }
    }
  }

 private:
  int64_t heads_;
  int64_t block_;
};

class SparseAttention final : public Composite {
 public:
  explicit SparseAttention(const Node& node)
      : of_bias_{{"num_heads", head_count(node, "num_heads")},
                 {"sparse_block_size", count_attribute(node, "sparse_block_size")}},
        of_attention_(node.attributes) {
    of_attention_.erase("sparse_block_size");
  }

  Variables decompose(Builder& add, const Variables& in) const override {
    require_inputs(in, {3, 4, 5, 6, kTotal, kLengths});
    if (!are_ranked(in)) return {};
    expect_shape(dims_of(in[0]), "query", Dims(3));
    Variable* bias =
        add("ferrule::BlockSparseBias",
            {in[5], in[6], in[kTotal], in[kLengths], size_of(add, in[0], 1)}, of_bias_);
    Variable* last = add("Sub", {in[kLengths], add.scalar(1, in[kLengths]->fact.type)});
    return add.multi(
        "com.microsoft::GroupQueryAttention",
        {in[0], in[1], in[2], in[3], in[4], last, in[kTotal], in[9], in[10], nullptr, bias}, 3,
        of_attention_);
  }

 private:
  static constexpr size_t kTotal = 7;
  static constexpr size_t kLengths = 8;

  ir::Attributes of_bias_;
  ir::Attributes of_attention_;
};

const Registration kSparseOperators{
    {"SparseAttention", make<SparseAttention>, kNoTraits, kMicrosoftDomain},
    {"BlockSparseBias", make<BlockSparseBias>, kNoTraits, kFusedDomain},
};

}  // namespace
}  // namespace ferrule::ops
