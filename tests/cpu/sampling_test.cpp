// GridSample and RoiAlign.
#include <cmath>

#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::HasSubstr;

TEST(GridSample, CoversModesPaddingsAndRanks) {
  const std::vector<std::pair<Shape, Shape>> sizes{
      {{2, 11, 5, 7}, {2, 13, 23, 2}}, {{1, 2, 3, 1, 4}, {1, 2, 3, 5, 3}}, {{3, 1, 9}, {3, 4, 1}}};
  int count = 0;
  for (const std::string mode : {"nearest", "linear", "cubic"}) {
    for (const std::string padding : {"zeros", "border", "reflection"}) {
      for (const auto& [x, grid] : sizes) {
        SCOPED_TRACE(fmt::format("{}, {}, {}", mode, padding, x));
        TestGraph g;
        g.outputs({g("GridSample", {g.input(ir::to_dims(x)), g.input(ir::to_dims(grid))},
                     {{"mode", mode}, {"padding_mode", padding}, {"align_corners", ++count % 2}})});
        expect_kernel("sample", g, {{random_tensor(x, 1), random_tensor(grid, 2, -1.6F, 1.6F)}});
        expect_kernel("sample", g, {{with_non_finite(x, 29), with_non_finite(grid, 17)}});
      }
    }
  }
}

TEST(RoiAlign, CoversRegionsOnAndOffTheImage) {
  const Tensor regions = Tensor::from<float>(
      {5, 4}, {1, 2, 9.5F, 30, -20, -9, 200, 300, 7, 7, 7, 7, 500, 500, 600, 600, 30, 20, 10, 5});
  for (const int samples : {0, 1, 2}) {
    for (const std::string mapping : {"half_pixel", "output_half_pixel"}) {
      SCOPED_TRACE(fmt::format("{} samples, {}", samples, mapping));
      TestGraph g;
      g.outputs(
          {g("RoiAlign", {g.input({2, 10, 60, 50}), g.input({5, 4}), g.input({5}, DataType::Int64)},
             {{"output_height", 1 + 6 * samples},
              {"output_width", 2 + 5 * samples},
              {"sampling_ratio", samples},
              {"spatial_scale", 0.5F},
              {"coordinate_transformation_mode", mapping}})});
      std::vector<Value> inputs{random_tensor({2, 10, 60, 50}, 1), regions,
                                Tensor::from<int64_t>({5}, {0, 1, 1, 0, 1})};
      expect_kernel("sample", g, {inputs});
      inputs[2].tensor().data<int64_t>()[4] = 2;
      EXPECT_THAT(error_of([&] { CompiledGraph(g, {}, 2).run(inputs); }),
                  HasSubstr("batch index 2"));
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
