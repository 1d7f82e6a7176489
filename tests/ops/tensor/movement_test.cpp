// Bad and extreme arguments of the data movement operators.
#include "base/tensors.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

Tensor int64s(const std::vector<int64_t>& elements) { return int64_tensor(elements); }

struct BadMovement {
  std::string op_type;
  std::vector<Value> inputs;
  std::string message;
  ir::Attributes attributes;
  size_t outputs = 1;
};

TEST(Movement, NamesTheNodeAndTheCauseOfAnError) {
  const Tensor x(DataType::Float32, {2, 3});
  const Tensor row(DataType::Float32, {1, 3});
  const Tensor none(DataType::Float32, {0, 3});
  const Tensor zero = scalar_tensor<int64_t>(0);
  const Tensor outside = Tensor::from<int64_t>({1, 3}, {0, 0, 2});
  const std::vector<BadMovement> cases{
      {"Reshape", {x, int64s({4, -1})}, "cannot reshape 2x3 to 4x-1"},
      {"Reshape", {x, int64s({-1, -1})}, "more than one -1"},
      {"Reshape", {x, int64s({-2, -3})}, "only -1 may be negative"},
      {"Reshape", {x, int64s({1, 6, 0})}, "the 0 at position 2"},
      {"Reshape", {none, int64s({0, 0, -1})}, "could be anything", {{"allowzero", 1}}},
      {"Reshape", {x, int64s({INT64_MAX, 2})}, "too large"},
      {"Squeeze", {x, int64s({1})}, "its size is not 1"},
      {"Unsqueeze", {x, int64s({0, -4})}, "axis 0 is given twice"},
      {"Unsqueeze", {x}, "must be an input", {{"axes", std::vector<int64_t>{0}}}},
      {"Transpose", {x}, "perm has 1 axes", {{"perm", std::vector<int64_t>{0}}}},
      {"Concat", {x, row}, "input 1 is 1x3, but must be 2 x ?", {{"axis", 1}}},
      {"Concat", {x, outside}, "of one type", {{"axis", 0}}},
      {"Split", {x, int64s({1, 2})}, "do not add up to 2", {}, 2},
      {"Split", {x, int64s({3, -1})}, "cannot split", {}, 2},
      {"Slice", {x, int64s({0}), int64s({1}), Value(), int64s({0})}, "must not be zero"},
      {"Slice", {x, int64s({0, 0}), int64s({1})}, "equally long"},
      {"Gather", {x, int64s({-3})}, "index -3 is out of range for an axis of size 2"},
      {"Gather", {none, zero}, "index 0 is out of range"},
      {"GatherElements", {x, outside}, "index 2 is out of range"},
      {"GatherElements", {row, outside.reshaped({3, 1})}, "larger than the data", {{"axis", 1}}},
      {"GatherND", {x, outside}, "each tuple has 3 indices"},
      {"ScatterElements", {x, outside, row}, "index 2 is out of range"},
      {"ScatterND", {x, int64s({0}), x}, "the updates are 2x3, but must be 3"},
      {"TensorScatter", {x, x, int64s({0, 1})}, "does not fit a cache", {{"axis", 1}}},
      {"Expand", {x, int64s({4, 3})}, "cannot be broadcast"},
      {"Tile", {none, int64s({-1, 1})}, "must not be negative"},
      {"Pad", {x, int64s({1, 1})}, "it needs 4 pads"},
      {"Pad", {x, int64s({-2, 0, -1, 0})}, "would have the shape"},
      {"Pad", {none, int64s({1, 0, 0, 0})}, "nothing is left", {{"mode", std::string("edge")}}},
      {"Range", {zero, zero, zero}, "delta must not be zero"},
      {"ConstantOfShape", {int64s({-1})}, "would have the shape"},
      {"OneHot", {zero, zero, x}, "values must have 2 elements"},
      {"Compress", {x, Tensor::from<bool>({3}, {false, false, true})}, "index 2", {{"axis", 0}}},
      {"DepthToSpace", {x.reshaped({1, 6, 1, 1})}, "multiple of 4", {{"blocksize", 2}}},
      {"ReverseSequence", {x, int64s({1, 1, 3})}, "sequence_lens holds 3"},
  };
  for (const BadMovement& bad : cases) {
    SCOPED_TRACE(bad.message);
    const std::string error =
        error_of([&] { run_operator(bad.op_type, bad.inputs, bad.attributes, bad.outputs); });
    EXPECT_THAT(error, ::testing::StartsWith("the " + bad.op_type + " node"));
    EXPECT_THAT(error, ::testing::HasSubstr(bad.message));
  }
}

TEST(Movement, TakesArgumentsAtTheEndsOfInt64) {
  const Tensor x = int64s({1, 2, 3});
  const auto gives = [](std::string_view op_type, const std::vector<Value>& inputs,
                        const std::vector<int64_t>& expected) {
    return close(run_operator(op_type, inputs)[0].tensor().reshaped({std::ssize(expected)}),
                 int64s(expected));
  };
  const Tensor lowest = int64s({INT64_MIN});
  const Tensor highest = int64s({INT64_MAX});
  EXPECT_TRUE(gives("Slice", {x, highest, lowest, Value(), lowest}, {3}));
  EXPECT_TRUE(gives("Slice", {x, lowest, highest, Value(), highest}, {1}));
  EXPECT_TRUE(gives("Pad", {x, int64s({INT64_MIN, INT64_MAX})}, {0, 0}));
  EXPECT_TRUE(gives("Range", {lowest, highest, highest}, {INT64_MIN, -1, INT64_MAX - 1}));
  EXPECT_TRUE(gives("Range", {highest, lowest, lowest}, {INT64_MAX, -1}));
  EXPECT_TRUE(gives("Trilu", {x.reshaped({1, 3}), lowest}, {1, 2, 3}));
}

TEST(Movement, ReshapesAnEmptyBatch) {
  EXPECT_EQ(run_operator("Reshape", {Tensor(DataType::Float32, {0, 2, 3}), int64s({0, -1})})[0]
                .tensor()
                .shape(),
            (Shape{0, 6}));
}

TEST(Movement, UniquePutsAllNansInOneLastGroup) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const auto y =
      run_operator("Unique", {Tensor::from<float>({5}, {nan, 0, -1, nan, -0.0F})}, {}, 4);
  EXPECT_TRUE(close(y[0].tensor(), Tensor::from<float>({3}, {-1, 0, nan})));
  EXPECT_TRUE(close(y[2].tensor(), int64s({2, 1, 0, 2, 1})));
  EXPECT_TRUE(close(y[3].tensor(), int64s({1, 2, 2})));
}

}  // namespace
}  // namespace ferrule::testing
