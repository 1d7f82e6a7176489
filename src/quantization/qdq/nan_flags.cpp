#include "quantization/qdq/nan_flags.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/convert.h"
#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/fused/rounding.h"
#include "quantization/qdq/rewriting.h"

namespace ferrule::quantization {
namespace {

/// Float32 tensors that are positive where an image should be NaN, and otherwise zero. Both are
/// always made, and pruning removes the one that nothing needs.
struct NanFlags {
  /// Broadcasts to the image.
  Variable* exact;
  /// Has one channel, which stands for any of the image's.
  Variable* by_pixel;
};

/// Whether `x` is a constant whose elements are all finite, and greater than `bound`.
bool is_finite_constant(const Variable* x, float bound = -INFINITY) {
  if (!is_float_constant(x)) return false;
  const Tensor& numbers = x->fact.constant->tensor();
  return std::all_of(numbers.data<float>(), numbers.data<float>() + numbers.size(),
                     [=](float number) { return number > bound && number < INFINITY; });
}

/// Whether each output element is a function of the same element of the first input alone, and is
/// finite if that is.
bool maps_elements(const Node& node) {
  static const std::set<std::string, std::less<>> activations{
      "Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Gelu", "Mish"};
  const auto rest = node.inputs().subspan(1);
  if (node.is("BatchNormalization")) {
    return std::ranges::all_of(rest, [](const Variable* x) { return is_finite_constant(x); }) &&
           is_finite_constant(node.input(4), -node.attributes.real("epsilon", 1e-5F)) &&
           !node.attributes.flag("training_mode");
  }
  if (node.is("Div")) {
    return is_finite_constant(node.input(1), 0) && same_shape(node.input(0), node.output());
  }
  return (node.is("DequantizeLinear") || activations.contains(node.op_type)) &&
         std::ranges::all_of(rest, [](const Variable* x) { return !x || x->fact.constant; });
}

/// Whether it is a Resize that only repeats pixels, and so takes an image of any channels.
bool repeats_pixels(const Node& node) {
  const Variable* scales = node.input(2);
  return node.is("Resize") && node.attributes.text("mode", "nearest") == "nearest" &&
         !node.attributes.has("axes") && is_float_constant(scales) &&
         scales->fact.constant->size() > 2 &&
         element_as<float>(scales->fact.constant->tensor(), 1) == 1 &&
         node.attributes.text("coordinate_transformation_mode", "") != "tf_crop_and_resize";
}

class NanFlagPass {
 public:
  explicit NanFlagPass(ir::Graph& graph) : graph_(graph) {}

  void run() {
    const std::vector<Node*> nodes = graph_.snapshot();
    for (Node* node : nodes) {
      Builder add(graph_, node);
      if (const std::optional<NanFlags> flags = flags_of_output(*node, add)) {
        flags_.emplace(node->output(), *flags);
      }
      node->attributes.erase(ops::kKeepsNaN);
      leave_nameless(add);
    }
    if (flags_.empty()) return;
    // Nodes that make or propagate flags read the tensor without its NaNs restored.
    std::unordered_set<const Node*> needs_nan;
    for (const Node* node : nodes) {
      if (!flags_.contains(node->output())) needs_nan.insert(node);
    }
    for (Node* node : nodes) {
      if (flags_.contains(node->output())) restore(node->output(), needs_nan);
    }
    graph_.sort();
    graph_.prune();
  }

 private:
  /// A layer is identified by its node's name, so the added nodes must not share it.
  static void leave_nameless(const Builder& add) {
    for (Node* added : add.added()) added->name.clear();
  }

  static NanFlags find_flags(Builder& add, Variable* x) {
    const auto flag = [&](Variable* y) { return add.cast(add("IsNaN", {y}), DataType::Float32); };
    // This is zero, or NaN where x is not finite. A sum of x itself could overflow.
    Variable* zeros = add("Sub", {x, x});
    return {flag(zeros), flag(add("ReduceSum", {zeros, add.integers({1})}))};
  }

  Variable* merged(Builder& add, Variable* a, Variable* b) {
    if (a == b) return a;
    Variable*& both = merged_[{a, b}];
    if (both == nullptr) both = add("Max", {a, b});
    return both;
  }

  static Variable* in_shape_of(Builder& add, Variable* flags, Variable* x) {
    return add("Expand", {flags, add("Shape", {x})});
  }

  static ir::Attributes window_of(const Node& node) {
    ir::Attributes window = node.attributes;
    for (const char* name : {"group", "storage_order", "count_include_pad"}) window.erase(name);
    return window;
  }

