#include "importers/paddlejs/network.h"

#include <algorithm>

#include "base/shapes.h"
#include "importers/paddlejs/operators.h"

namespace ferrule::paddlejs {
namespace {

constexpr int64_t kFullRank = 4;

ir::Fact floats_of(ir::Dims dims) { return ir::Fact::tensor(DataType::Float32, std::move(dims)); }

ir::Dims without_ones(ir::Dims dims) {
  std::erase_if(dims, [](const ir::Dim& size) { return size.is(1); });
  return dims;
}

Sizes with_batch(Sizes sizes) {
  sizes.insert(sizes.begin(), 1);
  return sizes;
}

class Network {
 public:
  Network(const Description& model, bool drops_batch)
      : model_(model),
        drops_batch_(drops_batch),
        add_(*graph_, [this](std::string_view kind) { return new_name(kind); }) {}

  ir::GraphPtr build() {
    for (const std::string& name : model_.feeds) add_feed(name);
    for (const size_t position : model_.sources) {
      const Declaration& variable = model_.variables[position];
      if (!model_.is_fed(variable.name)) add_source(variable);
    }
    for (const Operation& operation : model_.operations) {
      try {
        add_operation(operation);
      } catch (const Error& error) {
        rethrow_with_context(error, operation.describe());
      }
    }
    finish();
    return graph_;
  }

 private:
  /// A name that neither the graph nor the file uses, such as "conv_0.tmp_0/Add".
  std::string new_name(std::string_view kind) {
    std::string name = fmt::format("{}/{}", stem_, kind);
    while (graph_->find(name) != nullptr || model_.find(name) != nullptr || model_.is_fed(name)) {
      name = fmt::format("{}/{}_{}", stem_, kind, ++name_counter_);
    }
    return name;
  }

  Variable* add_input(const std::string& name, const Sizes& sizes, ir::ConstantPtr value) {
    constexpr const char* kImageAxes[] = {"batch", "channels", "height", "width"};
    ir::Dims dims = stated_dims(sizes);
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (!dims[axis].is_unknown()) continue;
      dims[axis] = ir::Dim::symbol(dims.size() == 4 && graph_->inputs.empty()
                                       ? kImageAxes[axis]
                                       : fmt::format("size_{}_{}", graph_->inputs.size(), axis));
    }
    Variable* input = graph_->inputs.emplace_back(graph_->variable(name));
    input->declared = input->fact = floats_of(dims);
    input->initializer = std::move(value);
    return input;
  }

  /// The channel count that a convolution reading this variable expects, or else 3, for RGB.
  int64_t channels_for(const std::string& name) const {
    for (const Operation& operation : model_.operations) {
      const Json& slots = (*operation.json)["inputs"];
      if (slots["Input"].is_off() || slots["Filter"].is_off()) continue;
      const Declaration* filter = model_.find(slots["Filter"].items[0].text);
      if (slots["Input"].items[0].text != name || !filter || filter->shape.size() != 4) continue;
      if (operation.type == "conv2d_transpose") return filter->shape[0];
      Settings settings((*operation.json)["attrs"]);
      return filter->shape[1] * settings.integer("groups", operation.type == "depthwise_conv2d"
                                                               ? filter->shape[0]
                                                               : 1);
    }
    return 3;
  }

  void add_feed(const std::string& name) {
    const Declaration* variable = model_.find(name);
    Sizes sizes = variable ? variable->shape : Sizes{1, channels_for(name), -1, -1};
    ir::ConstantPtr value = variable ? variable->value : nullptr;
    const Json& stated = model_.json["feedShape"];
    if (!stated.is_off() && name == model_.feeds[0]) {
      Settings sides(stated);
      const int64_t channels = sizes.size() >= 3 ? sizes[sizes.size() - 3] : 3;
      const Sizes fed{1, sides.integer("fc", channels > 0 ? channels : 3), sides.integer("fh", 0),
                      sides.integer("fw", 0)};
      require(std::ranges::min(fed) > 0, "\"feedShape\" must have a positive \"fh\" and \"fw\"");
      require(!value || value->size() == element_count(fed),
              "the data of \"{}\" does not fill the \"feedShape\"", name);
      if (value) value = ir::make_constant(value->tensor().reshaped(fed));
      sizes = fed;
    }
    const bool lacks_batch = drops_batch_ && std::ssize(sizes) < kFullRank;
    // An input with a default value keeps that value's shape.
    Variable* input = add_input(name, lacks_batch && !value ? with_batch(sizes) : sizes, value);
    stem_ = name;
    values_[name] = lacks_batch ? add_.unsqueeze_to(input, std::ssize(sizes) + 1) : input;
  }

