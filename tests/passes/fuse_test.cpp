// Fused layers and attention, and the upcasting that comes before them.
#include "passes/fuse/fuse.h"

#include "base/convert.h"
#include "passes/rewrites.h"
#include "passes/simplify/upcast.h"
#include "rewrite_check.h"

namespace ferrule::testing {
namespace {

Term dense(const Term& x, int64_t columns = 4) {
  return x.then("MatMul", {x.g.weights({4, columns})});
}

TEST(Fuse, TakesBiasResidualAndActivationIntoALinear) {
  const Subject after{{Dim::symbol("n"), 4, 4}, passes::fuse};
  EXPECT_EQ(after([](const Term& x) { return (dense(x) + x.g.weights({4}) + x).then("Gelu"); }),
            "Linear");
  EXPECT_EQ(after([](const Term& x) { return x.then("Sum", {dense(x)}) + 2.0; }), "Linear");
  EXPECT_EQ(after([](const Term& x) {
              const Term sum = x + x.then("Conv", {x.g.weights({4, 4, 1}), x.g.weights({4})});
              return sum.then("Clip", {x.number(0), x.number(0.5)});
            }),
            "Conv");
  after.expect_sealed([](const Term& x) { return dense(x).then("Relu"); }, "Relu");
  after.expect_sealed([](const Term& x) { return dense(x) + x; }, "Add");
}

TEST(Fuse, KeepsTheOrderOfAnEpilogue) {
  const Subject after{{4, 4}, passes::fuse};
  EXPECT_EQ(after([](const Term& x) { return dense(x).then("Relu") + x; }), "Linear Add");
  EXPECT_EQ(after([](const Term& x) { return dense(x).then("Relu").then("Exp"); }), "Linear Exp");
  EXPECT_EQ(after([](const Term& x) { return dense(x) + x + x; }), "Linear Add");
  EXPECT_EQ(after([](const Term& x) { return dense(x) - x; }), "Linear Sub");
  EXPECT_EQ(after([](const Term& x) { return dense(x).pow(3); }), "Linear Pow");
  EXPECT_EQ(after([](const Term& x) { return dense(x).then("Clip", {x.g.input({})}); }),
            "Linear Clip");
  EXPECT_EQ(after([](const Term& x) {
              const Term y = dense(x);
              return y + y;
            }),
            "Linear Add");
}

TEST(Fuse, LeavesAddendsThatBroadcast) {
  const Subject after{{4, 4}, passes::fuse};
  for (const Shape& shape : {Shape{4, 1}, Shape{1, 1, 4}, Shape{2, 4, 4}}) {
    EXPECT_EQ(after([&](const Term& x) { return dense(x) + x.g.weights(shape); }), "Linear Add");
  }
  EXPECT_EQ(after([](const Term& x) { return dense(x, 1) + x.g.weights({4}); }), "Linear Add");
  EXPECT_EQ((Subject{{Dim::symbol("n"), 4}, passes::fuse}(
                [](const Term& x) { return dense(x) + x.g.input({Dim::symbol("m"), 4}); })),
            "Linear Add");
}

TEST(Fuse, FoldsScalesAndShiftsIntoTheWeights) {
  const Subject after{{Dim::symbol("n"), 4}, passes::fuse};
  EXPECT_EQ(after([](const Term& x) {
              return ((dense(x) - x.number(0.5)) * x.g.weights({4}) + 2.0) /
                     x.g.weights({1, 4}, 1, 2);
            }),
            "Linear");
  EXPECT_EQ(after([](const Term& x) {
              return x.then("Gemm", {x.g.weights({5, 4})}, {{"transB", 1}}) * x.g.weights({5});
            }),
            "Linear");
  EXPECT_EQ(after([](const Term& x) { return (dense(x) + x) * 2.0; }), "Linear Mul");
  EXPECT_EQ(after([](const Term& x) { return dense(x).then("Relu") * -2.0; }), "Linear Mul");
  EXPECT_EQ(after([](const Term& x) { return dense(x) / 0.0; }), "Linear Div");
  EXPECT_EQ(after([](const Term& x) { return dense(x) * x.g.weights({2, 1, 4}); }), "Linear Mul");
  EXPECT_EQ(after([](const Term& x) { return dense(x, 1) * x.g.weights({4}); }), "Linear Mul");
  EXPECT_EQ(after([](const Term& x) { return x.g("Sub", {x.g.weights({4}), dense(x)}); }),
            "Linear Sub");
}

TEST(Fuse, MovesAReshapeOfRowsBeforeTheMatMul) {
  const Subject after{{6, 4}, passes::fuse};
  EXPECT_EQ(after([](const Term& x) { return dense(x, 5).reshaped({2, 3, 5}).then("Relu"); }),
            "Reshape Linear");
  EXPECT_EQ(after([](const Term& x) { return dense(x.reshaped({2, 3, 4})).reshaped({6, 4}) + x; }),
            "Linear");
  EXPECT_EQ(after([](const Term& x) { return dense(x).reshaped({3, 8}); }), "Linear Reshape");
  EXPECT_EQ(after([](const Term& x) { return (dense(x) + x).reshaped({2, 3, 4}); }),
            "Linear Reshape");
}

TEST(Fuse, TakesAnActivationFromBeyondAReshape) {
  const Subject after{{6, 4}, passes::fuse};
  const auto formula = [](const Term& x) { return dense(x).reshaped({3, 8}).then("Tanh"); };
  EXPECT_EQ(after(formula), "Linear Reshape");
  after.expect_sealed(formula, "Tanh");
  EXPECT_EQ(after([](const Term& x) { return dense(x).then("Relu").reshaped({3, 8}).then("Exp"); }),
            "Linear Reshape Exp");
}

TEST(Fuse, TakesOnlyPlainMatMulsWithAConstantMatrix) {
  const Subject after{{4, 4}, passes::fuse};
  const auto gemm = [&](const ir::Attributes& attributes) {
    return after([&](const Term& x) {
      return x.then("Gemm", {x.g.weights({4, 4}), x.g.weights({4})}, attributes);
    });
  };
  EXPECT_EQ(gemm({}), "Linear");
  EXPECT_EQ(gemm({{"transB", 1}}), "Linear");
  EXPECT_EQ(gemm({{"transA", 1}}), "Gemm");
  EXPECT_EQ(gemm({{"alpha", 2.0F}}), "Gemm");
  EXPECT_EQ(gemm({{"beta", 2.0F}}), "Gemm");
  EXPECT_EQ(after([](const Term& x) { return x.then("MatMul", {x.g.weights({2, 4, 4})}); }),
            "MatMul");
  EXPECT_EQ(after([](const Term& x) { return x.g("MatMul", {x.g.weights({4, 4}), x}); }), "MatMul");
}

void decompose_gemms_and_fuse(ir::Graph& graph) {
  passes::Rewriter rewriter;
  passes::add_folding(rewriter);
  passes::add_gemm_decomposition(rewriter);
  rewriter.sweep(graph);
  passes::fuse(graph);
}

TEST(Fuse, TakesScaledAndTransposedGemmsOnceTheyAreDecomposed) {
  const Subject after{{4, 4}, decompose_gemms_and_fuse};
  const auto scaled = [](const Term& x) {
    return x.then("Gemm", {x.g.weights({4, 4}), x.g.weights({4})},
                  {{"transA", 1}, {"alpha", 2.0F}, {"beta", -0.5F}});
  };
  EXPECT_EQ(after(scaled), "Transpose Linear");
  EXPECT_EQ(after([](const Term& x) { return x.then("Gemm", {x, x.g.weights({4})}); }), "Gemm Add");
  EXPECT_EQ(after([](const Term& x) { return x.then("Gemm", {x}, {{"beta", 2.0F}}); }), "Gemm");
}

TEST(Fuse, LeavesAGemmItsAddendIfThatMayBeTallerThanTheProduct) {
  TestGraph g;
  g.outputs({g("Gemm", {g.input({1, 4}), g.input({4, 4}), g.input({Dim::symbol("n"), 4})})});
  const ir::GraphPtr graph = g.graph().clone();
  decompose_gemms_and_fuse(*graph);
  EXPECT_THAT(op_types(*graph), ::testing::ElementsAre("Gemm"));
}

Subject queries() { return {{2, 4, 4, 4}, passes::fuse}; }

Term times_input(const Term& x) { return x.then("MatMul", {x.g.input({2, 4, 4, 4})}); }

Term guarded_weights(const Term& scores, double fill) {
  const Term weights = scores.then("Softmax");
  return weights.then("IsNaN").then("Where", {scores.number(fill), weights});
}

TEST(AttentionFusion, FindsTheCoreWithItsScaleMaskAndGuard) {
  const Subject after = queries();
  EXPECT_EQ(after([](const Term& q) { return times_input(times_input(q).then("Softmax")); }),
            "Attention");
  EXPECT_EQ(after([](const Term& q) {
              return times_input(times_input(q).then_at(11, "Softmax", {}, {{"axis", 3}}));
            }),
            "Attention");
  after.expect_sealed(
      [](const Term& q) {
        return times_input(guarded_weights(times_input(q) / 3.0 + q.g.input({4, 4}), 0));
      },
      "Softmax");
}

TEST(AttentionFusion, TakesTwoMasksAndAGuardWhoseZeroHasAnAxis) {
  const Subject after = queries();
  EXPECT_EQ(after([](const Term& q) {
              const Term scores = times_input(q) + q.g.input({4, 4, 4}) + q.g.input({2, 1, 1, 4});
              return times_input(scores.then("Softmax"));
            }),
            "Add Attention");
  EXPECT_EQ(after([](const Term& q) {
              const Term weights = times_input(q).then("Softmax");
              Variable* zero = q.g.constant(Tensor::from<float>({1}, {0}));
              return times_input(weights.then("IsNaN").then("Where", {zero, weights}));
            }),
            "Attention");
}

TEST(AttentionFusion, FindsAMaskThatReplacesScores) {
  const auto after = [](const Shape& shape, double filler, bool keeps) {
    return queries()([&](const Term& q) {
      const Term is_set = Term{q.g, q.g.input(ir::to_dims(shape))}.then("Less", {q.number(0.5)});
      const Term expanded = is_set.then("Expand", {q.g.integers({2, 4, 4, 4})});
      const Term scores = times_input(q) / 2.0;
      const Term filled = keeps ? expanded.then("Where", {scores, q.number(filler)})
                                : expanded.then("Where", {q.number(filler), scores});
      return times_input((filled + q.g.input({4})).then("Softmax"));
    });
  };
  EXPECT_EQ(after({4, 4}, -1e4, true), "Less Where Attention");
  EXPECT_EQ(after({2, 1, 1, 4}, 0.25, false), "Less Where Attention");
  EXPECT_THAT(after({4, 1}, -1e4, true), Not(HasSubstr("Attention")));
  EXPECT_THAT(after({4, 4}, HUGE_VAL, true), Not(HasSubstr("Attention")));
}

TEST(AttentionFusion, DrawsInScalesAndTransposesInAnyOrder) {
  EXPECT_EQ(queries()([](const Term& x) {
              const Term q = (x * 0.5).transposed({0, 2, 1, 3}) * 3.0;
              const Term k = (x.transposed({0, 2, 1, 3}) / 2.0).transposed({0, 1, 3, 2});
              const Term weights = (q.then("MatMul", {k}) * 0.7).then("Softmax");
              return weights.then("MatMul", {x.transposed({0, 2, 3, 1})}).transposed({1, 2, 0, 3});
            }),
            "Attention");
}

TEST(AttentionFusion, LeavesWhatItCannotDrawIn) {
  const Subject after = queries();
  const auto core = [](const Term& q) { return times_input(times_input(q).then("Softmax")); };
  EXPECT_EQ(after([&](const Term& q) { return core(q).transposed({0, 1, 3, 2}); }),
            "Attention Transpose");
  // These values would have no dense axis within a head.
  EXPECT_EQ(after([](const Term& q) {
              return times_input(q).then("Softmax").then("MatMul", {q.transposed({0, 3, 1, 2})});
            }),
            "Transpose Attention");
  EXPECT_EQ(after([&](const Term& q) { return core(q * 1e-20); }), "Mul Attention");
  EXPECT_EQ(after([&](const Term& q) { return core(q * q.g.weights({4})); }), "Mul Attention");
}

TEST(AttentionFusion, LeavesWhatIsNearlyAttention) {
  const auto expect_unfused = [](Formula weights) {
    EXPECT_THAT(
        queries()([&](const Term& q) { return times_input({q.g, weights(times_input(q))}); }),
        Not(HasSubstr("Attention")));
  };
  expect_unfused([](const Term& s) { return s.then("Softmax", {}, {{"axis", 2}}); });
  expect_unfused([](const Term& s) { return s.then_at(11, "Softmax"); });
  expect_unfused([](const Term& s) { return s.then("LogSoftmax"); });
  expect_unfused([](const Term& s) { return guarded_weights(s, 1); });
  expect_unfused([](const Term& s) { return ((s + s.g.input({4})) * 2.0).then("Softmax"); });
  expect_unfused([](const Term& s) { return (s + s.g.input({3, 1, 1, 1, 4})).then("Softmax"); });
}

Term low_precision_dense(const Term& x) {
  return x.then("MatMul",
                {x.g.constant(converted(random_tensor({4, 4}, 9), x.variable->fact.type))});
}

TEST(Upcast, CastsOnlyAtTheEndsOfAChainOfLayers) {
  // The two differ by the roundings that are left out: a few times the type's precision.
  for (const Subject& after :
       {Subject{{3, 4}, passes::upcast_halves, DataType::Float16, 0x1p-9},
        Subject{{3, 4}, passes::upcast_halves, DataType::BFloat16, 0x1p-6}}) {
    const auto layers = [](const Term& x) {
      return low_precision_dense((low_precision_dense(x) + 1.0).then("Relu"));
    };
    EXPECT_EQ(after(layers), "Cast MatMul Add Relu MatMul Cast");
    EXPECT_EQ(after([](const Term& x) { return (x + 1.0).then("Relu"); }), "Cast Add Relu Cast");
    EXPECT_EQ(after([](const Term& x) { return x.transposed({1, 0}); }), "Transpose");
    EXPECT_EQ(after([](const Term& x) { return low_precision_dense(x).then("Floor"); }),
              "Cast MatMul Floor Cast");
  }
}

TEST(Upcast, FoldsABatchNormIntoTheUpcastWeights) {
  const Subject after{{2, 4, 5}, passes::upcast_halves, DataType::Float16, 0x1p-9};
  const auto layer = [](const Term& x) {
    Variable* c = x.g.cast(x.g.weights({3}, 1, 2), DataType::Float16);
    return x.then("Conv", {x.g.cast(x.g.weights({3, 4, 2}), DataType::Float16)})
        .then("BatchNormalization", {c, c, c, c});
  };
  EXPECT_EQ(after(layer), "Cast Conv Cast");
}

TEST(Upcast, KeepsTheRoundingOfTheModelsOwnCasts) {
  EXPECT_EQ((Subject{{3, 4}, passes::upcast_halves, DataType::Float32, 0x1p-10}([](const Term& x) {
              return x.g.cast(low_precision_dense({x.g, x.g.cast(x, DataType::Float16)}),
                              DataType::Float32);
            })),
            "Cast Cast MatMul");
}

}  // namespace
}  // namespace ferrule::testing
