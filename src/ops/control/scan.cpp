#include <algorithm>

#include "ops/control/bodies.h"
#include "ops/sequence/parts.h"

namespace ferrule::ops {
namespace {

// The body maps (state..., a slice of each scan input...) to (state..., scan outputs...).
//
// In opset 8 every input and output has a batch axis first, and input 0 may give each batch entry's
// length. The outputs of shorter entries end in zeros.
class Scan final : public Operator {
 public:
  explicit Scan(const Node& node) : batched_(node.opset < 9), first_input_(batched_ ? 1 : 0) {
    const int64_t scanned = node.attributes.integer("num_scan_inputs");
    const int64_t given = std::ssize(node.inputs()) - static_cast<int64_t>(first_input_);
    require(scanned >= 1 && scanned <= given, "num_scan_inputs is {}, but must be from 1 to {}",
            scanned, given);
    state_count_ = given - scanned;
    check_body(node, "body", given, std::max(state_count_, node.outputs().size()));
    const size_t made = node.attributes.graph("body").outputs().size() - state_count_;
    input_axes_ = list(node, "scan_input_axes", scanned);
    input_reversed_ = list(node, batched_ ? "directions" : "scan_input_directions", scanned);
    output_axes_ = list(node, "scan_output_axes", made);
    output_reversed_ = list(node, "scan_output_directions", made);
  }

  std::vector<Fact> body_inputs(Inference& rule, const ir::Graph& body) const override {
    return iterations(rule, body).inputs;
  }

  void infer(Inference& rule) const override {
    const IterationFacts facts = iterations(rule, rule.node().attributes.graph("body"));
    Dim batch;
    Dim length;
    for (size_t i = 0; i < input_axes_.size(); ++i) {
      const Fact& whole = rule.fact(first_input_ + state_count_ + i);
      if (!whole.shape) continue;
      const Dims shape = entry_fact(whole).shape.value_or(Dims());
      length = unify(length, shape[normalize_axis(input_axes_[i], shape.size())], kLengths);
      if (batched_) batch = whole.shape->front();
    }
    for (size_t i = 0; i < rule.output_count(); ++i) {
      const Fact fact =
          i < state_count_ ? facts.inputs[i]
                           : stacked_fact(facts.outputs[i], output_axes_[i - state_count_], length);
      rule.set_fact(i, batched_ ? stacked_fact(fact, 0, batch) : fact);
    }
  }

  void run(Call& call) const override {
    if (batched_) return run_batches(call);
    std::vector<Value> values;
    for (size_t i = 0; i < call.input_count(); ++i) values.push_back(call.value(i));
    const int64_t length =
        common_size(std::span(values).subspan(state_count_), input_axes_, kLengths);
    std::vector<std::vector<Value>> layers(output_axes_.size());
    scan(call, values, length, layers);

    for (size_t i = 0; i < state_count_; ++i) call.set(i, values[i]);
    const std::vector<OutputSpec> specs = length == 0 ? unrun(call) : std::vector<OutputSpec>();
    for (size_t i = 0; i < layers.size(); ++i) {
      if (!call.wants(state_count_ + i)) continue;
      if (length == 0) {
        const size_t axis = normalize_axis(output_axes_[i], specs[i].shape.size() + 1);
        call.set(state_count_ + i, Tensor(specs[i].type, with_axis(specs[i].shape, axis, 0)));
      } else {
        if (output_reversed_[i] != 0) std::reverse(layers[i].begin(), layers[i].end());
        call.set(state_count_ + i, stack_layers(layers[i], output_axes_[i]));
      }
    }
  }

 private:
  static constexpr std::string_view kLengths = "the lengths of the scanned inputs";

  static Ints list(const Node& node, std::string_view name, size_t count) {
    const std::vector<int64_t>& given = node.attributes.integers(name);
    if (given.empty()) return filled(count, 0);
    require(node.opset >= 9 || name == "directions", "{} needs opset 9 or later", name);
    require(given.size() == count, "{} must have {} elements, but has {}", name, count,
            given.size());
    return given;
  }

  /// The size that each tensor has along its axis.
  static int64_t common_size(std::span<const Value> values, const Ints& axes,
                             std::string_view what) {
    Dim size;
    for (size_t i = 0; i < values.size(); ++i) {
      const Shape& shape = values[i].tensor().shape();
      size = unify(size, shape[normalize_axis(axes[i], shape.size())], what);
    }
    return size.value();
  }

  Fact entry_fact(const Fact& whole) const { return batched_ ? layer_fact(whole, 0) : whole; }

  /// The fact that the body sees for an input. Inputs are numbered from the first state variable.
  Fact seen_fact(size_t input, const Fact& whole) const {
    const Fact entry = entry_fact(whole);
    return input < state_count_ ? entry : layer_fact(entry, input_axes_[input - state_count_]);
  }

