// com.microsoft's DynamicTimeWarping, with which exports of Whisper find the times of words.
#include <algorithm>
#include <cmath>

#include "ops/math/types.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

/// The cheapest path through a matrix of costs, as a row of row indices and one of column indices.
class DynamicTimeWarping final : public Operator {
 public:
  void infer(Inference& rule) const override {
    require_family(rule.type(0), kFloats);
    rule.set_type(0, DataType::Int32);
    rule.set_shape(0, {2, {}});
    const Dims& shape = rule.shape(0);
    require(shape.size() == 2 || (shape.size() == 3 && !differs(shape[0], 1)),
            "the costs must be M x N or 1 x M x N, but are {}", shape);
  }

  void run(Call& call) const override {
    const Tensor& costs = call.input(0);
    int64_t row = costs.size() == 0 ? 0 : costs.shape()[costs.rank() - 2];
    const int64_t columns = costs.size() == 0 ? 0 : costs.shape().back();
    const Move* moves = best_moves(call, row, columns);

    auto* cells = call.scratch<int64_t>(row + columns);
    int64_t length = 0;
    for (int64_t column = columns; row > 0 && column > 0; ++length) {
      cells[length] = (row - 1) * columns + column - 1;
      const Move move = moves[cells[length]];
      if (move != Move::Right) --row;
      if (move != Move::Down) --column;
    }
    auto* y = call.allocate(0, DataType::Int32, {2, length}).data<int32_t>();
    for (int64_t i = 0; i < length; ++i) {
      y[i] = static_cast<int32_t>(cells[length - 1 - i] / columns);
      y[length + i] = static_cast<int32_t>(cells[length - 1 - i] % columns);
    }
  }

 private:
  enum class Move : uint8_t { Diagonal, Down, Right };

  /// The move by which the path enters each cell. As in Whisper, it is Right unless another is
  /// cheaper than both its rivals.
  static const Move* best_moves(Call& call, int64_t rows, int64_t columns) {
    const auto* costs = call.read<float>(0);
    auto* moves = call.scratch<Move>(rows * columns);
    // The cost of reaching each cell of the latest row, after a column that lies outside.
    auto* totals = call.scratch<float>(columns + 1);
    std::fill_n(totals, columns + 1, HUGE_VALF);
    for (int64_t row = 0, cell = 0; row < rows; ++row) {
      float diagonal = row == 0 ? 0 : HUGE_VALF;
      for (int64_t column = 1; column <= columns; ++column, ++cell) {
        const float above = totals[column];
        float best = totals[column - 1];
        moves[cell] = Move::Right;
        if (diagonal < above && diagonal < best) {
          best = diagonal;
          moves[cell] = Move::Diagonal;
        } else if (above < diagonal && above < best) {
          best = above;
          moves[cell] = Move::Down;
        }
        totals[column] = best + costs[cell];
        diagonal = above;
      }
    }
    return moves;
  }
};

const Registration kTimeWarpingOperators{
    {"DynamicTimeWarping", make<DynamicTimeWarping>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
