#include "base/tensors.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

TEST(Sequence, RejectsBadPositionsTypesAndShapes) {
  const auto error = [](std::string_view op_type, const std::vector<Value>& inputs) {
    return error_of([&] { run_operator(op_type, inputs, {{"axis", 0}}); });
  };
  using ::testing::HasSubstr;
  const Tensor x(DataType::Float32, {2, 3});
  const Value two = Value::sequence({x, x.reshaped({3, 2})});
  const Value none = Value::sequence({});
  const auto at = scalar_tensor<int64_t>;
  EXPECT_THAT(error("SequenceAt", {two, at(2)}), HasSubstr("position 2 is out of range"));
  EXPECT_THAT(error("SequenceInsert", {two, x, at(-3)}), HasSubstr("position -3 is out of range"));
  EXPECT_THAT(error("SequenceErase", {none}), HasSubstr("a sequence of length 0"));
  EXPECT_THAT(error("SequenceInsert", {two, at(0)}), HasSubstr("cannot hold a tensor of int64"));
  EXPECT_THAT(error("SequenceLength", {x}), HasSubstr("a tensor where a sequence is needed"));
  EXPECT_THAT(error("ConcatFromSequence", {two}), HasSubstr("shapes 2x3 and 3x2"));
  EXPECT_THAT(error("ConcatFromSequence", {none}), HasSubstr("no tensors"));
  EXPECT_THAT(error("SplitToSequence", {x, at(0)}), HasSubstr("must be positive"));
  EXPECT_THAT(error("SplitToSequence", {x, int64_tensor(Ints{1, 2})}), HasSubstr("does not fit"));
  EXPECT_THAT(error("SplitToSequence", {x, int64_tensor(Ints{1})}), HasSubstr("add up to 1"));
}

TEST(Sequence, KeepsItsOwnCopyOfABorrowedTensor) {
  float borrowed = 1;
  const Value items = run_operator("SequenceConstruct", {Tensor::view({}, &borrowed)})[0];
  borrowed = 2;
  EXPECT_EQ(*items.items()[0].tensor().data<float>(), 1);
}

TEST(Sequence, KnowsTheLengthOfPartsOnlyIfTheyAreEqual) {
  TestGraph g;
  Variable* x = g.input({Dim::symbol("n"), 6});
  const auto parts = [&](int64_t length) {
    return to_string(
        g("SplitToSequence", {x, g.constant(scalar_tensor(length))}, {{"axis", 1}})->fact);
  };
  EXPECT_EQ(parts(2), "sequence of float32[n x 2]");
  EXPECT_EQ(parts(4), "sequence of float32[n x ?]");
}

}  // namespace
}  // namespace ferrule::testing
