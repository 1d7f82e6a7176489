#include <algorithm>

#include "base/convert.h"
#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/control/bodies.h"
#include "ops/sequence/parts.h"

namespace ferrule::ops {
namespace {

// The body maps (iteration, condition, state...) to (condition, state..., scan outputs...).
//
// A false condition from the body ends the loop even if the node has no condition input. The
// specification says to ignore the condition then, but exporters write `break` this way, and
// without a trip count the loop could never end.
class Loop final : public Operator {
 public:
  explicit Loop(const Node& node) : state_count_(std::max<size_t>(node.inputs().size(), 2) - 2) {
    check_body(node, "body", 2 + state_count_, 1 + std::max(state_count_, node.outputs().size()));
  }

  std::vector<Fact> body_inputs(Inference& rule, const ir::Graph& body) const override {
    std::vector<Fact> inputs = iterations(rule, body).inputs;
    inputs[1] = inputs[1].without_content();
    return inputs;
  }

  void infer(Inference& rule) const override {
    const IterationFacts facts = iterations(rule, rule.node().attributes.graph("body"));
    Dim count;
    if (rule.has(0) && (!rule.has(1) || is_certainly(rule.fact(1), true)) &&
        is_certainly(facts.outputs[0], true)) {
      const std::optional<Dims> trips = rule.elements(0);
      if (trips && trips->size() == 1) count = max(trips->front(), Dim(0));
    }
    for (size_t i = 0; i < rule.output_count(); ++i) {
      rule.set_fact(
          i, i < state_count_ ? facts.inputs[2 + i] : stacked_fact(facts.outputs[1 + i], 0, count));
    }
  }

  void run(Call& call) const override {
    const ir::Graph& body = call.node().attributes.graph("body");
    const int64_t trips = call.has(0) ? trip_count(call.input(0)) : INT64_MAX;
    bool proceeds = !call.has(1) || condition_of(call.value(1));
    std::vector<Value> inputs{counter(body, 0), always(body)};
    for (size_t i = 0; i < state_count_; ++i) inputs.push_back(call.value(2 + i));
    std::vector<std::vector<Value>> layers(body.outputs().size() - 1 - state_count_);

    int64_t done = 0;
    for (; proceeds && done < trips; inputs[0] = counter(body, ++done)) {
      std::vector<Value> results = call.run_body(body, inputs);
      proceeds = condition_of(results[0]);
      for (size_t i = 0; i < state_count_; ++i) inputs[2 + i] = std::move(results[1 + i]);
      for (size_t i = 0; i < layers.size(); ++i) {
        const size_t output = state_count_ + i;
        if (call.wants(output)) layers[i].push_back(std::move(results[1 + output]));
      }
    }

    for (size_t i = 0; i < state_count_; ++i) call.set(i, inputs[2 + i]);
    if (done == 0) return set_empty_layers(call, body, inputs);
    for (size_t i = 0; i < layers.size(); ++i) {
      if (call.wants(state_count_ + i)) call.set(state_count_ + i, stack_layers(layers[i], 0));
    }
  }

 private:
  static int64_t trip_count(const Tensor& given) {
    require(given.size() == 1 && is_integer(given.type()),
            "the trip count must be one integer, but is {} {}", given.type(), given.shape());
    return element_as<int64_t>(given);
  }

  /// Some exporters declare the iteration and the condition as of shape [1].
  static Shape scalar_shape(const ir::Variable* input) {
    const std::optional<Fact>& declared = input->declared;
    return declared && declared->shape && declared->shape->size() == 1 ? Shape{1} : Shape{};
  }
  static Tensor counter(const ir::Graph& body, int64_t iteration) {
    return Tensor::from<int64_t>(scalar_shape(body.inputs[0]), {iteration});
  }
  /// The condition that the body receives is always true, since otherwise it would not run.
  static Tensor always(const ir::Graph& body) {
    return Tensor::from<bool>(scalar_shape(body.inputs[1]), {true});
  }

  IterationFacts iterations(const Inference& rule, const ir::Graph& body) const {
    std::vector<Fact> inputs{Fact::of(counter(body, 0)), Fact::of(ir::make_constant(always(body)))};
    for (size_t i = 0; i < state_count_; ++i) inputs.push_back(rule.fact(2 + i));
    return infer_iterations(rule, body, std::move(inputs), {2, 1, state_count_});
  }

  void set_empty_layers(Call& call, const ir::Graph& body, const std::vector<Value>& inputs) const {
    std::vector<Fact> facts;
    facts.reserve(inputs.size());
    for (const Value& input : inputs) facts.push_back(Fact::of(input));
    size_t output = state_count_;
    for (const OutputSpec& spec : unrun_outputs(call, body, facts, 1 + state_count_)) {
      call.set(output++, Tensor(spec.type, with_axis(spec.shape, 0, 0)));
    }
  }

  size_t state_count_;
};

const Registration kLoopOperators{{"Loop", make<Loop>, kDynamic}};

}  // namespace
}  // namespace ferrule::ops
