#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

TEST(ResizeStep, CoversModesMappingsAndAxes) {
  const std::vector<std::pair<Shape, Integers>> sizes{
      {{2, 3, 5, 7}, {2, 3, 10, 14}}, {{1, 9, 8, 19}, {1, 4, 13, 19}}, {{3, 21}, {3, 8}},
      {{2, 3, 4, 5}, {3, 5, 2, 9}},   {{1, 1, 1, 33}, {1, 4, 3, 33}},  {{7}, {1}}};
  for (const std::string mode : {"nearest", "linear", "cubic"}) {
    for (const std::string mapping : {"half_pixel", "align_corners", "asymmetric"}) {
      for (const auto& [from, to] : sizes) {
        SCOPED_TRACE(fmt::format("{}, {}, {} to {}", mode, mapping, from, Shape(to)));
        TestGraph g;
        g.outputs({g("Resize", {g.input(ir::to_dims(from)), nullptr, nullptr, g.integers(to)},
                     {{"mode", mode},
                      {"coordinate_transformation_mode", mapping},
                      {"antialias", mode != "nearest" && mapping == "half_pixel" ? 1 : 0}})});
        expect_kernel("resize", g);
      }
    }
  }
}

TEST(ResizeStep, CopiesWhatKeepsItsSize) {
  TestGraph g;
  g.outputs({g("Resize", {g.input({1, 3, 5, 7}), nullptr, nullptr, g.integers({1, 3, 5, 7})},
               {{"mode", std::string("linear")}})});
  expect_kernel("copy", g, {.tolerance = 0});
}

TEST(ResizeStep, TakesFreeSizesNaNAndInfinity) {
  for (const std::string mode : {"nearest", "linear"}) {
    SCOPED_TRACE(mode);
    TestGraph g;
    Variable* x = g.input({Dim::symbol("n"), 5, Dim::symbol("h"), Dim::symbol("w")});
    Variable* scales = g.constant(Tensor::from({4}, std::vector{1.0F, 1.0F, 3.0F, 1.5F}));
    g.outputs({g("Resize", {x, nullptr, scales}, {{"mode", mode}})});
    expect_kernel("resize", g, {{with_non_finite({2, 5, 40, 50}, 97)}});
    expect_same_answer(g, {{random_tensor({0, 5, 2, 2}, 1)}});
  }
}

TEST(ResizeStep, FollowsScalesThatChangeBetweenRuns) {
  TestGraph g;
  g.outputs(
      {g("Resize", {g.input({2, 4}), nullptr, g.input({2})}, {{"mode", std::string("linear")}})});
  CompiledGraph compiled(g);
  // Both give the same shape.
  for (const float scale : {2.0F, 2.2F}) {
    compiled.check(
        std::vector<Value>{random_tensor({2, 4}, 1), Tensor::from({2}, std::vector{1.0F, scale})});
  }
}

}  // namespace
}  // namespace ferrule::testing
