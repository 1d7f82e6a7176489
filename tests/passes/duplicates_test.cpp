#include "passes/fuse/duplicates.h"

#include "rewrite_check.h"

namespace ferrule::testing {
namespace {

Subject merging() { return {{3, 3}, passes::merge_duplicates}; }

TEST(Duplicates, MergesChainsWithConstantsOfEqualContent) {
  EXPECT_EQ(merging()([](const Term& x) { return (x * 3.0).then("Tan") + (x * 3.0).then("Tan"); }),
            "Mul Tan Add");
}

TEST(Duplicates, KeepsNodesThatDifferInAnyWay) {
  const Subject after = merging();
  EXPECT_EQ(after([](const Term& x) { return x * 3.0 + x * 4.0; }), "Mul Mul Add");
  EXPECT_THAT(after([](const Term& x) { return x.then("Tan") + x.then("Atan"); }),
              ::testing::AllOf(HasSubstr("Tan"), HasSubstr("Atan")));
  EXPECT_EQ(after([](const Term& x) {
              return x.then("Elu", {}, {{"alpha", 2.0F}}) + x.then("Elu", {}, {{"alpha", 3.0F}});
            }),
            "Elu Elu Add");
  EXPECT_EQ(after([](const Term& x) { return x.then_at(11, "Hardmax") + x.then("Hardmax"); }),
            "Hardmax Hardmax Add");
  const auto by_row_and_column = [](const Term& x) {
    const std::vector<float> factors{1, 2, 3};
    return x * x.g.constant(Tensor::from({3, 1}, factors)) +
           x * x.g.constant(Tensor::from({1, 3}, factors));
  };
  EXPECT_EQ(after(by_row_and_column), "Mul Mul Add");
}

TEST(Duplicates, KeepsRandomNodesAndOutputs) {
  TestGraph g;
  Variable* x = g.input({4});
  g.outputs({g("Sub", {g("RandomUniformLike", {x}), g("RandomUniformLike", {x})}), g("Tan", {x}),
             g("Tan", {x})});
  passes::merge_duplicates(g.graph());
  EXPECT_EQ(g.graph().nodes().size(), 5);
}

TEST(Duplicates, FindsTwinsAmongVeryManyNodesThatDifferOnlyInAttributes) {
  constexpr int kDistinct = 50'000;
  TestGraph g;
  Variable* x = g.input({1});
  std::vector<Variable*> parts;
  for (int i = 0; i < 2 * kDistinct; ++i) {
    parts.push_back(g("Elu", {x}, {{"alpha", static_cast<float>(i % kDistinct)}}));
  }
  g.outputs({g("Concat", parts, {{"axis", 0}})});
  passes::merge_duplicates(g.graph());
  EXPECT_EQ(g.graph().nodes().size(), kDistinct + 1);
}

TEST(Duplicates, FindsTwinsAmongVeryManyInitializersThatStartAlike) {
  constexpr int kDistinct = 50'000;
  TestGraph g;
  std::vector<float> elements(65);
  std::vector<Variable*> parts;
  for (int i = 0; i < 2 * kDistinct; ++i) {
    elements.back() = static_cast<float>(i % kDistinct);
    parts.push_back(g.constant(Tensor::from({std::ssize(elements)}, elements)));
  }
  g.outputs({g("Concat", parts, {{"axis", 0}})});
  passes::merge_equal_initializers(g.graph());
  EXPECT_EQ(g.graph().variables().size(), kDistinct + 1);
}

}  // namespace
}  // namespace ferrule::testing
