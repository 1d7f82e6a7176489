#include "ops/builder.h"

#include "base/convert.h"
#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/operator.h"

namespace ferrule::ops {

Builder::Builder(ir::Graph& graph, ir::Node* origin)
    : graph_(graph), origin_(origin), opset_(kNewestOpset) {}

Builder::Builder(ir::Graph& graph, int opset, Namer namer)
    : graph_(graph), opset_(opset), namer_(std::move(namer)) {}

Variable* Builder::new_variable(std::string_view kind) {
  if (namer_) return graph_.add_variable(namer_(kind));
  const Variable* output = origin_ == nullptr ? nullptr : origin_->output();
  return graph_.add_variable(output == nullptr ? std::string_view("t") : output->name());
}

Variable* Builder::operator()(std::string_view op_type, const std::vector<Variable*>& inputs,
                              ir::Attributes attributes) {
  return multi(op_type, inputs, 1, std::move(attributes))[0];
}

std::vector<Variable*> Builder::multi(std::string_view op_type,
                                      const std::vector<Variable*>& inputs, size_t output_count,
                                      ir::Attributes attributes) {
  ir::NodeInfo info{.op_type = std::string(op_type), .opset = opset_};
  if (const size_t split = op_type.find("::"); split != std::string_view::npos) {
    info = {std::string(op_type.substr(split + 2)), std::string(op_type.substr(0, split)), 1};
  }
  info.attributes = std::move(attributes);
  const Node* node = add(std::move(info), inputs, std::vector<bool>(output_count, true));
  return {node->outputs().begin(), node->outputs().end()};
}

Node* Builder::add(ir::NodeInfo info, const std::vector<Variable*>& inputs,
                   const std::vector<bool>& wanted) {
  if (info.name.empty() && origin_ != nullptr) info.name = origin_->name;
  std::vector<Variable*> outputs;
  outputs.reserve(wanted.size());
  for (const bool made : wanted) outputs.push_back(made ? new_variable(info.op_type) : nullptr);
  Node* node = graph_.add_node(std::move(info), inputs, outputs, origin_);
  added_.push_back(node);
  infer_node(*node);
  return node;
}

Variable* Builder::constant(const Tensor& tensor) {
  Variable* added = new_variable("constant");
  added->initializer = ir::make_constant(tensor);
  added->fact = Fact::of(added->initializer);
  return added;
}

Variable* Builder::integers(const std::vector<int64_t>& elements) {
  return constant(int64_tensor(elements));
}

Variable* Builder::scalar(double value, DataType type) {
  return constant(converted(scalar_tensor(value), type));
}

Variable* Builder::cast(Variable* value, DataType type) {
  if (value->fact.type == type) return value;
  return (*this)("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
}

Variable* Builder::reshape(Variable* value, const std::vector<int64_t>& shape) {
  return (*this)("Reshape", {value, integers(shape)});
}

Variable* Builder::transpose(Variable* value, std::vector<int64_t> permutation) {
  return (*this)("Transpose", {value}, {{"perm", std::move(permutation)}});
}

}  // namespace ferrule::ops
