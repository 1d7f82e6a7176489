// An LSTM, which the converter unrolls: one rnn_origin for each layer and direction, and then an
// rnn_matmul, an rnn_cell and an rnn_hidden for each time step.
#include "importers/paddlejs/operators.h"

namespace ferrule::paddlejs {
namespace {

/// The input, forget, candidate and output gates lie side by side, in this order.
constexpr int64_t kGates = 4;

/// A sequence is time × batch × features, and a state is layers × batch × features.
Variable* stacked_in(Step& step, const char* slot) {
  return step.add.unsqueeze_to(step.sample(slot), 3);
}

/// One time step of a sequence, or one layer of a state, without the first axis.
Variable* entry_of(Step& step, const char* slot, const char* attribute, int64_t index) {
  Variable* x = stacked_in(step, slot);
  const ir::Dim& count = shape_of(x)[0];
  check_attribute(index >= 0 && (!count.is_constant() || index < count.value()), attribute,
                  "an index along the first axis", x);
  return step.add("Squeeze", {step.add.slice(x, 0, index, index + 1), step.add.integers({0})});
}

Variable* state_in(Step& step, const char* slot) {
  return entry_of(step, slot, "state_axis", step.settings.integer("state_axis", 0));
}

Variables weight_list(Step& step, size_t count) {
  Variables weights = step.weights("WeightList");
  require(weights.size() == count, "its input \"{}\" must name {} variables, but names {}",
          "WeightList", count, weights.size());
  return weights;
}

}  // namespace

/// The input's share of the gates, for all time steps at once.
Variables rnn_origin(Step& step) {
  Builder& add = step.add;
  // Paddle.js adds the initial state's share here, and so to every step. It belongs to the first
  // step alone, where rnn_matmul adds it.
  step.samples("PreState");
  step.settings.ignore({"state_axis"});
  const Variables weights = weight_list(step, 4);
  Variable* shares = add("MatMul", {stacked_in(step, "Input"), add.transpose(weights[0], {1, 0})});
  return {add("Add", {shares, add("Add", {weights[2], weights[3]})})};
}

/// One step's gates, before their activations.
Variables rnn_matmul(Step& step) {
  Settings& settings = step.settings;
  int64_t time = settings.integer("input_axis", 0);
  // What the converter calls the batch is the length of the sequence.
  const int64_t length = settings.integer("batch", 0);
  if (settings.flag("reverse")) time = length - 1 - time;
  Variable* share = entry_of(step, "Input", "input_axis", time);
  Variable* state = state_in(step, "PreState");
  Variable* gates = step.add("Gemm", {state, weight_list(step, 1)[0], share}, "transB", 1);
  return {step.add.unsqueeze_to(gates, 3)};
}

/// One step's new cell state or hidden state, from its gates and the last cell state.
Variables rnn_state(Step& step) {
  Builder& add = step.add;
  Variable* x = stacked_in(step, "X");
  const int64_t size = step.settings.integer("hidden_size", 0);
  check_attribute(shape_of(x)[2].is(kGates * size), "hidden_size", "a quarter of the last axis", x);
  const auto gate = [&](int64_t i) {
    return add(i == 2 ? "Tanh" : "Sigmoid", {add.slice(x, 2, i * size, (i + 1) * size)});
  };
  Variable* last = state_in(step, "Y");
  check_attribute(shape_of(last).back().is(size), "hidden_size", "the last size", last);
  Variable* cell = add("Add", {add("Mul", {gate(1), last}), add("Mul", {gate(0), gate(2)})});
  return {step.variant == "hidden" ? add("Mul", {gate(3), add("Tanh", {cell})}) : cell};
}

}  // namespace ferrule::paddlejs
