// Cleanups and constant folding.
#include "base/tensors.h"
#include "passes/rewrites.h"
#include "passes/simplify/simplify.h"
#include "rewrite_check.h"

namespace ferrule::testing {
namespace {

TEST(Cleanups, DropNodesThatDoNothing) {
  const Subject after{{2, 3}};
  const auto idle = [](const Term& x) {
    TestGraph& g = x.g;
    return (x.then("Identity")
                .reshaped({2, -1})
                .then("Flatten")
                .then("Expand", {g.integers({1, 3})})
                .then("Tile", {g.integers({1, 1})})
                .then("Concat", {}, {{"axis", 0}})
                .then("Cast", {}, {{"to", 1}})
                .transposed({0, 1}) *
            1.0 / 1.0)
        .pow(1)
        .then("Sin");
  };
  EXPECT_EQ(after(idle), "Sin");
  EXPECT_EQ(after([](const Term& x) { return x.then("Sin").then("Identity"); }), "Sin");
}

TEST(Cleanups, KeepNodesThatDoSomething) {
  const Subject after{{3, 3}};
  EXPECT_EQ(after([](const Term& x) { return x * 1.0000001; }), "Mul");
  EXPECT_EQ(after([](const Term& x) { return x.g("Div", {x.number(1), x}); }), "Div");
  EXPECT_EQ(after([](const Term& x) { return x.transposed({1, 0}); }), "Transpose");
  EXPECT_EQ(after([](const Term& x) { return x.then("Tile", {x.g.integers({2, 1})}); }), "Tile");
  EXPECT_EQ(after([](const Term& x) { return x.then("Expand", {x.g.integers({1, 3, 3})}); }),
            "Expand");
  EXPECT_EQ(after([](const Term& x) {
              return x.g.cast(x.g.cast(x, DataType::Float16), DataType::Float32);
            }),
            "Cast Cast");
}

TEST(Cleanups, MakeAScalarOnlyOfAConstantThatAddsNoAxis) {
  const auto times_one = [](const Term& x) {
    return (x * x.g.constant(Tensor::from<float>({1, 1}, {1}))).then("Sin");
  };
  EXPECT_EQ((Subject{{2, 3}}(times_one)), "Sin");
  EXPECT_EQ(Subject{{3}}(times_one), "Mul Sin");
}

TEST(Cleanups, KeepTheNamesOfOutputsThatTurnOutToBeOneValue) {
  const Subject after{{2, 3}};
  EXPECT_EQ(after([](const Term& x) { return x.then("Identity"); }), "Identity");
  EXPECT_EQ(after([](const Term& x) { return x * 1.0; }), "Identity");
  EXPECT_EQ(after([](const Term& x) {
              const Term y = x.then("Sin");
              x.g.outputs({y, y});
              return y / 1.0;
            }),
            "Sin Identity");
}

TEST(Cleanups, MergeChainsOfViewsAndOfTransposes) {
  const Subject after{{Dim::symbol("n"), 4, 6}};
  EXPECT_EQ(after([](const Term& x) {
              return x.then("Unsqueeze", {x.g.integers({1})}).then("Flatten").reshaped({0, 8, 3});
            }),
            "Reshape");
  EXPECT_EQ(after([](const Term& x) { return x.transposed({1, 0, 2}).transposed({0, 2, 1}); }),
            "Transpose");
  EXPECT_EQ(after([](const Term& x) {
              return x.transposed({1, 2, 0}).transposed({2, 0, 1}).then("Sin");
            }),
            "Sin");
}

TEST(Cleanups, TransposeTheLastAxesWithoutMergingTheOthers) {
  const auto through = [](const Integers& merged, const Integers& axes, const Integers& parted) {
    return [=](const Term& x) { return x.reshaped(merged).transposed(axes).reshaped(parted); };
  };
  const Subject after{{Dim::symbol("n"), 2, 4, 6}};
  EXPECT_EQ(after(through({-1, 4, 6}, {0, 2, 1}, {-1, 2, 6, 4})), "Transpose");
  const std::string all = "Reshape Transpose Reshape";
  EXPECT_EQ(after(through({-1, 8, 3}, {0, 2, 1}, {-1, 2, 6, 4})), all);
  EXPECT_EQ(after(through({-1, 4, 6}, {1, 0, 2}, {-1, 2, 6, 4})), all);
  EXPECT_EQ(after(through({-1, 4, 6}, {0, 2, 1}, {-1, 2, 4, 6})), all);
  EXPECT_EQ(after(through({-1, 4, 6}, {0, 2, 1}, {2, -1, 6, 4})), all);
}

TEST(Cleanups, FreeAReshapeFromShapeArithmeticWhereTheTargetCanBeConstant) {
  const auto keeping = [](const Integers& axes) {
    return [axes](const Term& x) {
      const Term kept = x.then("Shape").then("Gather", {x.g.integers(axes)});
      return x.then("Reshape", {kept.then("Concat", {x.g.integers({2, 3})}, {{"axis", 0}})});
    };
  };
  const Subject after{{Dim::symbol("n"), Dim::symbol("m"), 6}};
  EXPECT_EQ(after(keeping({0, 1})), "Reshape");
  EXPECT_EQ(after(keeping({1, 0})), "Shape Gather Concat Reshape");
}

TEST(Cleanups, ChooseOnlyTargetsThatHoldForEverySize) {
  const Dim n = Dim::symbol("n");
  const Dim m = Dim::symbol("m");
  EXPECT_EQ(passes::constant_target({n, 6}, {n, 2, 3}), (Integers{0, 2, 3}));
  EXPECT_EQ(passes::constant_target({n, m, 6}, {n * m, 6}), (Integers{-1, 6}));
  EXPECT_FALSE(passes::constant_target({n, m, 6}, {n, m * 6}));
  EXPECT_FALSE(passes::constant_target({n, 6}, {2, 6}));
  EXPECT_FALSE(passes::constant_target({0, 6}, {0, 0, 2}));
}

TEST(Folding, WorksOutConstantsAndKnownShapes) {
  const Subject after{{2, 3}};
  EXPECT_EQ(after([](const Term& x) {
              return x + Term{x.g, x.g.weights({3, 2})}.then("Exp").transposed({1, 0}) * 2.0;
            }),
            "Add");
  EXPECT_EQ(after([](const Term& x) { return x + x.then("Shape").then("ConstantOfShape"); }),
            "Add");
  EXPECT_EQ(after([](const Term& x) { return x.then("Shape"); }), "Identity");
}

TEST(Folding, LeavesALargeTensorThatIsMadeFromLittle) {
  EXPECT_EQ(Subject{{1}}([](const Term& x) {
              return x + x.g("Expand", {x.g.weights({1}), x.g.integers({1100, 1000})});
            }),
            "Expand Add");
}

TEST(Folding, LeavesRandomOperatorsAndInputsWithDefaults) {
  TestGraph g;
  Variable* x = g.input({3});
  x->initializer = g.weights({3})->initializer;
  g.outputs({g("RandomUniformLike", {g.weights({3})}), g("Neg", {x})});
  passes::simplify(g.graph());
  EXPECT_EQ(op_types(g.graph()), (Names{"RandomUniformLike", "Neg"}));
}

TEST(Folding, LeavesANodeThatFailsToFailWhenItRuns) {
  TestGraph g;
  Variable* indices = g("Cast", {g.constant(Tensor::from<float>({1}, {7}))}, {{"to", 7}});
  g.outputs({g("GatherElements", {g.weights({3}), indices})});
  CompiledGraph compiled(g);
  EXPECT_THAT(error_of([&] { compiled.run({}); }), HasSubstr("GatherElements"));
}

TEST(Folding, DecomposesComposites) {
  EXPECT_EQ((Subject{{2, 3}}([](const Term& x) {
              return x.then("Dropout").then("CastLike", {x.g.integers({1})});
            })),
            "Cast");
}

TEST(Folding, TakesTheBranchOfAKnownCondition) {
  const Subject after{{2, 3}};
  for (const bool condition : {false, true}) {
    EXPECT_EQ(after([&](const Term& x) {
                return branch_on(x.g, x.g.constant(scalar_tensor(condition)), x.then("Sin"));
              }),
              condition ? "Sin" : "Sin Neg");
  }
}

TEST(Folding, ReachesIntoSubgraphsWithTheirConstantCaptures) {
  const ir::GraphPtr graph = Subject{{}, nullptr, DataType::Bool}.rewrite(
      [](const Term& x) { return branch_on(x.g, x, x.g.weights({3})); });
  ASSERT_EQ(op_types(*graph), Names{"If"});
  const ir::Node& node = graph->nodes().front();
  EXPECT_THAT(op_types(node.attributes.graph("else_branch")), Not(::testing::Contains("Neg")));
  EXPECT_TRUE(node.captures().empty());
}

TEST(Cleanups, DropOnlySlicesAndPadsThatMoveNothing) {
  const Subject after{{Dim::symbol("n"), 4}};
  const auto slice = [&](int64_t start, int64_t end, int64_t axis, int64_t step) {
    return after([&](const Term& x) {
      return x
          .then("Slice", {x.g.integers({start}), x.g.integers({end}), x.g.integers({axis}),
                          x.g.integers({step})})
          .then("Tanh");
    });
  };
  EXPECT_EQ(slice(0, INT64_MAX, 0, 1), "Tanh");
  EXPECT_EQ(slice(-4, 4, 1, 1), "Tanh");
  EXPECT_EQ(slice(0, 4, 0, 1), "Slice Tanh");
  EXPECT_EQ(slice(-1, INT64_MIN, 1, -1), "Slice Tanh");
  const auto pad = [&](const Integers& pads) {
    return after([&](const Term& x) { return x.then("Pad", {x.g.integers(pads)}).then("Tanh"); });
  };
  EXPECT_EQ(pad({0, 0, 0, 0}), "Tanh");
  EXPECT_EQ(pad({0, 1, 0, -1}), "Pad Tanh");
}

TEST(Rewrites, LeaveANodeThatLacksAnInputInABranchThatMayNeverRun) {
  passes::Rewriter later;
  passes::add_epilogues(later);
  passes::add_transposed_convolutions(later);
  const std::vector<NamedNode> invalid{{"Where", {"", "x", "x"}, {"v"}},
                                       {"Reshape", {"", "x"}, {"v"}},
                                       {"ConvTranspose", {"x"}, {"v"}}};
  for (const NamedNode& node : invalid) {
    const ir::GraphPtr branch = named_graph({}, {"v"}, {node});
    const ir::GraphPtr graph =
        named_graph({"c", "x"}, {"y"}, {named_if("c", "y", branch, named_graph({}, {"x"}, {}))});
    graph->bind_captures();
    graph->inputs[0]->fact = ir::Fact::tensor(DataType::Bool, ir::Dims{});
    graph->inputs[1]->fact = ir::Fact::tensor(DataType::Float32, ir::Dims{1, 1, 4});
    passes::simplify(*graph);
    later.sweep(*branch);
    EXPECT_EQ(op_types(*branch), Names{node.op_type});
  }
}

}  // namespace
}  // namespace ferrule::testing
