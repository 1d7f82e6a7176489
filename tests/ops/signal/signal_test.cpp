#include "base/tensors.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::HasSubstr;

TEST(ShortTimeTransform, CountsFramesSymbolically) {
  TestGraph g;
  Variable* signal = g.input({Dim::symbol("n"), Dim::symbol("t") * 5 + 20, 1});
  const Variable* y = g("STFT", {signal, g.scalar(5, DataType::Int64), g.weights({20})});
  EXPECT_EQ(to_string(*y->fact.shape), "n x t+1 x 11 x 2");
}

TEST(SignalOperators, RefuseImpossibleLengths) {
  const auto error = [](const char* op_type, const std::vector<Value>& inputs) {
    return error_of([&] { run_operator(op_type, inputs); });
  };
  const Tensor x = random_tensor({1, 8, 1}, 1);
  const auto number = scalar_tensor<int64_t>;
  EXPECT_THAT(error("DFT", {x, number(0)}), HasSubstr("must be positive, not 0"));
  EXPECT_THAT(error("DFT", {x, {}, number(-1)}), HasSubstr("real and imaginary parts"));
  EXPECT_THAT(error("DFT", {random_tensor({1, 8, 3}, 1)}), HasSubstr("1 (real) or 2 (complex)"));
  EXPECT_THAT(error("STFT", {x, number(0)}), HasSubstr("frame_step must be positive"));
  EXPECT_THAT(error("STFT", {x, number(1), {}, number(9)}), HasSubstr("shorter than one frame"));
  EXPECT_THAT(error("MelWeightMatrix", {number(4), number(16), number(8000), scalar_tensor(0.0F),
                                        scalar_tensor(9000.0F)}),
              HasSubstr("does not fit a sample rate of 8000"));
}

}  // namespace
}  // namespace ferrule::testing
