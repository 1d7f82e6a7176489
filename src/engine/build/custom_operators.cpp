// Users' operators, behind the interface of the built-in ones.
#include "engine/build/custom_operators.h"

#include <array>
#include <mutex>

#include "ferrule/operator.h"
#include "graph/constant.h"
#include "ops/operator.h"

namespace ferrule {
namespace {

struct CustomOperators {
  using Key = std::pair<std::string, std::string>;

  std::mutex mutex;
  /// Keys are never removed, because the registry of all operators refers to their text.
  std::map<Key, std::shared_ptr<const CustomOperator>> by_name;
};

CustomOperators& custom_operators() {
  // Never destroyed: at exit, the code and data behind a user's functions may already be gone.
  static auto* const instance = new CustomOperators;
  return *instance;
}

NodeAttributes::Content public_content(const ir::Attribute& attribute) {
  return std::visit(
      [&]<class T>(const T& content) -> NodeAttributes::Content {
        if constexpr (std::is_same_v<T, ir::ConstantPtr>) {
          return content->tensor().clone();
        } else if constexpr (std::is_constructible_v<NodeAttributes::Content, const T&>) {
          return content;
        } else {
          fail(ErrorKind::Unsupported,
               "a custom operator takes numbers, texts, lists of those and tensors as attributes, "
               "but \"{}\" is of another kind",
               attribute.name);
        }
      },
      attribute.content);
}

NodeAttributes public_attributes(const ir::Node& node) {
  NodeAttributes::Map attributes;
  for (const ir::Attribute& attribute : node.attributes.all()) {
    attributes.emplace(attribute.name, public_content(attribute));
  }
  return NodeAttributes(std::move(attributes));
}

/// Turns what a user's function throws into an Error, to which the caller adds the node.
template <class Function>
auto call_user_code(std::string_view role, const Function& function) {
  try {
    return function();
  } catch (const Error& error) {
    rethrow_with_context(error, fmt::format("its {} failed", role));
  } catch (const std::exception& error) {
    fail("its {} failed: {}", role, error.what());
  }
}

class CustomAdapter final : public ops::Operator {
 public:
  explicit CustomAdapter(const ir::Node& node) : attributes_(public_attributes(node)) {
    const std::lock_guard lock(custom_operators().mutex);
    definition_ = custom_operators().by_name.at({node.domain, node.op_type});
  }

  void infer(ops::Inference& rule) const override {
    std::vector<TensorType> inputs(rule.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!rule.has(i)) continue;
      const DataType type = rule.type(i);
      // The user's rule knows only numbers, so symbolic sizes wait until a run gives them.
      const std::optional<Shape> shape = ir::to_shape(rule.shape(i));
      if (type == DataType::Undefined || !shape) return;
      inputs[i] = {type, *shape};
    }
    const std::vector<TensorType> outputs =
        call_user_code("shape rule", [&] { return definition_->shape_rule(inputs, attributes_); });
    require(outputs.size() >= rule.output_count(),
            "it has {} outputs, but its shape rule describes {}", rule.output_count(),
            outputs.size());
    for (size_t i = 0; i < rule.output_count(); ++i) {
      if (!rule.wants(i)) continue;
      require(element_size(outputs[i].type) != 0, "its shape rule gives output {} no type", i);
      rule.set_type(i, outputs[i].type);
      rule.set_shape(i, ir::to_dims(outputs[i].shape));
    }
  }

  void run(ops::Call& call) const override {
    std::vector<Tensor> inputs(call.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (call.has(i)) inputs[i] = call.input(i);
    }
    std::vector<Tensor> outputs(call.output_count());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (call.wants(i)) outputs[i] = call.output(i);
    }
    call_user_code("kernel", [&] { definition_->kernel(inputs, outputs, attributes_); });
    // A kernel may have assigned a new tensor to an output instead of writing into it.
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (call.wants(i) && outputs[i].raw_data() != call.output(i).raw_data()) {
        call.set(i, outputs[i]);
      }
    }
  }

 private:
  NodeAttributes attributes_;
  std::shared_ptr<const CustomOperator> definition_;
};

}  // namespace

bool engine::uses_custom_operators(const ir::Graph& graph) {
  for (const ir::Node& node : graph.nodes()) {
    for (const ir::Graph* subgraph : node.subgraphs()) {
      if (uses_custom_operators(*subgraph)) return true;
    }
    const std::lock_guard lock(custom_operators().mutex);
    if (custom_operators().by_name.contains({node.domain, node.op_type})) return true;
  }
  return false;
}

const NodeAttributes::Content& NodeAttributes::find(std::string_view name,
                                                    size_t alternative) const {
  static constexpr std::array<std::string_view, std::variant_size_v<Content>> kKinds{
      "an integer",         "a float",          "a text",         "a tensor",
      "a list of integers", "a list of floats", "a list of texts"};
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) {
    fail(ErrorKind::InvalidModel, "the attribute \"{}\" is missing", name);
  }
  if (found->second.index() != alternative) {
    fail(ErrorKind::InvalidModel, "the attribute \"{}\" is {}, but must be {}", name,
         kKinds[found->second.index()], kKinds[alternative]);
  }
  return found->second;
}

void register_operator(CustomOperator definition) {
  if (definition.domain == "ai.onnx") definition.domain.clear();
  require(!definition.name.empty(), "a custom operator needs a name");
  require(definition.shape_rule && definition.kernel,
          "the custom operator {} needs both a shape rule and a kernel", definition.name);
  require(definition.domain != ops::kFusedDomain,
          "the domain \"{}\" is reserved: register {} in a domain of your own", definition.domain,
          definition.name);

  CustomOperators::Key key{definition.domain, definition.name};
  // Declared before the lock, so that an operator that is replaced is destroyed outside it.
  auto shared = std::make_shared<const CustomOperator>(std::move(definition));
  auto& [mutex, by_name] = custom_operators();
  const std::lock_guard lock(mutex);
  require(
      by_name.contains(key) || ops::find_definition(key.first, key.second) == nullptr,
      "{} is a built-in operator and cannot be replaced: register yours in a domain of your own",
      key.second);
  auto& [name, entry] = *by_name.try_emplace(std::move(key)).first;
  entry.swap(shared);
  // kRandom stops constant folding, which would store results that go stale when the kernel
  // changes.
  const ops::Registration registration{
      {name.second, ops::make<CustomAdapter>, ops::kRandom, name.first}};
}

}  // namespace ferrule
