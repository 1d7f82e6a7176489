#include "passes/simplify/shrink.h"
#include "rewrite_check.h"

namespace ferrule::testing {
namespace {

TEST(Merges, MakeOneConcatOfAVeryLongChain) {
  TestGraph g;
  Variable* a = g.input({1});
  Variable* b = g.input({2});
  std::vector<Variable*> parts{a};
  Variable* joined = a;
  for (int i = 0; i < 50'000; ++i) {
    joined = g("Concat", {joined, parts.emplace_back(i % 3 == 0 ? a : b)}, {{"axis", 0}});
  }
  g.outputs({joined});
  passes::shrink(g.graph(), {.opset = ops::kNewestOpset});
  ASSERT_EQ(g.graph().nodes().size(), 1);
  EXPECT_EQ(names_of(g.graph().nodes().front().inputs()), names_of(parts));
}

}  // namespace
}  // namespace ferrule::testing