  void add_source(const Declaration& variable) {
    // A file without a feed does not distinguish inputs from weights, so every inline value can be
    // fed.
    if (!variable.is_persistable || (model_.feeds.empty() && variable.data != nullptr)) {
      add_input(variable.name, variable.shape, variable.value);
      return;
    }
    Variable* weight = graph_->variable(variable.name);
    weight->initializer = variable.value;
    weight->fact = ir::Fact::of(variable.value);
  }

  Variable* read(const std::string& name, bool is_batch) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    Variable* source = graph_->find(name);
    const bool lacks_batch =
        drops_batch_ && is_batch && source->declared && rank_of(source) < kFullRank;
    return lacks_batch ? add_.unsqueeze_to(source, rank_of(source) + 1) : source;
  }

  /// Empty if the file does not say.
  Sizes declared_sizes(const std::string& name) const {
    const Declaration* variable = model_.find(name);
    return variable ? variable->shape : Sizes();
  }

  /// Gives a result its declared shape, from which it may differ only in axes of size 1.
  Variable* conform(Variable* y, const std::string& name) {
    Sizes sizes = declared_sizes(name);
    if (sizes.empty()) return y;
    const ir::Dims found = shape_of(y);
    const bool has_batch = drops_batch_ && !found.empty() && found[0].is(1);
    if (has_batch && found.size() != sizes.size() && std::ssize(sizes) < kFullRank) {
      sizes = with_batch(sizes);
    }
    if (differs(found, stated_dims(sizes))) {
      require(!differs(without_ones(found), without_ones(stated_dims(sizes))),
              "its result is {}, but \"{}\" is declared as {}", found, name,
              Shape(declared_sizes(name)));
      y = add_.reshape_if_needed(y, sizes);
    }
    if (y->producer() == nullptr || y->declared) y = add_("Identity", {y});
    y->declared = floats_of(stated_dims(sizes));
    return y;
  }

  void add_operation(const Operation& operation) {
    stem_ = operation.results[0];
    const auto reader = [this](const std::string& name, bool is_batch) {
      return read(name, is_batch);
    };
    Step step(operation, add_, reader);
    step.drops_batch = drops_batch_;
    step.declared = declared_sizes(operation.results[0]);
    if (!step.declared.empty() && std::ranges::min(step.declared) < 0) step.declared.clear();
    const Variables results = translate(step);
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string& name =
          i < operation.results.size() ? operation.results[i] : operation.mask;
      values_[name] = conform(results[i], name);
    }
  }

  /// Names a value after its Paddle variable, unless an input already has that name.
  Variable* name_value(Variable* value, const std::string& name) {
    if (graph_->find(name) != nullptr) return value;
    if (!value->has_generated_name()) value = add_("Identity", {value});
    graph_->rename(value, name);
    return value;
  }

  void finish() {
    Variables outputs;
    for (const std::string& name : model_.outputs) {
      stem_ = name;
      Variable* output = read(name, false);
      const Sizes sizes = declared_sizes(name);
      if (!sizes.empty() && rank_of(output) == std::ssize(sizes) + 1) {
        output = add_("Squeeze", {output, add_.integers({0})});
      }
      outputs.push_back(name_value(output, name));
    }
    graph_->set_outputs(outputs);
    for (const Operation& operation : model_.operations) {
      for (const std::string& name : operation.results) name_value(values_.at(name), name);
    }
    graph_->prune();

    // Leave the graph as the ONNX reader would: no inferred facts and no generated names.
    for (Variable* variable : graph_->variables()) {
      if (variable->producer() != nullptr) variable->declared.reset();
      if (variable->is_output() && !variable->declared) {
        ir::Dims dims = shape_of(variable);
        for (ir::Dim& size : dims) size = size.is_constant() ? size : ir::Dim();
        variable->declared = floats_of(dims);
      }
      variable->fact = {};
      graph_->rename(variable, variable->name());
    }
    graph_->name = "paddlejs";
  }

  const Description& model_;
  bool drops_batch_;
  ir::GraphPtr graph_ = std::make_shared<ir::Graph>();
  Builder add_;
  /// The Paddle variable being computed. New names start with it.
  std::string stem_;
  size_t name_counter_ = 0;
  /// The latest value of each Paddle variable, with its batch axis.
  std::unordered_map<std::string, Variable*> values_;
};

}  // namespace

ir::GraphPtr make_graph(const Description& model, bool drops_batch) {
  return Network(model, drops_batch).build();
}

}  // namespace ferrule::paddlejs
