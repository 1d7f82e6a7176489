// The elastic steps of attention over a KV cache, against the decompositions of ONNX's operators.
#include <cmath>

#include "backends/cpu/backend.h"
#include "base/tensors.h"
#include "ops/attention/cached.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

void expect_grouped(const TestGraph& g, const Trial& trial = {}) {
  for (const auto& [set, kernels] : expect_same_answer(g, trial)) {
    EXPECT_THAT(kernels, ::testing::Contains("grouped_attention")) << set;
  }
}

struct GroupQueryCase {
  int64_t tokens = 1;
  /// Of each sequence, with the new tokens.
  std::vector<int32_t> lengths{140};
  int64_t capacity = 150;
  int64_t heads = 6;
  int64_t shared = 2;
  int64_t size = 16;
  int64_t rotated = 0;
  bool is_packed = true;
  bool has_bias = false;
  bool has_sinks = false;
  bool has_norms = false;
  ir::Attributes attributes;

  void build(TestGraph& g) const {
    const int64_t batch = std::ssize(lengths);
    const int32_t total = std::ranges::max(lengths);
    std::vector<int32_t> last = lengths;
    for (int32_t& each : last) --each;
    std::vector<Variable*> in(16);
    in[0] = g.input({batch, tokens, (is_packed ? heads + 2 * shared : heads) * size});
    for (size_t i = is_packed ? 3 : 1; i < 3; ++i) in[i] = g.input({batch, tokens, shared * size});
    for (const size_t i : {3, 4}) in[i] = g.input({batch, shared, capacity, size});
    in[5] = g.constant(Tensor::from({batch}, last));
    in[6] = g.constant(scalar_tensor(total));
    for (size_t i = 7; i < 9 && rotated > 0; ++i) in[i] = g.weights({total + tokens, rotated / 2});
    if (has_bias) in[10] = g.input({batch, heads, tokens, total});
    if (has_sinks) in[11] = g.weights({heads}, -2, 4);
    for (size_t i = 14; i < 16 && has_norms; ++i) in[i] = g.weights({size});
    ir::Attributes all = attributes;
    all.set("num_heads", heads);
    all.set("kv_num_heads", shared);
    all.set("do_rotary", int64_t{rotated > 0});
    g.outputs(g.multi("com.microsoft::GroupQueryAttention", in, 3, all));
  }

  void expect() const {
    SCOPED_TRACE(fmt::format("{} tokens of {}, {} heads of {}", tokens, lengths[0], heads, size));
    TestGraph g;
    build(g);
    expect_grouped(g);
  }
};

/// One count for the spans of decoding, and two for the blocks of prefill.
constexpr std::array<int64_t, 3> kTokenCounts{2, 11, 37};

TEST(CachedAttention, CoversEveryRemainderOfKeysAndSizes) {
  for (const int32_t length : {1, 2, 7, 8, 9, 17, 127, 128, 129, 257}) {
    GroupQueryCase{.lengths = {length}, .capacity = length - 1}.expect();
  }
  for (const int64_t size : {1, 3, 8, 18, 64, 70}) {
    for (const int64_t tokens : {1, 9}) GroupQueryCase{tokens, {30}, 32, 2, 1, size}.expect();
  }
  for (const int64_t heads : {1, 3, 8, 11}) GroupQueryCase{3, {20}, 17, heads, 1}.expect();
}

TEST(CachedAttention, TakesPromptsChunksAndSequencesOfDifferentLengths) {
  for (const int64_t tokens : {1, 8, 9, 33, 210}) {
    const auto count = static_cast<int32_t>(tokens);
    GroupQueryCase{tokens, {count}, 0, 2, 1}.expect();
    GroupQueryCase{tokens, {count, (count + 1) / 2}, 3, 2, 1}.expect();
    GroupQueryCase{tokens, {count + 130, count + 1}, 130, 2, 1}.expect();
  }
}

