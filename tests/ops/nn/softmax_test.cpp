#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

TEST(Softmax, SpansEveryLaterAxisBeforeOpset13) {
  const Tensor x(DataType::Float32, {1, 2, 2});
  EXPECT_TRUE(close(run_operator("Softmax", {x}, {}, 1, 11)[0].tensor(),
                    Tensor::from<float>({1, 2, 2}, {0.25, 0.25, 0.25, 0.25})));
  EXPECT_TRUE(close(run_operator("Softmax", {x}, {{"axis", 1}})[0].tensor(),
                    Tensor::from<float>({1, 2, 2}, {0.5, 0.5, 0.5, 0.5})));
}

TEST(Softmax, NamesTheNodeWhenItsAxisIsOutOfRange) {
  EXPECT_EQ(error_of([] { run_operator("Softmax", {random_tensor({2}, 1)}, {{"axis", 1}}); }),
            "the Softmax node that makes \"y\": axis 1 is out of range for rank 1");
}

}  // namespace
}  // namespace ferrule::testing