  IterationFacts iterations(const Inference& rule, const ir::Graph& body) const {
    std::vector<Fact> inputs;
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      inputs.push_back(seen_fact(i, rule.fact(first_input_ + i)));
    }
    return infer_iterations(rule, body, std::move(inputs), {0, 0, state_count_});
  }

  std::vector<OutputSpec> unrun(const Call& call) const {
    const ir::Graph& body = call.node().attributes.graph("body");
    std::vector<Fact> inputs;
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      inputs.push_back(seen_fact(i, Fact::of(call.value(first_input_ + i))));
    }
    return unrun_outputs(call, body, inputs, state_count_);
  }

  /// Runs `length` steps on the state and scanned tensors in `values`. Leaves the last state there,
  /// and appends to `layers`.
  void scan(Call& call, std::vector<Value>& values, int64_t length,
            std::vector<std::vector<Value>>& layers) const {
    const ir::Graph& body = call.node().attributes.graph("body");
    std::vector<Value> inputs = values;
    for (int64_t step = 0; step < length; ++step) {
      for (size_t i = 0; i < input_axes_.size(); ++i) {
        const Tensor& whole = values[state_count_ + i].tensor();
        inputs[state_count_ + i] = layer_of(whole, normalize_axis(input_axes_[i], whole.rank()),
                                            input_reversed_[i] != 0 ? length - 1 - step : step);
      }
      std::vector<Value> results = call.run_body(body, inputs);
      for (size_t i = 0; i < state_count_; ++i) inputs[i] = std::move(results[i]);
      for (size_t i = 0; i < layers.size(); ++i) {
        layers[i].push_back(std::move(results[state_count_ + i]));
      }
    }
    std::move(inputs.begin(), inputs.begin() + static_cast<int64_t>(state_count_), values.begin());
  }

  void run_batches(Call& call) const {
    std::vector<Value> wholes;
    for (size_t i = 1; i < call.input_count(); ++i) wholes.push_back(call.value(i));
    const int64_t batch = common_size(wholes, filled(wholes.size(), 0), "the batch sizes");
    const int64_t longest = common_size(std::span(wholes).subspan(state_count_),
                                        filled(input_axes_.size(), 1), kLengths);
    require(!call.has(0) || call.input(0).size() == batch,
            "sequence_lens must have one element for each of the {} batch entries", batch);
    const int64_t* lengths = call.has(0) ? call.read<int64_t>(0) : nullptr;

    std::vector<std::vector<Value>> states(state_count_);
    // Steps past an entry's length are left as empty values.
    std::vector<std::vector<Value>> layers(output_axes_.size());
    for (int64_t entry = 0; entry < batch; ++entry) {
      const int64_t length = lengths == nullptr ? longest : lengths[entry];
      require(length >= 0 && length <= longest, "sequence_lens holds {}, but must be from 0 to {}",
              length, longest);
      std::vector<Value> values;
      for (const Value& whole : wholes) values.emplace_back(layer_of(whole.tensor(), 0, entry));
      scan(call, values, length, layers);
      for (size_t i = 0; i < state_count_; ++i) states[i].push_back(std::move(values[i]));
      for (std::vector<Value>& steps : layers) steps.resize((entry + 1) * longest);
    }

    for (size_t i = 0; i < state_count_; ++i) {
      call.set(i, batch == 0 ? wholes[i] : stack_layers(states[i], 0));
    }
    for (size_t i = 0; i < layers.size(); ++i) {
      if (call.wants(state_count_ + i)) set_batched(call, i, layers[i], batch, longest);
    }
  }

  void set_batched(Call& call, size_t index, std::vector<Value>& layers, int64_t batch,
                   int64_t longest) const {
    const auto made = std::find_if(layers.begin(), layers.end(),
                                   [](const Value& layer) { return layer.is_tensor(); });
    const OutputSpec spec = made == layers.end()
                                ? unrun(call)[index]
                                : OutputSpec{made->tensor().type(), made->tensor().shape()};
    const Shape shape = with_axis(with_axis(spec.shape, 0, longest), 0, batch);
    if (made == layers.end()) return call.set(state_count_ + index, Tensor(spec.type, shape));
    const Tensor zeros(spec.type, spec.shape);
    for (Value& layer : layers) {
      if (layer.kind() == Value::Kind::None) layer = zeros;
    }
    call.set(state_count_ + index, stack_layers(layers, 0).reshaped(shape));
  }

  bool batched_;
  size_t first_input_;
  size_t state_count_ = 0;
  Ints input_axes_;
  Ints input_reversed_;
  Ints output_axes_;
  Ints output_reversed_;
};

const Registration kScanOperators{{"Scan", make<Scan>, kDynamic}};

}  // namespace
}  // namespace ferrule::ops
