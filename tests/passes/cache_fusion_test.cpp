// Attention over a Concat of past and new tokens, as optimum exports it.
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

enum class CacheMiss : uint8_t {
  None,
  /// The heads are repeated as a whole, and not each in turn.
  TiledHeads,
  OnlyKeysRepeated,
  NewTokensFirst,
  AlongHeads,
  ThreeParts,
  ScaledPresent,
};

Variable* repeated_cache(TestGraph& g, CacheMiss miss, int64_t shared,
                         std::vector<Variable*>& outputs) {
  const bool along_heads = miss == CacheMiss::AlongHeads;
  std::vector parts{
      g.input({1, along_heads ? 1 : shared, along_heads ? 7 : 5, 8}),
      g("Neg", {g.input({1, along_heads ? shared - 1 : shared, along_heads ? 7 : 2, 8})})};
  if (miss == CacheMiss::NewTokensFirst) std::swap(parts[0], parts[1]);
  if (miss == CacheMiss::ThreeParts) parts.push_back(parts[1]);
  Variable* x = outputs.emplace_back(g("Concat", parts, {{"axis", along_heads ? 1 : -2}}));
  if (miss == CacheMiss::ScaledPresent) x = g("Tanh", {x});
  const int64_t keys = x->fact.sizes()[2];
  const bool tiles = miss == CacheMiss::TiledHeads;
  const int64_t group = 6 / shared;
  x = g("Expand", {g("Unsqueeze", {x, g.integers({tiles ? 1 : 2})}),
                   g.integers({1, tiles ? group : shared, tiles ? shared : group, keys, 8})});
  return g.reshape(x, {1, 6, keys, 8});
}

std::vector<std::string> lowered_cache_attention(CacheMiss miss) {
  TestGraph g;
  std::vector<Variable*> outputs;
  Variable* keys = repeated_cache(g, miss, 2, outputs);
  Variable* values = repeated_cache(g, miss, miss == CacheMiss::OnlyKeysRepeated ? 6 : 2, outputs);
  Variable* queries = g.transpose(g.input({1, 2, 6, 8}), {0, 2, 1, 3});
  Variable* scores = g("MatMul", {queries, g.transpose(keys, {0, 1, 3, 2})});
  Variable* mask = g.input({1, 1, 2, keys->fact.sizes()[2]});
  Variable* weights = g("Softmax", {g("Add", {scores, mask})});
  outputs.push_back(g.transpose(g("MatMul", {weights, values}), {0, 2, 1, 3}));
  g.outputs(outputs);
  expect_same_answer(g);
  return op_types(CompiledGraph(g).graph());
}

TEST(CacheFusion, DropsTheConcatAndTheRepeatedHeads) {
  EXPECT_THAT(lowered_cache_attention(CacheMiss::None),
              ::testing::UnorderedElementsAre("Neg", "Neg", "AppendToCache", "AppendToCache",
                                              "Transpose", "GroupedAttention"));
}

TEST(CacheFusion, LeavesNearMissesAlone) {
  for (const CacheMiss miss :
       {CacheMiss::TiledHeads, CacheMiss::OnlyKeysRepeated, CacheMiss::NewTokensFirst,
        CacheMiss::AlongHeads, CacheMiss::ThreeParts, CacheMiss::ScaledPresent}) {
    EXPECT_THAT(lowered_cache_attention(miss),
                ::testing::Not(::testing::Contains("GroupedAttention")))
        << static_cast<int>(miss);
  }
}

}  // namespace
}  // namespace ferrule::testing
