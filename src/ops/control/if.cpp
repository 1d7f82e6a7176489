#include "ops/control/bodies.h"

namespace ferrule::ops {
namespace {

class If final : public Operator {
 public:
  explicit If(const Node& node) {
    check_body(node, "then_branch", 0, node.outputs().size());
    check_body(node, "else_branch", 0, node.outputs().size());
  }

  void infer(Inference& rule) const override {
    const Fact& condition = rule.fact(0);
    const bool first = !is_certainly(condition, false);
    std::vector<Fact> facts = rule.infer_body(branch(rule.node(), first), {});
    if (!condition.constant) {
      const std::vector<Fact> others = rule.infer_body(branch(rule.node(), false), {});
      for (size_t i = 0; i < rule.output_count(); ++i) facts[i] = either(facts[i], others[i]);
    }
    for (size_t i = 0; i < rule.output_count(); ++i) rule.set_fact(i, std::move(facts[i]));
  }

  void run(Call& call) const override {
    const std::vector<Value> results =
        call.run_body(branch(call.node(), condition_of(call.value(0))), {});
    for (size_t i = 0; i < call.output_count(); ++i) call.set(i, results[i]);
  }

 private:
  static const ir::Graph& branch(const Node& node, bool condition) {
    return node.attributes.graph(condition ? "then_branch" : "else_branch");
  }
};

const Registration kIfOperators{{"If", make<If>, kDynamic}};

}  // namespace
}  // namespace ferrule::ops
