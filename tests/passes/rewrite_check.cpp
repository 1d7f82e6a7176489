#include "rewrite_check.h"

#include "base/convert.h"
#include "ops/interpreter.h"
#include "passes/simplify/simplify.h"

namespace ferrule::testing {

ir::GraphPtr Subject::rewrite(Formula formula) const {
  TestGraph g;
  Variable* result = formula({g, g.input(shape, type)});
  std::vector<Variable*> outputs = g.graph().outputs();
  outputs.push_back(result);
  g.outputs(outputs);

  ir::GraphPtr graph = g.graph().clone();
  passes::simplify(*graph);
  if (pass != nullptr) pass(*graph);
  EXPECT_EQ(names_of(graph->inputs), names_of(g.graph().inputs));
  EXPECT_EQ(names_of(graph->outputs()), names_of(outputs));
  for (const int64_t symbol_size : {3, 6}) {
    std::vector<Value> inputs = g.random_inputs(symbol_size);
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = converted(inputs[i].tensor(), graph->inputs[i]->fact.type);
    }
    const std::vector<Value> expected = ops::interpret(g.graph(), inputs);
    const std::vector<Value> actual = ops::interpret(*graph, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(close(actual[i].tensor(), expected[i].tensor(), tolerance))
          << "output " << i << " of " << ::testing::PrintToString(op_types(g.graph())) << " as "
          << ::testing::PrintToString(op_types(*graph));
    }
  }
  return graph;
}

std::string Subject::operator()(Formula formula) const {
  std::string text;
  for (const std::string& op_type : op_types(*rewrite(formula))) {
    text += text.empty() ? op_type : " " + op_type;
  }
  return text;
}

void Subject::expect_sealed(Formula formula, const std::string& swallowed) const {
  size_t intermediates = 0;
  const ir::GraphPtr whole = rewrite([&](const Term& x) {
    Variable* result = formula(x);
    intermediates = x.g.graph().nodes().size() - 1;
    return result;
  });
  EXPECT_THAT(op_types(*whole), Not(::testing::Contains(swallowed)));
  for (size_t i = 0; i < 3 * intermediates; ++i) {
    const ir::GraphPtr exposed = rewrite([&](const Term& x) {
      Variable* result = formula(x);
      Variable* inner = x.g.graph().snapshot()[i / 3]->output();
      if (i % 3 == 1) inner = x.g("Concat", {inner, inner}, {{"axis", 0}});
      if (i % 3 == 2) inner = branch_on(x.g, x.g.input({}, DataType::Bool), inner);
      x.g.outputs({inner});
      return result;
    });
    EXPECT_THAT(op_types(*exposed), ::testing::Contains(swallowed))
        << "intermediate " << i / 3 << ", way " << i % 3;
  }
}

Variable* branch_on(TestGraph& g, Variable* condition, Variable* x) {
  const auto branch = [&](const char* op_type) {
    return named_graph({}, {"chosen"}, {{op_type, {x->name()}, {"chosen"}}});
  };
  Variable* result = g.graph().add_variable("branch");
  ir::Node* node =
      g.graph().add_node({"If",
                          "",
                          ops::kNewestOpset,
                          "",
                          {{"then_branch", branch("Identity")}, {"else_branch", branch("Neg")}}},
                         {condition}, {result});
  g.graph().bind_captures();
  ops::infer_node(*node);
  return result;
}

}  // namespace ferrule::testing