  std::optional<NanFlags> flags_of(const Variable* x) const {
    const auto found = flags_.find(x);
    return found == flags_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Flags pass only through operators that map finite inputs to finite outputs, so a flagged
  /// tensor need not be searched for NaN again.
  std::optional<NanFlags> flags_of_output(const Node& node, Builder& add) {
    if (!node.domain.empty() || node.output(1) != nullptr) return std::nullopt;
    Variable* x = node.input(0);
    const std::optional<NanFlags> flags = flags_of(x);
    if (node.is("QuantizeLinear")) {
      if (!node.attributes.flag(ops::kKeepsNaN)) return std::nullopt;
      return flags ? *flags : find_flags(add, x);
    }
    if (node.is("Add") || node.is("Sum") || node.is("Mul")) return flags_of_arithmetic(node, add);
    if (!flags) return std::nullopt;
    if (maps_elements(node)) return flags;
    if (node.is("Conv")) return flags_of_convolution(node, *flags, add);
    if (node.is("Concat")) return flags_of_concat(node, add);
    const auto through = [&](const auto& move) {
      Variable* by_pixel = move(flags->by_pixel);
      return NanFlags{flags->exact == flags->by_pixel ? by_pixel : move(flags->exact), by_pixel};
    };
    if (node.is("GlobalAveragePool")) {
      return through([&](Variable* each) { return add("GlobalMaxPool", {each}); });
    }
    if ((node.is("MaxPool") || node.is("AveragePool")) && always_sees_input(node)) {
      return through([&](Variable* each) { return add("MaxPool", {each}, window_of(node)); });
    }
    if (!repeats_pixels(node)) return std::nullopt;
    return through([&](Variable* each) {
      return copy_with(add, node, {each, node.input(1), node.input(2)})[0];
    });
  }

  std::optional<NanFlags> flags_of_arithmetic(const Node& node, Builder& add) {
    if (node.inputs().size() != 2) return std::nullopt;
    for (size_t side = 0; side < 2; ++side) {
      if (is_finite_constant(node.input(side)) && same_shape(node.input(1 - side), node.output())) {
        return flags_of(node.input(1 - side));
      }
    }
    const std::optional<NanFlags> a = flags_of(node.input(0));
    const std::optional<NanFlags> b = flags_of(node.input(1));
    if (!a || !b || rank_of(node.input(0)) != rank_of(node.input(1))) return std::nullopt;
    Variable* by_pixel = merged(add, a->by_pixel, b->by_pixel);
    const bool is_alike = a->exact == a->by_pixel && b->exact == b->by_pixel;
    return NanFlags{is_alike ? by_pixel : merged(add, a->exact, b->exact), by_pixel};
  }

  std::optional<NanFlags> flags_of_concat(const Node& node, Builder& add) {
    if (node.attributes.integer("axis", 0) != 1) return std::nullopt;
    Variables parts;
    Variable* by_pixel = nullptr;
    for (Variable* x : node.inputs()) {
      const std::optional<NanFlags> flags = flags_of(x);
      if (!flags) return std::nullopt;
      parts.push_back(in_shape_of(add, flags->exact, x));
      by_pixel = by_pixel == nullptr ? flags->by_pixel : merged(add, by_pixel, flags->by_pixel);
    }
    return NanFlags{add("Concat", parts, node.attributes), by_pixel};
  }

  static std::optional<NanFlags> flags_of_convolution(const Node& node, const NanFlags& flags,
                                                      Builder& add) {
    const Node* dequantize = node.input(1)->producer();
    const Variable* weights = dequantize != nullptr && dequantize->is("DequantizeLinear")
                                  ? dequantize->input(0)
                                  : nullptr;
    if (weights == nullptr || !weights->fact.constant ||
        (node.input(2) != nullptr && !is_finite_constant(node.input(2)))) {
      return std::nullopt;
    }
    const auto ones = [&](const Shape& shape) {
      return add.constant(Tensor::from(shape, std::vector<float>(element_count(shape), 1)));
    };
    const Shape& shape = weights->fact.constant->shape();
    const std::vector<int64_t> kernel(shape.begin() + 2, shape.end());
    Node pool({.attributes = window_of(node)});
    pool.attributes.set("kernel_shape", kernel);

    Variable* by_pixel = flags.by_pixel;
    // Runtimes do not all pad a pool automatically as they do a convolution.
    if (!always_sees_input(pool) || node.attributes.text("auto_pad", "").starts_with("SAME")) {
      Shape one_filter = shape;
      one_filter[0] = one_filter[1] = 1;
      by_pixel = add("Conv", {by_pixel, ones(one_filter)}, pool.attributes);
    } else if (const auto is_one = [](int64_t size) { return size == 1; };
               !std::ranges::all_of(kernel, is_one) ||
               !std::ranges::all_of(node.attributes.integers("strides"), is_one)) {
      by_pixel = add("MaxPool", {by_pixel}, pool.attributes);
    }
    if (flags.exact == flags.by_pixel || node.attributes.integer("group", 1) == 1) {
      return NanFlags{by_pixel, by_pixel};
    }
    Variable* cells = in_shape_of(add, flags.exact, node.input(0));
    return NanFlags{add("Conv", {cells, ones(shape)}, node.attributes), by_pixel};
  }

  void restore(Variable* x, const std::unordered_set<const Node*>& needs_nan) {
    std::vector<ir::Use> others = x->uses();
    const size_t count =
        std::erase_if(others, [&](const ir::Use& use) { return needs_nan.contains(use.node); });
    if (x->fact.type != DataType::Float32 || (count == 0 && !x->is_output())) return;
    Builder add(graph_);
    // sqrt(-flag) is NaN where the flag is positive, and zero elsewhere.
    Variable* nans = add("Sqrt", {add("Neg", {flags_.at(x).exact})});
    Variable* restored = add("Add", {x, nans});
    graph_.replace(x, restored);
    others.push_back({restored->producer(), 0});
    for (const ir::Use& use : others) graph_.set_operand(use.node, use.operand, x);
  }

  ir::Graph& graph_;
  std::unordered_map<const Variable*, NanFlags> flags_;
  std::map<std::pair<Variable*, Variable*>, Variable*> merged_;
};

}  // namespace

void add_nan_flags(ir::Graph& graph) { NanFlagPass(graph).run(); }

}  // namespace ferrule::quantization
