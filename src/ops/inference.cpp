#include "ops/inference.h"

#include <algorithm>
#include <atomic>
#include <unordered_set>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/limits.h"
#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

/// Ends a rule that asks for a shape of unknown rank.
struct UnknownRank : std::exception {};

bool is_trackable(DataType type) {
  return type == DataType::Int64 || type == DataType::Int32 || type == DataType::Bool;
}

std::vector<int64_t> to_integers(const Tensor& tensor) {
  std::vector<int64_t> integers(tensor.size());
  convert(tensor.raw_data(), tensor.type(), integers.data(), DataType::Int64, tensor.size());
  return integers;
}

/// The number of elements, if it is a constant and small.
std::optional<int64_t> small_count(const Fact& fact) {
  if (!fact.shape) return std::nullopt;
  const Dim count = ir::product(*fact.shape);
  if (!count.is_constant() || count.value() > Fact::kMostElements) return std::nullopt;
  return count.value();
}

}  // namespace

Inference::Inference(const ir::Node& node, std::vector<const Fact*> operands,
                     std::span<const Value* const> values)
    : node_(node),
      operands_(std::move(operands)),
      values_(values),
      read_(operands_.size()),
      outputs_(node.outputs().size()) {}

void Inference::apply(const Operator& op) {
  try {
    op.infer(*this);
  } catch (const UnknownRank&) {
    return;
  }
}

const Fact& Inference::fact(size_t input) const {
  if (!has(input)) fail(ErrorKind::InvalidModel, "input {} is missing", input);
  return *operands_[input];
}

DataType Inference::type(size_t input) const {
  const Fact& known = fact(input);
  require(known.kind == Fact::Kind::Tensor || known.kind == Fact::Kind::Unknown,
          "input {} is a {}, but must be a tensor", input, known);
  return known.type;
}

const Dims& Inference::shape(size_t input) const {
  const std::optional<Dims>& shape = fact(input).shape;
  if (shape) return *shape;
  require(values_.empty(), "input {} must be a tensor", input);
  throw UnknownRank();
}

const Dims& Inference::shape(size_t input, size_t rank) const {
  const Dims& dims = shape(input);
  require(dims.size() == rank, "input {} must have rank {}, but its shape is {}", input, rank,
          dims);
  return dims;
}

DataType Inference::common_type(size_t first, size_t last) const {
  DataType common = DataType::Undefined;
  for (size_t input = first; input < std::min(last, input_count()); ++input) {
    if (!has(input) || type(input) == DataType::Undefined) continue;
    require(common == DataType::Undefined || common == type(input),
            "its inputs must be of one type, but are {} and {}", common, type(input));
    common = type(input);
  }
  return common;
}

const Tensor* Inference::constant(size_t input) {
  const Fact& known = fact(input);
  if (known.constant) return &known.constant->tensor();
  read_[input] = true;
  return values_.empty() ? nullptr : &values_[input]->tensor();
}

std::optional<std::vector<int64_t>> Inference::integers(size_t input) {
  const Tensor* tensor = constant(input);
  if (tensor == nullptr) return std::nullopt;
  return to_integers(*tensor);
}

std::optional<Dims> Inference::elements(size_t input) {
  if (const auto known = integers(input)) return ir::to_dims(*known);
  if (fact(input).elements) return fact(input).elements;
  if (const auto count = small_count(fact(input))) return Dims(*count);
  return std::nullopt;
}

std::optional<Dims> Inference::tracked_elements(size_t input) const {
  const Fact& known = fact(input);
  if (known.constant && is_trackable(known.type) && known.constant->size() <= Fact::kMostElements) {
    return ir::to_dims(to_integers(known.constant->tensor()));
  }
  return known.elements;
}

void Inference::set_type(size_t output, DataType type) {
  if (output >= outputs_.size()) return;
  outputs_[output].kind = Fact::Kind::Tensor;
  outputs_[output].type = type;
}

