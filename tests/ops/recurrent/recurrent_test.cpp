#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::HasSubstr;

TEST(Recurrent, KeepsSizesSymbolic) {
  TestGraph g;
  const std::vector<Variable*> y = g.multi("LSTM",
                                           {g.input({Dim::symbol("t"), Dim::symbol("n"), 3}),
                                            g.weights({2, 20, 3}), g.weights({2, 20, 5})},
                                           3, {{"direction", "bidirectional"}});
  EXPECT_EQ(to_string(*y[0]->fact.shape), "t x 2 x n x 5");
  EXPECT_EQ(to_string(*y[2]->fact.shape), "2 x n x 5");
}

TEST(Recurrent, RefusesWhatDoesNotFit) {
  const auto error = [](const char* op_type, int32_t length,
                        const ir::Attributes& attributes = {}) {
    return error_of([&] {
      const Tensor square = random_tensor({1, 2, 2}, 1);
      run_operator(
          op_type,
          {random_tensor({3, 1, 2}, 2), square, square, {}, Tensor::from<int32_t>({1}, {length})},
          attributes);
    });
  };
  EXPECT_THAT(error("RNN", 4), HasSubstr("the sequence length 4 is out of range for 3 steps"));
  EXPECT_THAT(error("RNN", -1), HasSubstr("the sequence length -1"));
  EXPECT_THAT(error("GRU", 3), HasSubstr("the shape of W must be 1x6x2, but is 1x2x2"));
  EXPECT_THAT(error("RNN", 3, {{"activations", std::vector<std::string>{"Gelu"}}}),
              HasSubstr("the activation \"Gelu\" is not supported"));
}

}  // namespace
}  // namespace ferrule::testing
