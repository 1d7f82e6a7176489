#include "formats/onnx/writer.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/check.h"
#include "formats/onnx/graph_reader.h"
#include "formats/onnx/schema.h"
#include "formats/onnx/scope.h"
#include "formats/onnx/tensors.h"
#include "formats/onnx/types.h"

namespace ferrule::onnx {
namespace {

/// Adds the fields of `extra` to `message`, except one field, whose content is returned instead.
std::optional<std::string_view> add_extra_but(Message& message, std::string_view extra,
                                              uint32_t withheld) {
  std::optional<std::string_view> content;
  for (Fields fields(extra); fields.next();) {
    if (fields.number() == withheld) {
      content = fields.packed(WireType::Varint);
    } else {
      message.encoded(fields.whole());
    }
  }
  return content;
}

Message write_declaration(const ir::Variable& variable, const Scope& scope) {
  Message info;
  info.text(value_info_field::kName, scope.name_of(&variable));
  const auto original = add_extra_but(info, variable.extra, value_info_field::kType);
  if (variable.declared) {
    const std::string type = write_type(*variable.declared).str();
    // The file's original encoding may say more than a Fact can, so it is kept unless the type has
    // changed.
    const bool unchanged = original && write_type(read_type(*original)).str() == type;
    info.text(value_info_field::kType, unchanged ? *original : type);
  }
  return info;
}

std::string_view name_in(const ir::WrittenDeclaration& written) {
  std::string_view name;
  for (Fields fields(written.encoded); fields.next();) {
    if (fields.number() == value_info_field::kName) name = fields.text();
  }
  return name;
}

bool still_holds(const ir::WrittenDeclaration& written, const ir::Variable* variable,
                 const Scope& scope) {
  return written.meaning == meaning_of(variable) &&
         (variable == nullptr || scope.name_of(variable) == name_in(written));
}

/// Writes the declarations of all variables but those in `skipped`.
void add_value_infos(Message& message, uint32_t field, const Scope& scope,
                     std::unordered_set<const ir::Variable*> skipped) {
  for (const ir::WrittenDeclaration& written : scope.graph().written_declarations) {
    const ir::Variable* variable = scope.graph().find(name_in(written));
    if (!still_holds(written, variable, scope)) continue;
    message.text(field, written.encoded);
    skipped.insert(variable);
  }
  for (const ir::Variable* variable : scope.graph().variables()) {
    if ((variable->declared || !variable->extra.empty()) && !skipped.contains(variable)) {
      message.message(field, write_declaration(*variable, scope));
    }
  }
}

void add_opsets(Message& message, uint32_t field, const ir::Opsets& opsets) {
  for (const auto& [domain, version] : opsets) {
    Message opset;
    opset.text(opset_field::kDomain, domain);
    opset.integer(opset_field::kVersion, version);
    message.message(field, std::move(opset));
  }
}

ir::Opsets read_opsets(std::string_view written) {
  ir::Opsets opsets;
  for (Fields fields(written); fields.next();) opsets.push_back(read_opset(fields.text()));
  return opsets;
}

class ModelWriter {
 public:
  explicit ModelWriter(const WriteOptions& options) : options_(options) {}

  Message model(const ir::Model& model) {
    require(model.graph != nullptr, "the model has no graph");
    // The first IR version that can express everything in a model built in memory, such as
    // overloads.
    constexpr int64_t kDefaultIrVersion = 10;
    Message message;
    message.integer(model_field::kIrVersion,
                    model.ir_version == 0 ? kDefaultIrVersion : model.ir_version);
    message.optional_text(model_field::kProducerName, model.producer_name);
    message.optional_text(model_field::kProducerVersion, model.producer_version);
    message.encoded_if_new(model.extra);
    imports_ = model.opsets;
    message.message(model_field::kGraph, graph(Scope(*model.graph)));
    if (imports_ == read_opsets(model.written_opsets)) {
      message.encoded(model.written_opsets);
    } else {
      add_opsets(message, model_field::kOpset, imports_);
    }
    for (const auto& [key, value] : model.metadata) {
      message.message(model_field::kMetadata, write_entry(key, value));
    }
    for (const ir::Function& each : model.functions) {
      message.message(model_field::kFunction, function(each));
    }
    return message;
  }

