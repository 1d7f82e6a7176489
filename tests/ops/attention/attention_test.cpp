#include "base/tensors.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::HasSubstr;

TEST(Attention, KeepsSizesSymbolic) {
  TestGraph g;
  const Dim batch = Dim::symbol("n");
  const Dim length = Dim::symbol("s");
  Variable* key = g.input({batch, length, 16});
  Variable* past = g.input({batch, 2, Dim::symbol("p"), 8});
  const std::vector<Variable*> y =
      g.multi("Attention", {g.input({batch, length, 32}), key, key, nullptr, past, past}, 3,
              {{"q_num_heads", 4}, {"kv_num_heads", 2}, {"is_causal", 1}});
  EXPECT_EQ(to_string(*y[0]->fact.shape), "n x s x 32");
  EXPECT_EQ(to_string(*y[1]->fact.shape), "n x 2 x s+p x 8");
}

TEST(Attention, RefusesHeadsAndMasksThatDoNotFit) {
  const auto error = [](const Shape& key, const Value& mask) {
    return error_of([&] {
      const Tensor keys = random_tensor(key, 2);
      run_operator("Attention", {random_tensor({1, 3, 2, 4}, 1), keys, keys, mask});
    });
  };
  EXPECT_THAT(error({1, 2, 5, 4}, {}), HasSubstr("3 query heads cannot share 2"));
  EXPECT_THAT(error({1, 3, 5, 6}, {}), HasSubstr("the shape of the keys"));
  EXPECT_THAT(error({1, 3, 5, 4}, random_tensor({2, 6}, 3)), HasSubstr("cannot be broadcast"));
  EXPECT_THAT(error({1, 3, 5, 4}, random_tensor({2, 1, 2, 5}, 3)), HasSubstr("masked scores"));
}

TEST(GroupQueryAttention, RefusesLengthsBeyondItsCache) {
  const Tensor token = random_tensor({1, 1, 4}, 1);
  const Tensor past = random_tensor({1, 1, 2, 4}, 2);
  for (const int32_t last : {-1, 3}) {
    EXPECT_THAT(error_of([&] {
                  run_operator("com.microsoft::GroupQueryAttention",
                               {token, token, token, past, past, Tensor::from<int32_t>({1}, {last}),
                                scalar_tensor<int32_t>(3)},
                               {{"num_heads", 1}, {"kv_num_heads", 1}});
                }),
                HasSubstr(last < 0 ? "seqlens_k gives a sequence 0 tokens"
                                   : "seqlens_k puts 1 new tokens at position"));
  }
}

TEST(RotaryEmbedding, RefusesPositionsBeyondItsCaches) {
  const Tensor cache = random_tensor({3, 2}, 1);
  for (const int64_t position : {-1, 3}) {
    EXPECT_THAT(error_of([&] {
                  run_operator("RotaryEmbedding", {random_tensor({1, 1, 1, 4}, 2), cache, cache,
                                                   Tensor::from<int64_t>({1, 1}, {position})});
                }),
                HasSubstr("is out of range for caches of 3 rows"));
  }
}

}  // namespace
}  // namespace ferrule::testing