void Inference::set_shape(size_t output, Dims shape) {
  if (output >= outputs_.size()) return;
  limits::check_rank(shape.size());
  for (const Dim& size : shape) {
    require(!size.is_constant() || size.value() >= 0, "output {} would have the shape {}", output,
            shape);
  }
  outputs_[output].kind = Fact::Kind::Tensor;
  outputs_[output].shape = std::move(shape);
}

void Inference::set_elements(size_t output, Dims elements) {
  if (output >= outputs_.size()) return;
  Fact& fact = outputs_[output];
  if (!is_trackable(fact.type) || small_count(fact) != std::ssize(elements)) return;
  if (const std::optional<Ints> known = ir::to_shape(elements); known && fact.is_concrete()) {
    const Tensor tensor = int64_tensor(*known).reshaped(fact.sizes());
    fact.constant = ir::make_constant(converted(tensor, fact.type));
  } else {
    fact.elements = std::move(elements);
  }
}

void Inference::set_like(size_t output, size_t input) {
  set_type(output, type(input));
  if (is_ranked(input) || !values_.empty()) set_shape(output, shape(input));
}

void Inference::set_fact(size_t output, Fact fact) {
  if (output < outputs_.size()) outputs_[output] = std::move(fact);
}

std::vector<Fact> Inference::infer_body(const ir::Graph& body, std::span<const Fact> inputs) const {
  if (inputs.size() != body.inputs.size()) {
    fail(ErrorKind::InvalidModel, "its subgraph takes {} inputs, but is given {}",
         body.inputs.size(), inputs.size());
  }
  const ir::GraphPtr copy = body.clone();
  for (size_t i = 0; i < inputs.size(); ++i) copy->inputs[i]->fact = inputs[i];
  for (size_t i = 0; i < copy->captures.size(); ++i) copy->captures[i]->fact = *captures()[i];
  infer_graph(*copy, /*lenient=*/true);
  std::vector<Fact> facts;
  for (const ir::Variable* output : copy->outputs()) facts.push_back(output->fact);
  return facts;
}

std::vector<const Fact*> operand_facts(const ir::Node& node) {
  std::vector<const Fact*> facts;
  facts.reserve(node.operands().size());
  for (const ir::Variable* operand : node.operands()) {
    facts.push_back(operand == nullptr ? nullptr : &operand->fact);
  }
  return facts;
}

void infer_node(ir::Node& node) {
  const std::unique_ptr<Operator> op = make_operator(node);
  Inference rule(node, operand_facts(node));
  try {
    rule.apply(*op);
  } catch (const std::exception&) {
    rethrow_with_context(node.describe());
  }
  for (size_t i = 0; i < rule.output_count(); ++i) {
    if (!rule.wants(i)) continue;
    Fact& fact = node.output(i)->fact = std::move(rule.outputs()[i]);
    if (!fact.shape) continue;
    for (Dim& size : *fact.shape) {
      if (size.is_unknown()) size = fresh_symbol();
    }
  }
}

void set_initializer_facts(ir::Graph& graph) {
  const std::unordered_set<const ir::Variable*> inputs(graph.inputs.begin(), graph.inputs.end());
  for (ir::Variable* variable : graph.variables()) {
    if (variable->initializer && !inputs.contains(variable)) {
      variable->fact = Fact::of(variable->initializer);
    }
  }
}

bool try_infer_node(ir::Node& node, bool lenient) {
  try {
    infer_node(node);
    return true;
  } catch (const Error&) {
    if (!lenient) throw;
    for (ir::Variable* output : node.outputs()) {
      if (output != nullptr) output->fact = {};
    }
    return false;
  }
}

void infer_graph(ir::Graph& graph, bool lenient) {
  set_initializer_facts(graph);
  for (ir::Node& node : graph.nodes()) try_infer_node(node, lenient);
}

Dim fresh_symbol() {
  static std::atomic<uint64_t> count{0};
  return Dim::symbol(fmt::format("?{}", ++count));
}

}  // namespace ferrule::ops
