#include "tools/rewrite/opset.h"

#include <algorithm>
#include <array>

#include "engine/signature.h"
#include "ops/inference.h"
#include "ops/schemas.h"
#include "passes/rewriter.h"
#include "passes/simplify/inline_functions.h"
#include "tools/models.h"

namespace ferrule::tools {
namespace {

constexpr int kTargetOpset = 13;

/// Attributes that became the inputs after the first, in this order.
struct MovedAttributes {
  std::string_view op_type;
  int opset;
  std::array<std::string_view, 3> names;
};

constexpr MovedAttributes kMovedAttributes[] = {
    {"Slice", 10, {"starts", "ends", "axes"}},
    {"TopK", 10, {"k"}},
    {"Clip", 11, {"min", "max"}},
    {"Pad", 11, {"pads", "value"}},
    {"Dropout", 12, {"ratio"}},
    {"ReduceSum", 13, {"axes"}},
    {"Split", 13, {"split"}},
    {"Squeeze", 13, {"axes"}},
    {"Unsqueeze", 13, {"axes"}},
};

void move_attributes(ir::Graph& graph, ir::Node& node, const MovedAttributes& moved) {
  ops::Builder add(graph, &node);
  const DataType type = node.input(0)->fact.type;
  std::vector<ir::Variable*> inputs{node.input(0)};
  for (const std::string_view name : moved.names) {
    const ir::Attribute* attribute = node.attributes.find(name);
    ir::Variable*& input = inputs.emplace_back();
    if (attribute == nullptr) continue;
    if (const auto* real = std::get_if<float>(&attribute->content)) {
      input = add.scalar(*real, type == DataType::Undefined ? DataType::Float32 : type);
    } else if (const auto* integer = std::get_if<int64_t>(&attribute->content)) {
      input = add.integers({*integer});
    } else {
      input = add.integers(node.attributes.integers(name));
    }
    node.attributes.erase(name);
  }
  while (inputs.back() == nullptr) inputs.pop_back();
  graph.set_operands(&node, inputs);
}

/// Before opset 13, Softmax flattened its axis and all later axes into one.
void flatten_for_softmax(ir::Graph& graph, ir::Node& node) {
  const int64_t axis = node.attributes.integer("axis", 1);
  ir::Variable* x = node.input(0);
  node.attributes.set("axis", -1);
  if (axis == -1 || (passes::rank_of(x) > 0 && axis == passes::rank_of(x) - 1)) return;
  ops::Builder add(graph, &node);
  ir::Variable* rows = add(node.op_type, {add("Flatten", {x}, {{"axis", axis}})});
  ir::Variable* shape = add("Shape", {x});
  node.op_type = "Reshape";
  node.attributes = {};
  graph.set_operands(&node, {rows, shape});
}

void upgrade(ir::Graph& graph, ir::Node& node, int opset) {
  const bool is_beyond_us =
      node.is("Upsample") || node.is("Scatter") || (opset < 9 && node.is("Scan")) ||
      (node.is("Resize") && (opset < 11 || node.attributes.text("coordinate_transformation_mode",
                                                                "") == "tf_half_pixel_for_nn"));
  if (is_beyond_us)
    fail(ErrorKind::Unsupported, "{} is defined differently there", node.describe());
  for (const MovedAttributes& moved : kMovedAttributes) {
    if (node.op_type == moved.op_type && opset < moved.opset) move_attributes(graph, node, moved);
  }
  if (node.is("Softmax") || node.is("LogSoftmax") || node.is("Hardmax")) {
    flatten_for_softmax(graph, node);
  }
  if (node.is("BatchNormalization") && node.attributes.integer("spatial", 1) == 1) {
    node.attributes.erase("spatial");
  }
}

}  // namespace

ir::Model with_opset_13(const ir::Model& model) try {
  constexpr int kOldest = 7;
  constexpr int64_t kIrVersion = 7;
  const int opset = opset_of(model);
  if (opset >= kTargetOpset) return model;
  if (opset < kOldest) fail(ErrorKind::Unsupported, "that is too far");
  ir::Model result = copy_of(model);
  ir::Graph& graph = *result.graph;
  unlist_initializers(result);
  passes::inline_functions(model, graph);
  result.functions.clear();
  graph.sort();
  ops::check_schemas(graph);
  engine::set_input_facts(graph, engine::declared_signature(graph));
  ops::infer_graph(graph, /*lenient=*/true);
  passes::for_each_graph(graph, [&](ir::Graph& each) {
    for (ir::Node* node : each.snapshot()) {
      if (node->domain.empty()) upgrade(each, *node, opset);
    }
    for (ir::Node& node : each.nodes()) {
      if (node.domain.empty()) node.opset = kTargetOpset;
    }
  });
  ops::check_schemas(graph);
  for (auto& [domain, version] : result.opsets) version = domain.empty() ? kTargetOpset : version;
  result.written_opsets.clear();
  result.ir_version = std::max(result.ir_version, kIrVersion);
  return result;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::Unsupported) throw;
  fail(ErrorKind::Unsupported,
       "it has opset {}, and cannot be brought to opset 13 ({}). Export it for that, or use "
       "onnx.version_converter",
       opset_of(model), error.what());
}

}  // namespace ferrule::tools
