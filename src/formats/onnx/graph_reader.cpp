#include "formats/onnx/graph_reader.h"

#include <algorithm>
#include <climits>
#include <unordered_set>

#include "base/limits.h"
#include "formats/onnx/schema.h"
#include "formats/onnx/types.h"

namespace ferrule::onnx {
namespace {

using Messages = std::vector<std::string_view>;

std::string read_domain(std::string_view name) {
  return std::string(name == "ai.onnx" ? "" : name);
}

int read_version(int64_t version) {
  if (version < 0 || version > INT_MAX) {
    fail(ErrorKind::InvalidModel, "{} is not a possible opset version", version);
  }
  return static_cast<int>(version);
}

/// A ValueInfoProto.
struct Declaration {
  explicit Declaration(std::string_view message) {
    for (Fields fields(message); fields.next();) {
      bool keep = false;
      if (fields.number() == value_info_field::kName) {
        name = fields.text();
      } else if (fields.number() == value_info_field::kType) {
        type = read_type(fields.text(), &keep);
      } else {
        keep = true;
      }
      if (keep) extra += fields.whole();
    }
  }

  /// The first declaration that has a type wins, so value_info never overrides an input's type.
  ir::Variable* apply(ir::Variable* variable) {
    if (!variable->declared) {
      variable->declared = std::move(type);
      variable->extra = std::move(extra);
    }
    return variable;
  }

  std::string_view name;
  std::optional<ir::Fact> type;
  std::string extra;
};

ir::Variable* named_variable(ir::Graph& graph, std::string_view name, const char* role) {
  if (name.empty()) fail(ErrorKind::InvalidModel, "{} has no name", role);
  return graph.variable(name);
}

void check_distinct(const std::vector<ir::Variable*>& inputs) {
  std::unordered_set<const ir::Variable*> seen;
  for (const ir::Variable* input : inputs) {
    if (!seen.insert(input).second) {
      fail(ErrorKind::InvalidModel, "two inputs are named \"{}\"", input->name());
    }
  }
}

void declare_values(ir::Graph& graph, const Messages& value_infos, bool keep_encoding) {
  for (const std::string_view encoded : value_infos) {
    Declaration declaration(encoded);
    ir::Variable* variable = graph.find(declaration.name);
    if (variable != nullptr) declaration.apply(variable);
    if (keep_encoding || variable == nullptr) {
      graph.written_declarations.push_back({std::string(encoded), meaning_of(variable)});
    }
  }
}

}  // namespace

std::pair<std::string, int> read_opset(std::string_view message) {
  std::pair<std::string, int> opset;
  for (Fields fields(message); fields.next();) {
    if (fields.number() == opset_field::kDomain) opset.first = read_domain(fields.text());
    if (fields.number() == opset_field::kVersion) opset.second = read_version(fields.integer());
  }
  return opset;
}

int GraphReader::opset_of(const std::string& domain) const {
  for (const ir::Opsets* opsets : {&function_opsets_, &model_.opsets}) {
    const auto found = std::find_if(opsets->rbegin(), opsets->rend(),
                                    [&](const auto& opset) { return opset.first == domain; });
    if (found != opsets->rend() && found->second > 0) return found->second;
  }
  // Opset imports came with IR version 3, and model editors often forget to import other domains.
  if (!domain.empty() || model_.ir_version == 1 || model_.ir_version == 2) return 1;
  fail(ErrorKind::InvalidModel,
       "it does not say which version of ONNX's operators it uses (opset_import), so it may be "
       "cut off: download or export it again");
}

void GraphReader::add_node(ir::Graph& graph, std::string_view message, int depth) {
  if (++node_count_ > limits::kNodes) {
    fail(ErrorKind::Limit, "it has more than {} nodes, which is the limit", limits::kNodes);
  }
  ir::NodeInfo info;
  std::vector<ir::Variable*> inputs;
  std::vector<ir::Variable*> outputs;
  Messages attributes;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case node_field::kInput:
      case node_field::kOutput:
        (fields.number() == node_field::kInput ? inputs : outputs)
            .push_back(fields.text().empty() ? nullptr : graph.variable(fields.text()));
        break;
      case node_field::kName:
        info.name = text_or_keep(fields, info.extra);
        break;
      case node_field::kOpType:
        info.op_type = fields.text();
        break;
      case node_field::kDomain:
        info.domain = read_domain(fields.text());
        if (info.domain.empty()) info.extra += fields.whole();
        break;
      case node_field::kOverload:
        info.overload = text_or_keep(fields, info.extra);
        break;
      case node_field::kAttribute:
        attributes.push_back(fields.text());
        break;
      case node_field::kOpset:
        if (options_.node_opsets) info.opset = read_version(fields.integer());
        break;
      default:
        info.extra += fields.whole();
    }
  }
  if (!options_.node_opsets) info.opset = opset_of(info.domain);
  ir::Node* node = graph.add_node(std::move(info), inputs, outputs);
  try {
    node->attributes.all().reserve(attributes.size());
    for (const std::string_view encoded : attributes) {
      ir::Attribute& added = node->attributes.all().emplace_back(attribute(encoded, depth));
      // The tensor has been made dense, so it must be written back under the dense attribute's
      // name.
      if (node->is("Constant") && added.name == "sparse_value" && added.reference.empty()) {
        added.name = "value";
      }
    }
  } catch (const Error& error) {
    // Naming the node at every nesting level would bury the cause.
    if (depth > 2) throw;
    rethrow_with_context(error, node->describe());
  }
}

