#include "passes/fuse/fuse.h"
#include "passes/rewrites.h"
#include "rewrite_check.h"

namespace ferrule::testing {
namespace {

void merge_and_fuse(ir::Graph& graph) {
  passes::Rewriter rewriter;
  passes::add_parallel_convolutions(rewriter);
  rewriter.sweep(graph);
  passes::fuse(graph);
}

const Subject kAfter{{Dim::symbol("n"), 6, 9, 8}, merge_and_fuse};

Term convolved(const Term& x, const Shape& kernel, const Integers& pads, ir::Attributes more = {}) {
  more.set("pads", pads);
  const Shape filters{6, 6 / more.integer("group", 1), kernel[0], kernel[1]};
  return x.then("Conv", {x.g.weights(filters), x.g.weights({6})}, more);
}

Term large(const Term& x, ir::Attributes more = {}) {
  return convolved(x, {3, 3}, {1, 1, 1, 1}, std::move(more));
}

Term small(const Term& x, ir::Attributes more = {}) {
  return convolved(x, {1, 1}, {0, 0, 0, 0}, std::move(more));
}

Term normalized(const Term& x, float mean = 0) {
  TestGraph& g = x.g;
  return x.then("BatchNormalization", {g.weights({6}), g.weights({6}),
                                       g.weights({6}, mean - 1, mean + 1), g.weights({6}, 1, 2)});
}

TEST(ParallelConvolutions, BecomeOne) {
  for (const int groups : {1, 2, 6}) {
    const ir::Attributes grouped{{"group", groups}};
    EXPECT_EQ(kAfter([&](const Term& x) {
                return small(x, grouped) + large(x, grouped) + normalized(x);
              }),
              "Conv");
    EXPECT_EQ(kAfter([&](const Term& x) {
                return normalized(x) + small(x, grouped) + large(x, grouped);
              }),
              "Conv");
  }
  const ir::Attributes strided{{"strides", Integers{2, 3}}};
  EXPECT_EQ(kAfter([&](const Term& x) { return large(x, strided) + small(x, strided); }), "Conv");
  EXPECT_EQ(kAfter([](const Term& x) {
              return convolved(x, {5, 4}, {3, 1, 1, 2}) + convolved(x, {2, 3}, {1, 0, 0, 2});
            }),
            "Conv");
  EXPECT_EQ(kAfter([](const Term& x) {
              return convolved(x, {3, 3}, {2, 3, 2, 3}, {{"dilations", Integers{2, 3}}}) + small(x);
            }),
            "Conv");
}

TEST(ParallelConvolutions, StayApartUnlessOneWindowHoldsTheOther) {
  const auto expect_two = [](Formula other) {
    EXPECT_EQ(kAfter([&](const Term& x) { return large(x) + other(x); }), "Conv Conv");
  };
  expect_two([](const Term& x) { return convolved(x, {3, 3}, {2, 1, 0, 1}); });
  expect_two([](const Term& x) { return convolved(x, {1, 5}, {0, 2, 0, 2}); });
  expect_two([](const Term& x) { return small(x, {{"group", 2}}); });
  expect_two([](const Term& x) { return small(x, {{passes::kFp32Mark, 1}}); });
  expect_two([](const Term& x) { return small(x).then("Relu"); });
  expect_two([](const Term& x) { return small({x.g, x.g.input(*x.variable->fact.shape)}); });
  expect_two([](const Term& x) {
    return convolved(x, {2, 2}, {1, 1, 1, 1}, {{"dilations", Integers{2, 2}}});
  });
}

TEST(ParallelConvolutions, LeaveABatchNormWithALargeMeanOrAnotherInput) {
  EXPECT_THAT(kAfter([](const Term& x) { return large(x) + normalized(x, 90); }), HasSubstr("Sub"));
  EXPECT_THAT(kAfter([](const Term& x) { return large(x) + normalized(x.then("Relu")); }),
              HasSubstr("Sub"));
}

}  // namespace
}  // namespace ferrule::testing