 private:
  Message tensor(const ir::ConstantPtr& constant) {
    if (!options_.store || constant->type() == DataType::String || constant->size() == 0 ||
        ir::raw_size(constant->type(), constant->size()) < options_.large) {
      return write_tensor(constant);
    }
    const auto [stored, is_new] = locations_.try_emplace(constant.get());
    if (is_new) stored->second = options_.store(constant);
    return write_tensor(constant, &stored->second);
  }

  Message graph(const Scope& scope) {
    const ir::Graph& graph = scope.graph();
    Message message;
    for (const ir::Node& each : graph.nodes())
      message.message(graph_field::kNode, node(each, scope));
    // ONNX requires a name.
    message.text(graph_field::kName, graph.name.empty() ? "graph" : graph.name);
    const std::unordered_set<const ir::Variable*> captures(graph.captures.begin(),
                                                           graph.captures.end());
    for (const ir::Variable* variable : graph.variables()) {
      if (!variable->initializer || captures.contains(variable)) continue;
      Message initializer = tensor(variable->initializer);
      initializer.text(tensor_field::kName, scope.name_of(variable));
      initializer.encoded_if_new(variable->initializer_extra);
      message.message(graph_field::kInitializer, std::move(initializer));
    }
    for (const ir::Variable* input : graph.inputs) {
      message.message(graph_field::kInput, write_declaration(*input, scope));
    }
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const ir::Variable* output = graph.outputs()[i];
      if (i < graph.written_outputs.size() &&
          still_holds(graph.written_outputs[i], output, scope)) {
        message.text(graph_field::kOutput, graph.written_outputs[i].encoded);
      } else {
        message.message(graph_field::kOutput, write_declaration(*output, scope));
      }
    }
    std::unordered_set<const ir::Variable*> declared(graph.inputs.begin(), graph.inputs.end());
    declared.insert(graph.outputs().begin(), graph.outputs().end());
    add_value_infos(message, graph_field::kValueInfo, scope, std::move(declared));
    message.encoded(graph.extra);
    return message;
  }

  Message function(const ir::Function& function) {
    const ir::Graph& body = *function.body;
    const Scope scope(body);
    Message message;
    message.text(function_field::kName, function.name);
    message.text(function_field::kDomain, function.domain);
    message.optional_text(function_field::kOverload, function.overload);
    for (const ir::Variable* input : body.inputs)
      message.text(function_field::kInput, input->name());
    for (const ir::Variable* output : body.outputs()) {
      message.text(function_field::kOutput, output->name());
    }
    imports_ = function.opsets;
    for (const ir::Node& each : body.nodes()) {
      message.message(function_field::kNode, node(each, scope));
    }
    for (const ir::Attribute& each : function.defaults.all()) {
      message.message(function_field::kDefault, attribute(each, nullptr, scope));
    }
    add_opsets(message, function_field::kOpset, imports_);
    add_value_infos(message, function_field::kValueInfo, scope, {});
    message.encoded(function.extra);
    return message;
  }