ir::GraphPtr GraphReader::graph(std::string_view message, int depth) {
  limits::check_nesting(depth, "subgraphs");
  auto graph = std::make_shared<ir::Graph>();
  Messages nodes;
  Messages inputs;
  Messages outputs;
  Messages value_infos;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case graph_field::kNode:
        nodes.push_back(fields.text());
        break;
      case graph_field::kName:
        graph->name = fields.text();
        break;
      case graph_field::kInitializer:
      case graph_field::kSparseInitializer: {
        NamedConstant tensor = fields.number() == graph_field::kInitializer
                                   ? tensors_.dense(fields.text())
                                   : tensors_.sparse(fields.text());
        ir::Variable* variable = named_variable(*graph, tensor.name, "an initializer");
        variable->initializer = std::move(tensor.constant);
        variable->initializer_extra = std::move(tensor.extra);
        break;
      }
      case graph_field::kInput:
        inputs.push_back(fields.text());
        break;
      case graph_field::kOutput:
        outputs.push_back(fields.text());
        break;
      case graph_field::kValueInfo:
        value_infos.push_back(fields.text());
        break;
      default:
        graph->extra += fields.whole();
    }
  }
  const auto declare = [&](const Messages& declarations, const char* role) {
    std::vector<ir::Variable*> variables;
    for (const std::string_view encoded : declarations) {
      Declaration declaration(encoded);
      variables.push_back(declaration.apply(named_variable(*graph, declaration.name, role)));
    }
    return variables;
  };
  graph->inputs = declare(inputs, "an input");
  check_distinct(graph->inputs);
  for (const std::string_view node : nodes) add_node(*graph, node, depth);
  graph->set_outputs(declare(outputs, "an output"));
  declare_values(*graph, value_infos, options_.keep_encoding);
  for (size_t i = 0; options_.keep_encoding && i < outputs.size(); ++i) {
    graph->written_outputs.push_back({std::string(outputs[i]), meaning_of(graph->outputs()[i])});
  }
  return graph;
}

ir::Function GraphReader::function(std::string_view message) {
  ir::Function function{.body = std::make_shared<ir::Graph>()};
  ir::Graph& body = *function.body;
  std::vector<ir::Variable*> outputs;
  Messages nodes;
  Messages defaults;
  Messages value_infos;
  try {
    for (Fields fields(message); fields.next();) {
      switch (fields.number()) {
        case function_field::kName:
          function.name = fields.text();
          break;
        case function_field::kDomain:
          function.domain = read_domain(fields.text());
          break;
        case function_field::kOverload:
          function.overload = text_or_keep(fields, function.extra);
          break;
        case function_field::kInput:
          body.inputs.push_back(named_variable(body, fields.text(), "an input"));
          break;
        case function_field::kOutput:
          outputs.push_back(named_variable(body, fields.text(), "an output"));
          break;
        case function_field::kNode:
          nodes.push_back(fields.text());
          break;
        case function_field::kDefault:
          defaults.push_back(fields.text());
          break;
        case function_field::kOpset:
          function.opsets.push_back(read_opset(fields.text()));
          break;
        case function_field::kValueInfo:
          value_infos.push_back(fields.text());
          break;
        default:
          function.extra += fields.whole();
      }
    }
    check_distinct(body.inputs);
    function_opsets_ = function.opsets;
    for (const std::string_view node : nodes) add_node(body, node, 0);
    for (const std::string_view encoded : defaults) {
      function.defaults.all().push_back(attribute(encoded, 0));
    }
    function_opsets_.clear();
    body.set_outputs(std::move(outputs));
    declare_values(body, value_infos, options_.keep_encoding);
  } catch (const Error& error) {
    rethrow_with_context(error, fmt::format("function \"{}\"", function.name));
  }
  return function;
}

}  // namespace ferrule::onnx
