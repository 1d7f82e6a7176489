#include "formats/onnx/writer.h"
#include "base/read_only_file.h"

#include "base/tensors.h"
#include "encode.h"
#include "ops/interpreter.h"
#include "support/scratch_folder.h"

namespace ferrule::testing::proto {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// Adds `output = op_type(inputs...)`.
void add_named(ir::Graph& graph, const char* op_type, const std::vector<const char*>& inputs,
               const char* output, ir::Attributes attributes = {}) {
  std::vector<Variable*> variables;
  for (const char* input : inputs) variables.push_back(graph.variable(input));
  graph.add_node({.op_type = op_type, .opset = 17, .attributes = std::move(attributes)}, variables,
                 {graph.variable(output)});
  graph.set_outputs({graph.variable(output)});
}

/// Adds `output = If(c)` with `branch` on both sides.
void add_if(ir::Graph& graph, const ir::GraphPtr& branch, const char* output) {
  add_named(graph, "If", {"c"}, output,
            {{"then_branch", branch}, {"else_branch", branch->clone()}});
}

/// y = t * a - b, two levels down, where t = -a is made one level down.
ir::Model nested_model() {
  const auto inner = std::make_shared<ir::Graph>();
  add_named(*inner, "Mul", {"t", "a"}, "u");
  add_named(*inner, "Sub", {"u", "b"}, "v");
  const auto middle = std::make_shared<ir::Graph>();
  add_named(*middle, "Neg", {"a"}, "t");
  add_if(*middle, inner, "y");
  const auto outer = std::make_shared<ir::Graph>();
  outer->inputs = {outer->variable("c"), outer->variable("a"), outer->variable("b")};
  add_if(*outer, middle, "y");
  outer->bind_captures();
  return {.graph = outer};
}

float result_after_writing(const ir::Model& original) {
  const ir::Model parsed = parse(onnx::serialize_model(original));
  parsed.graph->sort();
  const std::vector<Value> inputs = {scalar_tensor(true), scalar_tensor(3.F), scalar_tensor(5.F)};
  return *ops::interpret(*parsed.graph, inputs)[0].tensor().data<float>();
}

TEST(WriteModel, CapturesFollowRenamingEvenIntoAClash) {
  const ir::Model original = nested_model();
  EXPECT_EQ(result_after_writing(original), -14);
  for (const char* name : {"b", "t", "u", "v", "t_1"}) {
    for (const char* other : {"a", "t", "u_1", "t_1"}) {
      if (std::string_view(name) == other) continue;
      ir::Graph& graph = *original.graph;
      graph.rename(graph.inputs[2], "out of the way");
      graph.rename(graph.inputs[1], name);
      graph.rename(graph.inputs[2], other);
      EXPECT_EQ(result_after_writing(original), -14) << name << " " << other;
    }
  }
  const ir::Graph& branch = original.graph->nodes().front().attributes.graph("then_branch");
  EXPECT_EQ(branch.nodes().front().output()->name(), "t");
}

TEST(WriteModel, TwoCapturesMayBeOneVariable) {
  const ir::Model original = nested_model();
  original.graph->replace(original.graph->find("b"), original.graph->find("a"));
  EXPECT_EQ(result_after_writing(original), -12);
}

TEST(WriteModel, KeepsEachNodesOpsetOnRequestAndElseAddsImports) {
  const ir::Model original = nested_model();
  ir::Node& first = original.graph->nodes().front();
  first.subgraphs()[0]->nodes().front().opset = 6;
  first.domain = "mine";
  first.opset = 3;
  const ir::Model parsed = onnx::read_model(
      Bytes::from(onnx::serialize_model(original, {.node_opsets = true})), {.node_opsets = true});
  EXPECT_TRUE(parsed.opsets.empty());
  EXPECT_EQ(parsed.graph->nodes().front().opset, 3);
  EXPECT_EQ(parsed.graph->nodes().front().subgraphs()[0]->nodes().front().opset, 6);
  EXPECT_THAT(parse(onnx::serialize_model(original)).opsets,
              ::testing::Contains(std::pair<std::string, int>("mine", 3)));
}

/// One large constant in three places, and a small one.
ir::Model model_with_weights(const ir::ConstantPtr& large) {
  ir::Model original = nested_model();
  original.graph->add_constant("large", large);
  original.graph->add_constant("small", ir::make_constant(scalar_tensor(1.F)));
  ir::Node& first = original.graph->nodes().front();
  first.attributes.set("large", large);
  first.subgraphs()[1]->add_constant("inner", large);
  return original;
}

TEST(WriteModel, HooksSeeEachLargeConstantOnce) {
  const ir::ConstantPtr large = ir::make_constant(random_tensor({40, 40}, 1));
  std::vector<Bytes> stored;
  const std::string bytes = onnx::serialize_model(
      model_with_weights(large), {.store = [&](const ir::ConstantPtr& constant) {
        stored.push_back(onnx::raw_data(constant));
        return onnx::Location{"section", 64, stored.back().span.size()};
      }});
  ASSERT_EQ(stored.size(), 1);
  EXPECT_LT(bytes.size(), stored[0].span.size());

  int verified = 0;
  const ir::Model parsed = onnx::read_model(
      Bytes::from(bytes), {.resolve = [&](const onnx::Location& location) {
        EXPECT_EQ(location.offset, 64);
        return ir::Constant::Stored{stored[0].span, stored[0].owner, [&] { ++verified; }};
      }});
  const ir::ConstantPtr& found = parsed.graph->find("large")->initializer;
  const ir::Node& first = parsed.graph->nodes().front();
  EXPECT_EQ(first.attributes.tensor("large"), found);
  EXPECT_EQ(first.subgraphs()[1]->find("inner")->initializer, found);
  EXPECT_EQ(verified, 0);
  EXPECT_TRUE(identical(found->tensor(), large->tensor()));
  EXPECT_EQ(verified, 1);
}

TEST(WriteModel, StreamsWeightsFromWhereTheyAre) {
  const ir::ConstantPtr large = ir::make_constant(random_tensor({40, 40}, 1));
  int in_place = 0;
  onnx::write_model(model_with_weights(large), [&](std::span<const std::byte> piece) {
    in_place += piece.data() == large->bytes().data() ? 1 : 0;
  });
  EXPECT_EQ(in_place, 3);
}

TEST(SaveModel, CanReplaceTheFilesThatItWasReadFrom) {
  const ScratchFolder folder;
  const std::string path = folder.path("m.onnx");
  const ir::ConstantPtr large = ir::make_constant(random_tensor({40, 40}, 1));
  onnx::save_model(model_with_weights(large), path, true);
  onnx::save_model(onnx::load_model(path), path, true);
  EXPECT_THAT(folder.names(), ElementsAre("m.onnx", "m.onnx.data"));
  EXPECT_THAT(parse_error(std::string(as_text(read_file(path).span))), HasSubstr("m.onnx.data"));
  onnx::save_model(onnx::load_model(path), path);
  EXPECT_TRUE(
      identical(onnx::read_model(read_file(path)).graph->find("large")->initializer->tensor(),
                large->tensor()));
}

}  // namespace
}  // namespace ferrule::testing::proto
