#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

struct RecurrentCase {
  std::string op_type;
  int64_t size = 5;
  ir::Attributes attributes;
  /// A bias, an initial hidden state and an initial cell state, by the low three bits.
  int extras = 7;
  /// The outputs, by bits.
  int wanted = 7;
  std::vector<int32_t> lengths;

  bool is_lstm() const { return op_type == "LSTM"; }
  std::string kernel() const { return is_lstm() ? "lstm" : "gru"; }

  void build(TestGraph& g, const Dim& steps, const Dim& batch) const {
    const int64_t directions = attributes.text("direction", "") == "bidirectional" ? 2 : 1;
    const int64_t width = (is_lstm() ? 4 : 3) * size;
    const auto state = [&](int bit) {
      return (extras & bit) != 0 ? g.input({directions, batch, size}) : nullptr;
    };
    const float bound = size > 40 ? 0.05F : 0.4F;
    std::vector<Variable*> inputs{
        g.input({steps, batch, 3}),
        g.weights({directions, width, 3}),
        g.weights({directions, width, size}, -bound, bound),
        (extras & 1) != 0 ? g.weights({directions, 2 * width}) : nullptr,
        lengths.empty() ? nullptr : g.constant(Tensor::from({std::ssize(lengths)}, lengths)),
        state(2)};
    if (is_lstm()) inputs.push_back(state(4));
    ir::Attributes all = attributes;
    all.set("hidden_size", size);
    std::vector<bool> made{(wanted & 1) != 0, (wanted & 2) != 0};
    if (is_lstm()) made.push_back((wanted & 4) != 0);
    const ir::Node* node = g.add({op_type, "", ops::kNewestOpset, "", all}, inputs, made);
    std::vector<Variable*> outputs(node->outputs().begin(), node->outputs().end());
    std::erase(outputs, nullptr);
    g.outputs(outputs);
  }
};

std::vector<RecurrentCase> every_recurrence() {
  std::vector<RecurrentCase> cases;
  for (const std::string direction : {"forward", "reverse", "bidirectional"}) {
    cases.push_back({"LSTM", 5, {{"direction", direction}}});
    for (const int order : {0, 1}) {
      cases.push_back({"GRU", 5, {{"direction", direction}, {"linear_before_reset", order}}});
    }
  }
  return cases;
}

TEST(RecurrentStep, CoversDirectionsLengthsStatesAndOutputs) {
  int count = 0;
  for (RecurrentCase layer : every_recurrence()) {
    for (const int64_t size : {1, 3, 8, 16, 17, 37, 70}) {
      SCOPED_TRACE(fmt::format("case {}: {} of {}", ++count, layer.op_type, size));
      layer.size = size;
      layer.extras = count % 8;
      layer.wanted = 1 + count % (layer.is_lstm() ? 7 : 3);
      const bool is_ragged = count % 5 < 2;
      layer.lengths = is_ragged ? std::vector{2, 0, 3 + count % 2, 1} : std::vector<int32_t>();
      TestGraph g;
      // Errors are relative to the largest element, and a lone one may be all but zero.
      layer.build(g, 4, is_ragged || size == 1 ? 4 : 1 + count % 8);
      expect_kernel(layer.kernel(), g);
    }
  }
}

TEST(RecurrentStep, SharesALargeStateBetweenThreads) {
  for (const RecurrentCase& layer : {RecurrentCase{"LSTM", 270}, RecurrentCase{"GRU", 530}}) {
    TestGraph g;
    layer.build(g, 2, 2);
    expect_kernel(layer.kernel(), g);
  }
}

TEST(RecurrentStep, TakesFreeAndEmptySizesAndKeepsNaNInItsSequence) {
  for (RecurrentCase layer : every_recurrence()) {
    layer.extras = 1;
    TestGraph g;
    layer.build(g, Dim::symbol("steps"), Dim::symbol("batch"));
    expect_kernel(layer.kernel(), g, {{with_non_finite({4, 5, 3}, 19)}});
    expect_same_answer(g, {{random_tensor({0, 2, 3}, 1)}});
    expect_same_answer(g, {{random_tensor({2, 0, 3}, 1)}});
  }
}

TEST(RecurrentStep, RefusesALengthOutOfRange) {
  for (const int32_t length : {-1, 4}) {
    TestGraph g;
    RecurrentCase{.op_type = "GRU", .lengths = {1, length}}.build(g, Dim::symbol("steps"), 2);
    EXPECT_THAT(error_of([&] { CompiledGraph(g).run(g.random_inputs(3)); }),
                ::testing::HasSubstr("out of range"));
  }
}

TEST(RecurrentStep, LeavesOtherCellsRight) {
  const std::vector<RecurrentCase> cases{
      {"LSTM", 5, {{"clip", 0.3F}}},
      {"LSTM", 5, {{"input_forget", 1}}},
      {"LSTM", 5, {{"activations", Names{"Sigmoid", "Tanh", "Relu"}}}},
      {"GRU", 5, {{"activations", Names{"Tanh", "Sigmoid"}}}},
      {"GRU", 5, {{"layout", 1}}, 1}};
  for (const RecurrentCase& layer : cases) {
    TestGraph g;
    layer.build(g, 3, 3);
    expect_same_answer(g);
  }
}

}  // namespace
}  // namespace ferrule::testing