  Message node(const ir::Node& node, const Scope& scope) {
    Message message;
    for (const ir::Variable* input : node.inputs()) {
      message.text(node_field::kInput, scope.name_of(input));
    }
    for (const ir::Variable* output : node.outputs()) {
      message.text(node_field::kOutput, scope.name_of(output));
    }
    message.optional_text(node_field::kName, node.name);
    message.text(node_field::kOpType, node.op_type);
    for (const ir::Attribute& each : node.attributes.all()) {
      message.message(node_field::kAttribute, attribute(each, &node, scope));
    }
    message.optional_text(node_field::kDomain, node.domain);
    message.optional_text(node_field::kOverload, node.overload);
    message.encoded_if_new(node.extra);
    if (options_.node_opsets) {
      message.integer(node_field::kOpset, node.opset);
    } else if (std::none_of(imports_.begin(), imports_.end(),
                            [&](const auto& opset) { return opset.first == node.domain; })) {
      imports_.emplace_back(node.domain, std::max(node.opset, 1));
    }
    return message;
  }

  /// `node` is null for a function's default.
  Message attribute(const ir::Attribute& attribute, const ir::Node* node, const Scope& scope) {
    Message message;
    message.text(attribute_field::kName, attribute.name);
    message.optional_text(attribute_field::kReference, attribute.reference);
    if (std::holds_alternative<std::monostate>(attribute.content)) {
      message.encoded(attribute.extra);
      return message;
    }
    // An attribute that was a reference may still have its kind among the extra fields.
    Message rest;
    add_extra_but(rest, attribute.extra, attribute_field::kKind);
    const std::string extra = rest.str();
    const auto tensor_extra = add_extra_but(message, extra, attribute_field::kTensor);

    int64_t kind = 0;
    if (const auto* constant = std::get_if<ir::ConstantPtr>(&attribute.content)) {
      kind = attribute_kind::kTensor;
      Message content = tensor(*constant);
      content.encoded_if_new(tensor_extra.value_or(""));
      message.message(attribute_field::kTensor, std::move(content));
    } else if (const auto* body = std::get_if<ir::GraphPtr>(&attribute.content)) {
      kind = attribute_kind::kGraph;
      message.message(attribute_field::kGraph,
                      graph(node == nullptr ? Scope(**body) : Scope(**body, *node, scope)));
    } else {
      kind = add_simple_content(message, attribute.content);
    }
    message.integer(attribute_field::kKind, kind);
    return message;
  }

  /// Returns the attribute's kind.
  static int64_t add_simple_content(Message& message, const ir::Attribute::Content& content) {
    if (const auto* integer = std::get_if<int64_t>(&content)) {
      message.integer(attribute_field::kInt, *integer);
      return attribute_kind::kInt;
    }
    if (const auto* real = std::get_if<float>(&content)) {
      message.real(attribute_field::kFloat, *real);
      return attribute_kind::kFloat;
    }
    if (const auto* text = std::get_if<std::string>(&content)) {
      message.text(attribute_field::kString, *text);
      return attribute_kind::kString;
    }
    if (const auto* integers = std::get_if<std::vector<int64_t>>(&content)) {
      for (const int64_t each : *integers) message.integer(attribute_field::kInts, each);
      return attribute_kind::kInts;
    }
    if (const auto* reals = std::get_if<std::vector<float>>(&content)) {
      for (const float each : *reals) message.real(attribute_field::kFloats, each);
      return attribute_kind::kFloats;
    }
    if (const auto* texts = std::get_if<std::vector<std::string>>(&content)) {
      for (const std::string& each : *texts) message.text(attribute_field::kStrings, each);
      return attribute_kind::kStrings;
    }
    message.message(attribute_field::kType, write_type(std::get<ir::Fact>(content)));
    return attribute_kind::kType;
  }

  const WriteOptions& options_;
  std::unordered_map<const ir::Constant*, Location> locations_;
  /// The imports of the model or function being written.
  ir::Opsets imports_;
};

}  // namespace

void write_model(const ir::Model& model, ByteSink sink, const WriteOptions& options) {
  ModelWriter(options).model(model).write(sink);
}

std::string serialize_model(const ir::Model& model, const WriteOptions& options) {
  return ModelWriter(options).model(model).str();
}

uint64_t serialized_size(const ir::Model& model) { return ModelWriter({}).model(model).size(); }

}  // namespace ferrule::onnx
