#include "ops/control/bodies.h"
#include "ops/sequence/parts.h"

namespace ferrule::ops {
namespace {

class SequenceMap final : public Operator {
 public:
  explicit SequenceMap(const Node& node) {
    check_body(node, "body", node.inputs().size(), node.outputs().size());
  }

  std::vector<Fact> body_inputs(Inference& rule, const ir::Graph& /*body*/) const override {
    std::vector<Fact> inputs;
    for (size_t i = 0; i < rule.input_count(); ++i) {
      const Fact& given = rule.fact(i);
      const bool is_mapped = i == 0 || given.kind == Fact::Kind::Sequence;
      inputs.push_back(is_mapped ? item_fact(rule, i) : given.without_content());
    }
    return inputs;
  }

  void infer(Inference& rule) const override {
    const ir::Graph& body = rule.node().attributes.graph("body");
    const IterationFacts facts = infer_iterations(rule, body, body_inputs(rule, body));
    for (size_t i = 0; i < rule.output_count(); ++i) {
      rule.set_fact(i, Fact::sequence(facts.outputs[i].without_content()));
    }
  }

  void run(Call& call) const override {
    const size_t length = call.value(0).items().size();
    std::vector<size_t> mapped;
    std::vector<Value> inputs;
    for (size_t i = 0; i < call.input_count(); ++i) {
      if (inputs.emplace_back(call.value(i)).kind() != Value::Kind::Sequence) continue;
      require(inputs[i].items().size() == length,
              "its sequences must be equally long, but input 0 has {} items and input {} has {}",
              length, i, inputs[i].items().size());
      mapped.push_back(i);
    }
    const ir::Graph& body = call.node().attributes.graph("body");
    std::vector<std::vector<Value>> outputs(call.output_count());
    for (size_t item = 0; item < length; ++item) {
      for (const size_t i : mapped) inputs[i] = call.value(i).items()[item];
      std::vector<Value> results = call.run_body(body, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(std::move(results[i]));
    }
    for (size_t i = 0; i < outputs.size(); ++i) call.set(i, Value::sequence(std::move(outputs[i])));
  }
};

const Registration kSequenceMapOperators{{"SequenceMap", make<SequenceMap>, kDynamic}};

}  // namespace
}  // namespace ferrule::ops