TEST(CachedAttention, FusesRotationWindowsCapsSinksAndBiases) {
  for (const int64_t tokens : kTokenCounts) {
    const GroupQueryCase base{.tokens = tokens, .lengths = {140, 45}, .heads = 4};
    const auto with = [&](const auto& change) {
      GroupQueryCase changed = base;
      change(changed);
      changed.expect();
    };
    with([](auto& c) { c.rotated = 16, c.is_packed = false; });
    with([](auto& c) { c.rotated = 6, c.attributes = {{"rotary_interleaved", 1}}; });
    with([](auto& c) { c.rotated = 10, c.has_norms = true; });
    with([](auto& c) { c.attributes = {{"local_window_size", 1}}; });
    with([](auto& c) { c.has_bias = true, c.attributes = {{"local_window_size", 21}}; });
    with([](auto& c) { c.has_sinks = true, c.attributes = {{"softcap", 0.5F}}; });
    with([](auto& c) { c.attributes = {{"smooth_softmax", 1}, {"scale", 0.7F}}; });
    with([](auto& c) { c.attributes = {{"causal", 0}}; });
  }
}

TEST(CachedAttention, PairsTheScoresOfALongPrompt) {
  GroupQueryCase{400, {420}, 20, 2, 1, 48, 48}.expect();
}

TEST(CachedAttention, IgnoresWhatLiesOutOfReach) {
  for (const int64_t tokens : kTokenCounts) {
    TestGraph g;
    GroupQueryCase windowed{tokens, {100}, 120, 2, 1, 8, 0, false};
    windowed.attributes = {{"local_window_size", 9}};
    windowed.build(g);
    g.outputs({g.graph().outputs()[0]});
    std::vector<Value> inputs = g.random_inputs();
    for (const size_t past : {3, 4}) {
      float* cache = inputs[past].tensor().data<float>();
      std::fill(cache, cache + (100 - tokens - 8) * 8, NAN);
      std::fill(cache + (100 - tokens) * 8, cache + 120 * 8, INFINITY);
    }
    // The last token's own key and value are hidden from all other queries.
    for (const size_t i : {1, 2}) inputs[i].tensor().data<float>()[(tokens - 1) * 8] = NAN;
    expect_grouped(g, {inputs});
    const Tensor result = CompiledGraph(g).run(inputs)[0].tensor();
    EXPECT_TRUE(std::all_of(result.data<float>(), result.data<float>() + (tokens - 1) * 16,
                            [](float x) { return std::isfinite(x); }));
  }
}

TEST(CachedAttention, AveragesValuesWhoseSumWouldOverflow) {
  for (const int64_t tokens : kTokenCounts) {
    TestGraph g;
    Variable* y = g("Attention",
                    {g.input({1, 2, tokens, 4}), g.input({1, 1, 300, 4}), g.input({1, 1, 300, 4})});
    g.outputs({y});
    expect_grouped(g,
                   {{Tensor(DataType::Float32, {1, 2, tokens, 4}), random_tensor({1, 1, 300, 4}, 1),
                     random_tensor({1, 1, 300, 4}, 2, 1e38F, 3e38F)}});
  }
}

TEST(CachedAttention, ServesOnnxAttentionWithEveryKindOfMask) {
  for (const int64_t tokens : kTokenCounts) {
    const int64_t keys = 135 + tokens;
    for (const Shape& mask : {Shape{keys}, Shape{tokens, keys}, Shape{2, 1, 1, keys},
                              Shape{1, 4, tokens, keys}, Shape{tokens, 1}, Shape{tokens, 130}}) {
      SCOPED_TRACE(fmt::format("{} tokens, a mask of {}", tokens, mask));
      TestGraph g;
      Variable* allowed =
          g("Greater", {g.input(ir::to_dims(mask)), g.scalar(-0.3, DataType::Float32)});
      g.outputs(
          g.multi("Attention",
                  {g.input({2, tokens, 32}), g.input({2, tokens, 16}), g.input({2, tokens, 10}),
                   allowed, g.input({2, 2, 135, 8}), g.input({2, 2, 135, 5})},
                  3, {{"q_num_heads", 4}, {"kv_num_heads", 2}, {"is_causal", tokens % 2}}));
      expect_grouped(g);
    }
    TestGraph g;
    Variable* y = g("Attention",
                    {g.input({3, 2, tokens, 8}), g.input({3, 2, 50, 8}), g.input({3, 2, 50, 8}),
                     nullptr, nullptr, nullptr, g.integers({50, 5, 0})},
                    {{"left_window_size", 6}, {"right_window_size", 2}});
    g.outputs({y});
    expect_grouped(g);
  }
}

