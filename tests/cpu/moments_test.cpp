// InstanceNormalization and GroupNormalization.
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

void normalize_groups(TestGraph& g, const ir::Dims& shape, int64_t groups, int opset = 21) {
  const int64_t channels = shape[1].value();
  const Shape parameters{opset < 21 ? groups : channels};
  ir::NodeInfo info{"InstanceNormalization", "", opset, "", {{"epsilon", 0.01F}}};
  if (groups != channels) {
    info.op_type = "GroupNormalization";
    info.attributes.set("num_groups", groups);
  }
  g.outputs(
      {g.add(info, {g.input(shape), g.weights(parameters), g.weights(parameters)})->output()});
}

TEST(MomentsStep, CoversGroupsRanksAndRemainders) {
  const std::vector<std::pair<ir::Dims, int64_t>> cases{
      {{1, 1, 7}, 1},      {{2, 3, 64}, 3},       {{2, 6, 5, 13}, 2},   {{1, 17, 9, 15}, 17},
      {{3, 70, 3, 2}, 10}, {{2, 33, 2, 3, 4}, 1}, {{2, 32, 40, 41}, 8}, {{2, 8, 1, 1}, 2}};
  for (const auto& [shape, groups] : cases) {
    for (const int opset : {18, 21}) {
      SCOPED_TRACE(fmt::format("{} in {} groups, opset {}", shape, groups, opset));
      TestGraph g;
      normalize_groups(g, shape, groups, opset);
      expect_kernel("moments", g);
    }
  }
}

// A model, or an engine's cache, can name the back end's own operators.
TEST(ChannelsLastOperators, RefuseAnInputWithoutAxes) {
  const Tensor scalar(DataType::Float32, {});
  const ir::Attributes moments{{"groups", int64_t{1}}, {"epsilon", 0.1F}};
  EXPECT_THROW(run_operator("ferrule.cpu::Moments", {scalar}, moments, 2), Error);
  const ir::Attributes pool{{"kernel_shape", std::vector<int64_t>{1}}};
  EXPECT_THROW(run_operator("ferrule.cpu::MaxPool", {scalar}, pool), Error);
}

TEST(MomentsStep, TakesALargeMeanNaNAndEmptyImages) {
  for (const int64_t groups : {3, 6}) {
    SCOPED_TRACE(groups);
    TestGraph g;
    normalize_groups(g, {Dim::symbol("n"), 6, Dim::symbol("w")}, groups);
    // The mean itself is rounded by up to 4e-6.
    expect_kernel("moments", g, {{random_tensor({2, 6, 300}, 1, 99, 101)}});
    expect_kernel("moments", g, {{with_non_finite({3, 6, 70}, 351)}});
    expect_same_answer(g, {{random_tensor({0, 6, 4}, 1)}});
    expect_same_answer(g, {{random_tensor({2, 6, 0}, 1)}});
  }
}

}  // namespace
}  // namespace ferrule::testing
