#include "passes/rewrites.h"
#include "rewrite_check.h"

namespace ferrule::testing {
namespace {

void fuse_elementwise(ir::Graph& graph) {
  passes::Rewriter rewriter;
  passes::add_elementwise_fusion(rewriter);
  rewriter.sweep(graph);
}

TEST(ElementwiseFusion, JoinsChainsAndDiamonds) {
  const Subject after{{Dim::symbol("n"), 4}, fuse_elementwise};
  EXPECT_EQ(after([](const Term& x) {
              const Term shared = x - x.g.weights({4});
              return shared.then("Tanh").then("Max", {shared * shared}) / 3.0;
            }),
            "Elementwise");
  after.expect_sealed([](const Term& x) { return (x * 3.0).then("Tanh"); }, "Tanh");
}

TEST(ElementwiseFusion, LeavesOtherShapesTypesAndOperators) {
  const Subject after{{Dim::symbol("n"), 4}, fuse_elementwise};
  EXPECT_EQ(after([](const Term& x) { return x + x.g("Tanh", {x.g.input({4})}); }), "Tanh Add");
  EXPECT_EQ(after([](const Term& x) { return x.then("Tanh") + x.g.input({Dim::symbol("m"), 4}); }),
            "Tanh Add");
  EXPECT_EQ(after([](const Term& x) { return x.then("Tanh").then("Sum", {x, x}); }), "Tanh Sum");
  EXPECT_EQ(after([](const Term& x) { return x.then("Tanh").pow(3); }), "Tanh Pow");
  EXPECT_EQ(after([](const Term& x) { return x.then("Tanh").then("Clip", {x.g.input({})}); }),
            "Tanh Clip");
  const Subject doubles{{4}, fuse_elementwise, DataType::Float64};
  EXPECT_EQ(doubles([](const Term& x) { return x.then("Tanh") + x; }), "Tanh Add");
}

TEST(ElementwiseFusion, CutsALongChain) {
  const Subject after{{4}, fuse_elementwise};
  EXPECT_EQ(after([](const Term& x) {
              Variable* y = x;
              for (int i = 0; i < 20; ++i) y = (x - y).then("Sigmoid");
              return y;
            }),
            "Elementwise Elementwise");
}

}  // namespace
}  // namespace ferrule::testing
