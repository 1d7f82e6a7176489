// ArgMax and ArgMin.
#include <cmath>

#include "base/convert.h"
#include "base/tensors.h"
#include "gpu_kernels/inputs.h"

namespace ferrule::testing {
namespace {

TEST(GpuArgMax, BreaksTiesAndFindsNanAlongEachAxis) {
  for (const auto& [shape, axis] : {std::pair<Shape, int64_t>{{2, 21, 9}, 1},
                                    {{5, 80}, -1},
                                    {{700, 3}, 0},
                                    {{2, 1}, 1},
                                    {{2, 1700}, 1}}) {
    TestGraph g;
    Variable* x = g.input(ir::to_dims(shape));
    std::vector<Variable*> outputs;
    for (const char* op_type : {"ArgMax", "ArgMin"}) {
      for (const int last : {0, 1}) {
        outputs.push_back(
            g(op_type, {x}, {{"axis", axis}, {"select_last_index", last}, {"keepdims", last}}));
      }
    }
    g.outputs(outputs);
    expect_on_gpu("argmax", g, {with_ties(shape, 4)});
    expect_on_gpu("argmax", g, {with_ties(shape, 1, 37)});
  }
}

TEST(GpuArgMax, ComparesIntegersAndHalvesExactly) {
  constexpr int64_t kLarge = int64_t{1} << 60;
  const Tensor large =
      Tensor::from<int64_t>({2, 3}, {kLarge, kLarge + 1, -5, INT64_MAX, INT64_MIN, INT64_MIN});
  const Tensor small =
      Tensor::from<int32_t>({2, 3}, {1 << 30, (1 << 30) + 1, -5, INT32_MAX, INT32_MIN, 0});
  for (const Tensor& x : {large, small, Tensor::from<uint8_t>({2, 3}, {200, 7, 255, 0, 0, 128})}) {
    TestGraph g;
    Variable* input = g.input({2, 3}, x.type());
    g.outputs({g("ArgMax", {input}, {{"axis", 1}}), g("ArgMin", {input}, {{"axis", 1}})});
    expect_on_gpu("argmax", g, {x});
  }
  TestGraph g;
  g.outputs({g("ArgMax", {from_gemm(g, g.input({3, 50}))}, {{"axis", 1}})});
  expect_on_gpu("argmax", g, {with_ties({3, 50}, 20)});
}

}  // namespace
}  // namespace ferrule::testing
