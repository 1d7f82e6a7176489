// Masks: in attention, and made by reference kernels that threads share.
#include <cmath>

#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

TEST(Masking, ReplacesScoresInAttention) {
  for (const int64_t keys : {2, 7, 16, 43, 230}) {
    for (const double filler : {-HUGE_VAL, -3e38, -2.0}) {
      SCOPED_TRACE(fmt::format("{} keys, filler {}", keys, filler));
      TestGraph g;
      Variable* scores = g("MatMul", {g.input({2, 3, 13, 5}), g.input({2, 3, 5, keys})});
      // With two keys, some queries see none.
      Variable* hides = g("Less", {g.input({2, 1, 13, keys}), g.scalar(0, DataType::Float32)});
      Variable* filled = g("Where", {hides, g.scalar(filler, DataType::Float32), scores});
      g.outputs({g("MatMul", {g("Softmax", {filled}), g.input({2, 3, keys, 9})})});
      for (const auto& [name, kernels] : expect_same_answer(g)) {
        EXPECT_EQ(kernels.back(), "attention") << name;
      }
    }
  }
}

TEST(Masking, LargeReferenceKernelsGiveTheSameInSlices) {
  const std::vector<std::pair<ir::Dims, ir::Dims>> shapes{{{1, 301, 1}, {1, 1, 257}},
                                                          {{2, 100, 130}, {130}},
                                                          {{1, 1, 70001}, {}},
                                                          {{97, 400}, {1, 1, 97, 1}}};
  for (const auto& [a, b] : shapes) {
    TestGraph g;
    Variable* x = g.input(a);
    Variable* less = g("Less", {x, g.input(b)});
    Variable* half = g.cast(g("Where", {less, x, g.input(b)}), DataType::Float16);
    g.outputs({g.cast(less, DataType::Float32), g("Sin", {half})});
    expect_same_answer(g);
  }
}

}  // namespace
}  // namespace ferrule::testing
