// Einsum, decomposed into MatMuls of its operands from left to right.
#include <algorithm>
#include <map>

#include "ops/composite.h"
#include "ops/math/einsum_equation.h"
#include "ops/math/types.h"

namespace ferrule::ops {
namespace {

bool has_label(const Labels& labels, int label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

Labels joined(std::initializer_list<Labels> groups) {
  Labels all;
  for (const Labels& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

/// Those of `labels` that are in `others`, or with `present` false those that are not.
Labels filtered(Labels labels, const Labels& others, bool present) {
  std::erase_if(labels, [&](int label) { return has_label(others, label) != present; });
  return labels;
}

struct EinsumOperand {
  Variable* value;
  Labels labels;

  int64_t axis(int label) const {
    return std::find(labels.begin(), labels.end(), label) - labels.begin();
  }
  std::vector<int64_t> axes(const Labels& some) const {
    std::vector<int64_t> result;
    for (const int label : some) result.push_back(axis(label));
    return result;
  }
  /// Unknown if the rank has been lost on the way.
  Dim size(int label) const {
    return value->fact.shape ? (*value->fact.shape)[axis(label)] : Dim();
  }
};

/// The steps of an Einsum, each of which adds nodes to a graph.
class EinsumSteps {
 public:
  using Operand = EinsumOperand;

  explicit EinsumSteps(Builder& add) : add_(add) {}

  /// Leaves one axis for each label.
  Operand take_diagonals(Operand x) {
    for (int64_t second = 0; second < std::ssize(x.labels); ++second) {
      const int64_t first = x.axis(x.labels[second]);
      if (first == second) continue;
      x = take_diagonal(x, first, second);
      second = 0;  // The axes have moved.
    }
    return x;
  }

  /// Sums over the labels that are not `needed`.
  Operand sum_unless(const Operand& x, const Labels& needed) {
    const Labels summed = filtered(x.labels, needed, false);
    if (summed.empty()) return x;
    return {add_("ReduceSum", {x.value, add_.integers(x.axes(summed))}, {{"keepdims", 0}}),
            filtered(x.labels, needed, true)};
  }

  /// Multiplies the two and sums over the labels that are not `needed`.
  Operand contract(Operand a, Operand b, const Labels& needed) {
    a = sum_unless(a, joined({needed, b.labels}));
    b = sum_unless(b, joined({needed, a.labels}));
    const Labels shared = filtered(a.labels, b.labels, true);
    const Labels inner = inner_labels(a, b, filtered(shared, needed, false));
    const Labels unchecked = labels_of_other_sizes(a, b, inner);
    if (!unchecked.empty()) {
      a = broadcast_along(a, b, unchecked);
      b = broadcast_along(b, a, unchecked);
    }
    const Labels batch = filtered(shared, inner, false);
    const Labels rows = filtered(a.labels, shared, false);
    const Labels columns = filtered(b.labels, shared, false);
    const Labels all = joined({batch, rows, columns});
    if (inner.empty())
      return sum_unless({add_("Mul", {spread(a, all), spread(b, all)}), all}, needed);

    Variable* product =
        add_("MatMul", {as_matrices(a, batch, rows, inner), as_matrices(b, batch, inner, columns)});
    if (rows.size() != 1 || columns.size() != 1) {
      product = reshape(
          product, {leading_sizes(product, std::ssize(batch)), sizes(a, rows), sizes(b, columns)});
    }
    return sum_unless({product, all}, needed);
  }

  Variable* arrange(const Operand& x, const Labels& order) {
    return order == x.labels ? x.value : add_.transpose(x.value, x.axes(order));
  }

 private:
  static Labels labels_of_other_sizes(const Operand& a, const Operand& b, Labels labels) {
    std::erase_if(labels, [&](int label) { return same(a.size(label), b.size(label)); });
    return labels;
  }

  /// The `summed` labels that are worth merging into a MatMul's inner axis. Labels that are known
  /// to broadcast are left out.
  static Labels inner_labels(const Operand& a, const Operand& b, Labels summed) {
    std::erase_if(summed, [&](int label) { return a.size(label).is(1) != b.size(label).is(1); });
    return summed;
  }

  /// Broadcasts `x` against `other` along these labels.
  Operand broadcast_along(const Operand& x, const Operand& other, const Labels& labels) {
    std::vector<Variable*> shape;
    for (const int label : x.labels) {
      shape.push_back(has_label(labels, label) ? sizes(other, {label}) : add_.integers({1}));
    }
    return {add_("Expand", {x.value, add_("Concat", shape, {{"axis", 0}})}), x.labels};
  }

  /// The diagonal of an n x n matrix is every (n + 1)th of its elements.
  Operand take_diagonal(const Operand& x, int64_t first, int64_t second) {
    std::vector<int64_t> order;
    Labels labels;
    for (int64_t axis = 0; axis < std::ssize(x.labels); ++axis) {
      if (axis == first || axis == second) continue;
      order.push_back(axis);
      labels.push_back(x.labels[axis]);
    }
    order.insert(order.end(), {first, second});
    Variable* moved = add_.transpose(x.value, order);
    Variable* others = leading_sizes(moved, std::ssize(labels));
    Variable* size = sizes(x, {x.labels[first]});
    Variable* flat = reshape(moved, {others, add_("Mul", {size, size})});
    Variable* diagonal =
        add_("Slice", {flat, add_.integers({0}), add_.integers({INT64_MAX}), add_.integers({-1}),
                       add_("Add", {size, add_.integers({1})})});
    labels.push_back(x.labels[first]);
    return {reshape(diagonal, {others, size}), labels};  // Slice may lose the symbolic size.
  }

  /// `x` with an axis for each of `all`, in that order.
  Variable* spread(const Operand& x, const Labels& all) {
    Variable* value = arrange(x, filtered(all, x.labels, true));
    const std::vector<int64_t> missing = Operand{nullptr, all}.axes(filtered(all, x.labels, false));
    return missing.empty() ? value : add_("Unsqueeze", {value, add_.integers(missing)});
  }

  Variable* as_matrices(const Operand& x, const Labels& batch, const Labels& rows,
                        const Labels& columns) {
    Variable* value = arrange(x, joined({batch, rows, columns}));
    if (rows.size() == 1 && columns.size() == 1) return value;
    return reshape(value, {sizes(x, batch), add_("ReduceProd", {sizes(x, rows)}),
                           add_("ReduceProd", {sizes(x, columns)})});
  }

  Variable* sizes(const Operand& x, const Labels& labels) {
    if (labels.empty()) return add_.integers({});
    return add_("Gather", {add_("Shape", {x.value}), add_.integers(x.axes(labels))});
  }

  Variable* leading_sizes(Variable* value, int64_t count) {
    return count == 0 ? add_.integers({}) : add_("Shape", {value}, {{"end", count}});
  }

  Variable* reshape(Variable* value, const std::vector<Variable*>& parts) {
    return add_("Reshape", {value, add_("Concat", parts, {{"axis", 0}})}, {{"allowzero", 1}});
  }

  Builder& add_;
};

/// Throws if a label certainly has two sizes, neither of which broadcasts.
void check_label_sizes(const std::vector<Variable*>& inputs, const std::vector<Labels>& labels) {
  std::map<int, Dim> sizes;
  for (size_t input = 0; input < labels.size(); ++input) {
    for (size_t axis = 0; axis < labels[input].size(); ++axis) {
      const int label = labels[input][axis];
      const Dim& size = (*inputs[input]->fact.shape)[axis];
      if (size.is(1)) continue;
      const std::string name = label < 0 ? "..." : std::string(1, static_cast<char>(label));
      sizes[label] = ir::unify(sizes[label], size, "the sizes of \"" + name + "\"");
    }
  }
}

class Einsum final : public Composite {
 public:
  explicit Einsum(const Node& node) : equation_(node.attributes.text("equation")) {
    const auto inputs = node.inputs();
    if (inputs.size() != equation_.input_count() ||
        std::count(inputs.begin(), inputs.end(), nullptr) > 0) {
      fail(ErrorKind::InvalidModel, "its equation has {} operands, which are not its inputs",
           equation_.input_count());
    }
  }

  std::vector<Variable*> decompose(Builder& add,
                                   const std::vector<Variable*>& inputs) const override {
    const DataType type = require_family(inputs[0]->fact.type, kNumbers);
    std::vector<size_t> ranks;
    for (size_t input = 0; input < equation_.input_count(); ++input) {
      const Fact& fact = inputs[input]->fact;
      require(fact.type == type, "its inputs must be of one type, but are {} and {}", type,
              fact.type);
      if (!fact.shape) return {};
      ranks.push_back(fact.shape->size());
    }
    const EinsumLabels labels = equation_.label(ranks);
    check_label_sizes(inputs, labels.inputs);

    EinsumSteps steps(add);
    const auto operand = [&](size_t input) {
      // Floats of under 32 bits are computed in fp32 and rounded once, at the end.
      const DataType compute_type =
          is_floating(type) && bit_width(type) < 32 ? DataType::Float32 : type;
      return steps.take_diagonals({add.cast(inputs[input], compute_type), labels.inputs[input]});
    };
    EinsumOperand result = operand(0);
    for (size_t input = 1; input < ranks.size(); ++input) {
      Labels needed = labels.output;
      for (size_t later = input + 1; later < ranks.size(); ++later) {
        needed = joined({needed, filtered(labels.inputs[later], needed, false)});
      }
      result = steps.contract(result, operand(input), needed);
    }
    Variable* y = steps.arrange(steps.sum_unless(result, labels.output), labels.output);
    return {y == inputs[0] ? add("Identity", {y}) : add.cast(y, type)};
  }

 private:
  EinsumEquation equation_;
};

const Registration kEinsumOperators{{"Einsum", make<Einsum>}};

}  // namespace
}  // namespace ferrule::ops
