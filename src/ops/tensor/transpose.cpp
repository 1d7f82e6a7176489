// Transpose, and the operators that amount to a reshape, a transpose and a reshape.
#include "ops/tensor/transpose.h"

#include <algorithm>

#include "ops/tensor/arguments.h"
#include "ops/tensor/movement.h"

namespace ferrule::ops {
namespace {

/// A plane whose source is contiguous down the columns, and whose target is contiguous along the
/// rows.
struct TransposedPlane {
  int64_t rows;
  int64_t columns;
  int64_t from_column_stride;
  int64_t to_row_stride;
};

/// Goes tile by tile, so that both sides use the whole of each cache line that they touch.
template <size_t kBytes>
void transpose_plane(const std::byte* from, std::byte* to, TransposedPlane plane) {
  constexpr int64_t kTile = 16;
  for (int64_t first_row = 0; first_row < plane.rows; first_row += kTile) {
    const int64_t last_row = std::min(first_row + kTile, plane.rows);
    for (int64_t first = 0; first < plane.columns; first += kTile) {
      const int64_t last = std::min(first + kTile, plane.columns);
      for (int64_t row = first_row; row < last_row; ++row) {
        for (int64_t column = first; column < last; ++column) {
          std::memcpy(to + (row * plane.to_row_stride + column) * kBytes,
                      from + (column * plane.from_column_stride + row) * kBytes, kBytes);
        }
      }
    }
  }
}

class Transpose final : public Operator {
 public:
  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    const size_t stated_rank = rule.node().attributes.integers("perm").size();
    if (stated_rank > 0) rule.set_shape(0, Dims(stated_rank));
    const Dims& from = rule.shape(0);
    const Ints permutation = transpose_permutation(rule.node(), from.size());
    Dims to;
    for (const int64_t axis : permutation) to.push_back(from[axis]);
    rule.set_shape(0, std::move(to));
    if (const std::optional<Shape> small = trackable_shape(rule.fact(0))) {
      const Ints dense = strides_of(*small);
      Ints strides;
      for (const int64_t axis : permutation) strides.push_back(dense[axis]);
      track_strided(rule, 0, 0, strides);
    }
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    copy_permuted(x, x.shape(), transpose_permutation(call.node(), x.rank()), call.output(0));
  }
};

enum class BlocksTo : uint8_t { Space, Depth };

/// DepthToSpace and SpaceToDepth.
class MoveBlocks final : public Operator {
 public:
  MoveBlocks(const Node& node, BlocksTo target)
      : target_(target),
        block_(node.attributes.integer("blocksize")),
        channel_first_(node.attributes.choice("mode", {"DCR", "CRD"}) == 1) {
    require(block_ > 0 && block_ <= INT32_MAX, "the block size {} is out of range", block_);
  }

  void infer(Inference& rule) const override {
    rule.set_fact(0, Fact::tensor(rule.type(0), Dims(4)));
    const Dims& x = rule.shape(0, 4);
    const auto divided = [&](size_t axis, int64_t by) {
      require(!x[axis].is_constant() || x[axis].value() % by == 0,
              "axis {} of {} must be a multiple of {}", axis, x, by);
      return floor_div(x[axis], Dim(by));
    };
    const int64_t area = block_ * block_;
    // Avoids `?:`, because GCC 12 mishandles an exception thrown in its initializer lists.
    if (target_ == BlocksTo::Space) {
      rule.set_shape(0, {x[0], divided(1, area), x[2] * block_, x[3] * block_});
    } else {
      rule.set_shape(0, {x[0], x[1] * area, divided(2, block_), divided(3, block_)});
    }
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const Shape& in = x.shape();
    Tensor& y = call.output(0);
    const Shape& out = y.shape();
    if (target_ == BlocksTo::Depth) {
      copy_permuted(x, {in[0], in[1], out[2], block_, out[3], block_},
                    channel_first_ ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4}, y);
    } else if (channel_first_) {
      copy_permuted(x, {in[0], out[1], block_, block_, in[2], in[3]}, {0, 1, 4, 2, 5, 3}, y);
    } else {
      copy_permuted(x, {in[0], block_, block_, out[1], in[2], in[3]}, {0, 3, 4, 1, 5, 2}, y);
    }
  }

 private:
  BlocksTo target_;
  int64_t block_;
  bool channel_first_;
};

const Registration kTransposeOperators{
    {"Transpose", make<Transpose>},
    {"DepthToSpace", make<MoveBlocks, BlocksTo::Space>},
    {"SpaceToDepth", make<MoveBlocks, BlocksTo::Depth>},
};

}  // namespace

Ints transpose_permutation(const ir::NodeInfo& node, size_t rank) {
  if (!node.attributes.has("perm")) {
    Ints reversed = first_axes(rank);
    std::reverse(reversed.begin(), reversed.end());
    return reversed;
  }
  const std::vector<int64_t>& given = node.attributes.integers("perm");
  require(given.size() == rank, "perm has {} axes, but the input has {}", given.size(), rank);
  return distinct_axes(given, rank);
}

void copy_permuted(const Tensor& from, const Shape& shape, const Ints& permutation, Tensor& to) {
  if (from.size() == 0) return;
  // Drop axes of size 1, and merge axes that stay adjacent.
  const Ints dense = strides_of(shape);
  Shape sizes;
  Ints strides;
  for (const int64_t axis : permutation) {
    if (shape[axis] == 1) continue;
    if (!sizes.empty() && strides.back() == dense[axis] * shape[axis]) {
      sizes.back() *= shape[axis];
      strides.back() = dense[axis];
    } else {
      sizes.push_back(shape[axis]);
      strides.push_back(dense[axis]);
    }
  }
  const Ints to_strides = strides_of(sizes);
  const size_t bytes = element_size(from.type());
  if (sizes.empty() || strides.back() == 1 || bytes > 8 || from.type() == DataType::String) {
    copy_strided(from, 0, strides, to, 0, to_strides, sizes);
    return;
  }

  const size_t row_axis = std::find(strides.begin(), strides.end(), 1) - strides.begin();
  const TransposedPlane plane{sizes[row_axis], sizes.back(), strides.back(), to_strides[row_axis]};
  const auto copy = bytes == 1   ? transpose_plane<1>
                    : bytes == 2 ? transpose_plane<2>
                    : bytes == 4 ? transpose_plane<4>
                                 : transpose_plane<8>;
  sizes[row_axis] = sizes.back() = 1;
  Ints index = filled(sizes.size(), 0);
  do {
    copy(static_cast<const std::byte*>(from.raw_data()) + offset_of(index, strides) * bytes,
         static_cast<std::byte*>(to.raw_data()) + offset_of(index, to_strides) * bytes, plane);
  } while (next_index(index, sizes));
}

}  // namespace ferrule::ops
