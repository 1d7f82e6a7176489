// Opening, copying and finishing models that are to be written again.
#pragma once

#include <string>
#include <unordered_set>

#include "engine/file/source.h"
#include "graph/model.h"

namespace ferrule::tools {

/// Opens an ONNX file (keeping its original encoding), a Paddle.js model, or the model inside an
/// engine file.
ir::Model open_model(const std::string& path);
ir::Model model_in(const engine::Source& source);

/// A copy with a graph of its own. Constants and functions are shared.
ir::Model copy_of(const ir::Model& model);

/// The version at which a model imports a domain; 0 if it does not.
int opset_of(const ir::Model& model, const std::string& domain = "");

bool is_input(const ir::Graph& graph, const ir::Variable* variable);
/// The inputs as a set, for fast lookups: a file may list all its weights as inputs.
std::unordered_set<const ir::Variable*> input_set(const ir::Graph& graph);
/// Whether a variable of a top-level graph is an input, an initializer or a node's output.
bool is_defined(const ir::Graph& graph, const ir::Variable* variable);

/// The variable of a defined tensor. Throws for any other name, suggesting what was probably meant.
ir::Variable* find_tensor(const ir::Graph& graph, const std::string& name);

/// Redirects the readers of `from` to `to`. Unlike Graph::replace(), it keeps names and outputs.
void move_all_readers(ir::Graph& graph, const ir::Variable* from, ir::Variable* to);

/// The value of an initializer or of a Constant node's output; null for any other tensor.
ir::ConstantPtr constant_of(const ir::Variable* variable);

/// Before IR version 4 every initializer is listed as an input, although none can be fed. These two
/// functions remove them from the inputs and put them back. They leave a later model unchanged.
void unlist_initializers(ir::Model& model);
void list_initializers(ir::Model& model);

/// Gives distinct names to nodes that rewrites have copied, and removes the "~" from generated
/// tensor names.
void tidy_names(ir::Graph& graph);

}  // namespace ferrule::tools
