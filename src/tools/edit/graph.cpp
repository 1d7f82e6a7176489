// ferrule::Graph: opening, queries and whole-model operations.
#include "ferrule/graph.h"

#include "base/notices.h"
#include "engine/signature.h"
#include "formats/onnx/writer.h"
#include "graph/constant.h"
#include "tools/compare/dump.h"
#include "tools/compare/verify.h"
#include "tools/edit/wiring.h"
#include "tools/models.h"
#include "tools/rewrite/declarations.h"
#include "tools/rewrite/extract.h"
#include "tools/rewrite/simplify.h"

namespace ferrule {

Graph::Graph(const std::string& path)
    : document_(
          std::make_shared<tools::Document>(tools::open_model(path), engine::model_file(path))) {}

Graph::Graph(std::span<const std::byte> bytes) {
  const engine::Source source(Bytes{bytes}, {.keep_encoding = true});
  document_ = std::make_shared<tools::Document>(tools::model_in(source), "the model");
}

tools::Item& Graph::own(const Node& node) const {
  require(node.document_ == document_, "node \"{}\" belongs to another graph", node.name());
  require(!node.item_->is_deleted(), "node \"{}\" has been deleted", node.item_->name);
  return *node.item_;
}

std::optional<Node> Graph::find(const std::string& name) const {
  tools::ItemPtr item = document_->find(name);
  return item ? std::optional(handle(std::move(item))) : std::nullopt;
}

std::vector<Node> Graph::get_nodes(const std::string& op_type) const {
  ir::Graph& graph = *document_->model().graph;
  std::vector<Node> nodes;
  if (op_type == "Initializer" || op_type == "Placeholder") {
    for (ir::Variable* variable : op_type == "Initializer" ? graph.variables() : graph.inputs) {
      if ((variable->initializer != nullptr) != (op_type == "Initializer")) continue;
      nodes.push_back(handle(document_->source_of(variable)));
    }
  }
  for (ir::Node& node : graph.nodes()) {
    if (op_type.empty() || node.op_type == op_type)
      nodes.push_back(handle(document_->item_of(&node)));
  }
  return nodes;
}

std::vector<Node> Graph::get_next_nodes(const std::string& name) const {
  std::map<size_t, tools::ItemPtr> readers;
  for (const ir::Variable* tensor : tools::tensors_meant(*document_, name)) {
    if (tensor == nullptr) continue;
    for (const ir::Use& use : tensor->uses()) {
      const tools::ItemPtr reader = document_->item_of(use.node);
      readers[reader->order] = reader;
    }
  }
  std::vector<Node> nodes;
  for (const auto& [order, reader] : readers) nodes.push_back(handle(reader));
  return nodes;
}

std::vector<std::string> Graph::inputs() const {
  std::vector<std::string> names;
  for (const ir::Variable* input : document_->graph().inputs) {
    if (!input->initializer) names.push_back(input->name());
  }
  return names;
}

std::vector<std::string> Graph::outputs() const {
  std::vector<std::string> names;
  for (const ir::Variable* output : document_->graph().outputs()) names.push_back(output->name());
  return names;
}

ValueInfo Graph::describe(const std::string& tensor) const {
  const ir::Variable* variable = tools::find_tensor(document_->graph(), tensor);
  if (variable->initializer)
    return {tensor, engine::value_type_of(ir::Fact::of(variable->initializer))};
  if (variable->producer() == nullptr) {
    return {tensor, engine::value_type_of(variable->declared.value_or(ir::Fact()))};
  }
  const ir::Fact stated = document_->finished().graph->find(tensor)->declared.value_or(ir::Fact());
  return {tensor, engine::value_type_of(tools::reconciled(
                      stated, document_->analysis().type_of(tensor), /*is_trusted=*/true))};
}

Graph Graph::extract(const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs) const {
  return Graph(std::make_shared<tools::Document>(
      tools::extract(document_->finished(), inputs, outputs), "a part of " + document_->name()));
}

Graph Graph::clone() const {
  return Graph(
      std::make_shared<tools::Document>(tools::copy_of(document_->finished()), document_->name()));
}

void Graph::simplify(const Callbacks& callbacks) {
  const ir::Model& model = document_->finished();
  ir::Model simple = tools::simplified(model);
  const tools::Verdict verdict = tools::verify(model, simple, {});
  if (!verdict.obstacle.empty()) {
    notify(callbacks, fmt::format("{} was simplified without a check on sample input: {}",
                                  document_->name(), verdict.obstacle));
  }
  if (!verdict.difference.empty()) {
    fail(ErrorKind::Unsupported,
         "{} is left as it was, because simplified, {}. If that is only rounding, save it and run "
         "`ferrule simplify` with --input or --tolerance",
         document_->name(), verdict.difference);
  }
  document_->adopt(std::move(simple));
}

Values Graph::run(const Values& inputs) const { return document_->engine().run(inputs); }

void Graph::dump(const Values& inputs, const std::string& folder) const {
  tools::dump(tools::ReferenceRun(document_->finished(), document_->name()), inputs, folder);
}

void Graph::save(const std::string& path) const { onnx::save_model(document_->finished(), path); }

std::vector<std::byte> Graph::to_bytes() const {
  const ir::Model& model = document_->finished();
  std::vector<std::byte> bytes;
  bytes.reserve(onnx::serialized_size(model));
  onnx::write_model(model, [&](std::span<const std::byte> piece) {
    bytes.insert(bytes.end(), piece.begin(), piece.end());
  });
  return bytes;
}

}  // namespace ferrule
