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
  Network(const Description& model, bool drops_batch, ShapeRule infer)
      : model_(model), drops_batch_(drops_batch), add_(*graph_, model, infer) {}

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
  Term add_input(const std::string& name, const Sizes& sizes, ir::ConstantPtr value) {
    constexpr const char* kImageAxes[] = {"batch", "channels", "height", "width"};
    ir::Dims dims = stated_dims(sizes);
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (!dims[axis].is_unknown()) continue;
      dims[axis] = ir::Dim::symbol(dims.size() == 4 && graph_->inputs.empty()
                                       ? kImageAxes[axis]
                                       : fmt::format("size_{}_{}", graph_->inputs.size(), axis));
    }
    Term input = graph_->inputs.emplace_back(graph_->variable(name));
    input->declared = input->fact = floats_of(dims);
    input->initializer = std::move(value);
    return input;
  }

  /// What a convolution that reads the variable expects; else as many as a picture has.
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
    // An input with a default keeps the shape of that.
    Term input = add_input(name, lacks_batch && !value ? with_batch(sizes) : sizes, value);
    add_.stem = name;
    values_[name] = lacks_batch ? add_.lift(input, std::ssize(sizes) + 1) : input;
  }

  void add_source(const Declaration& variable) {
    // A file without a feed does not tell inputs from weights, so all that is inline can be fed.
    if (!variable.is_persistable || (model_.feeds.empty() && variable.data != nullptr)) {
      add_input(variable.name, variable.shape, variable.value);
      return;
    }
    Term weight = graph_->variable(variable.name);
    weight->initializer = variable.value;
    weight->fact = ir::Fact::of(variable.value);
  }

  Term read(const std::string& name, bool is_batch) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    Term source = graph_->find(name);
    const bool lacks_batch =
        drops_batch_ && is_batch && source->declared && rank_of(source) < kFullRank;
    return lacks_batch ? add_.lift(source, rank_of(source) + 1) : source;
  }

  /// Empty if the file does not say.
  Sizes declared_sizes(const std::string& name) const {
    const Declaration* variable = model_.find(name);
    return variable ? variable->shape : Sizes();
  }

  /// Gives a result its declared shape, from which it may differ only in axes of size 1.
  Term conform(Term y, const std::string& name) {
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
      y = add_.reshape(y, sizes);
    }
    if (y->producer() == nullptr || y->declared) y = add_("Identity", {y});
    y->declared = floats_of(stated_dims(sizes));
    return y;
  }

  void add_operation(const Operation& operation) {
    add_.stem = operation.results[0];
    const auto reader = [this](const std::string& name, bool is_batch) {
      return read(name, is_batch);
    };
    Step step(operation, add_, reader);
    step.drops_batch = drops_batch_;
    step.declared = declared_sizes(operation.results[0]);
    if (!step.declared.empty() && std::ranges::min(step.declared) < 0) step.declared.clear();
    const Terms results = translate(step);
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string& name =
          i < operation.results.size() ? operation.results[i] : operation.mask;
      values_[name] = conform(results[i], name);
    }
  }

  /// Gives a value its variable's name, unless an input has that.
  Term name_value(Term value, const std::string& name) {
    if (graph_->find(name) != nullptr) return value;
    if (!value->has_made_up_name()) value = add_("Identity", {value});
    graph_->rename(value, name);
    return value;
  }

  void finish() {
    Terms outputs;
    for (const std::string& name : model_.outputs) {
      add_.stem = name;
      Term output = read(name, false);
      const Sizes sizes = declared_sizes(name);
      if (!sizes.empty() && rank_of(output) == std::ssize(sizes) + 1) {
        output = add_("Squeeze", {output, add_.list({0})});
      }
      outputs.push_back(name_value(output, name));
    }
    graph_->set_outputs(outputs);
    for (const Operation& operation : model_.operations) {
      for (const std::string& name : operation.results) name_value(values_.at(name), name);
    }
    graph_->prune();

    // Leave the graph as the reader of ONNX would.
    for (Term variable : graph_->variables()) {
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
  /// What was last fed to or computed for each variable, with its batch.
  std::unordered_map<std::string, Term> values_;
};

}  // namespace

ir::GraphPtr make_graph(const Description& model, bool drops_batch, ShapeRule infer) {
  return Network(model, drops_batch, infer).build();
}

}  // namespace ferrule::paddlejs