TEST(CachedAttention, PassesOnNaNWhereAnExportedMaskDoes) {
  for (const int64_t tokens : kTokenCounts) {
    for (const bool guards : {false, true}) {
      TestGraph g;
      const auto cache = [&] {
        return g("Concat", {g.input({1, 2, 140, 8}), g.input({1, 2, tokens, 8})}, {{"axis", 2}});
      };
      Variable* keys = cache();
      Variable* values = cache();
      Variable* scores = g("MatMul", {g.input({1, 2, tokens, 8}), g.transpose(keys, {0, 1, 3, 2})});
      Variable* weights = g("Softmax", {g("Add", {scores, g.input({tokens, 140 + tokens})})});
      if (guards) {
        weights = g("Where", {g("IsNaN", {weights}), g.scalar(0, DataType::Float32), weights});
      }
      g.outputs({g("MatMul", {weights, values}), keys, values});
      std::vector<Value> inputs = g.random_inputs();
      std::fill_n(inputs[5].tensor().data<float>(), 140 + tokens, -INFINITY);
      expect_grouped(g, {inputs});
      inputs[0].tensor().data<float>()[3] = NAN;
      expect_grouped(g, {inputs});
    }
  }
}

TEST(CachedAttention, GivesATokenTheSameBitsAloneAndAmongOthers) {
  constexpr int64_t kMost = ops::kMostDecodedTokens;
  TestGraph all;
  GroupQueryCase{kMost, {132}, 140, 6, 2, 24}.build(all);
  const std::vector<Value> inputs = all.random_inputs();
  for (const std::string& set : cpu::available_instruction_sets()) {
    const std::vector<Value> together = CompiledGraph(all, set).run(inputs);
    for (int32_t i = 0; i < kMost; ++i) {
      TestGraph one;
      GroupQueryCase{1, {132 - 7 + i}, 140, 6, 2, 24}.build(one);
      const auto row = [&](const Value& x) {
        const int64_t width = x.tensor().shape().back();
        return Tensor::view({1, 1, width}, x.tensor().data<float>() + i * width);
      };
      const std::vector<Value> alone =
          CompiledGraph(one, set).run(std::vector<Value>{row(inputs[0]), together[1], together[2]});
      EXPECT_TRUE(identical(alone[0].tensor(), row(together[0]))) << set << ", token " << i;
    }
  }
}

TEST(CachedAttention, HasAReferenceThatAgreesWithItsSteps) {
  TestGraph g;
  std::vector<Variable*> in(ops::kCachedInputCount);
  in[0] = g.input({2, 3, 48});
  in[ops::kPastInput] = g.input({2, 1, 5, 8});
  in[ops::kCosinesInput] = g.weights({9, 3});
  in[ops::kSinesInput] = g.weights({9, 3});
  in[ops::kPositionsInput] = g.reshape(g.integers({5, 6, 7}), {1, 3});
  in[ops::kKeysInput] = in[ops::kValuesInput] =
      g("ferrule::AppendToCache", in, ops::HeadRange{4, 1, 6}.attributes());
  in[ops::kStartsInput] = g.scalar(5, DataType::Int64);
  in[ops::kSinksInput] = g.weights({4});
  const ops::GroupedSettings settings{.reach = {3, 0}, .hides = true, .merges = true};
  g.outputs({g("ferrule::GroupedAttention", in,
               settings.attributes(ops::HeadRange{0, 4, 6}.attributes())),
             in[ops::kKeysInput]});
  expect_grouped(g);
}

}  // namespace
}  // namespace ferrule::testing
