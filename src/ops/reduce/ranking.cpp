// ArgMax, ArgMin and TopK.
#include <algorithm>
#include <numeric>

#include "ops/math/rows.h"
#include "ops/math/types.h"
#include "ops/nn/checks.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

enum class Extreme : uint8_t { Largest, Smallest };

/// Points at the element that ReduceMax or ReduceMin gives, so at a NaN if there is one.
class ArgExtreme final : public Operator {
 public:
  ArgExtreme(const Node& node, Extreme extreme)
      : wants_largest_(extreme == Extreme::Largest),
        axis_(node.attributes.integer("axis", 0)),
        keeps_rank_(node.attributes.flag("keepdims", true)),
        prefers_last_(node.attributes.flag("select_last_index")) {}

  void infer(Inference& rule) const override {
    require_family(rule.type(0), kNumbers);
    rule.set_type(0, DataType::Int64);
    Dims shape = rule.shape(0);
    const auto axis = static_cast<ptrdiff_t>(normalize_axis(axis_, shape.size()));
    shape[axis] = 1;
    if (!keeps_rank_) shape.erase(shape.begin() + axis);
    rule.set_shape(0, std::move(shape));
  }

  void run(Call& call) const override {
    const AxisLines lines(call.input(0).shape(), axis_);
    require(lines.count > 0, "axis {} is empty, so there is no index to give", axis_);
    auto* y = call.write<int64_t>(0);
    dispatch_number(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      for (int64_t line = 0; line < lines.lines(); ++line) {
        y[line] = find(x + lines.start(line), lines.count, lines.inner);
      }
    });
  }

 private:
  template <class T>
  int64_t find(const T* x, int64_t count, int64_t stride) const {
    int64_t best = prefers_last_ ? count - 1 : 0;
    T extreme = x[best * stride];
    for (int64_t n = 0; n < count; ++n) {
      const int64_t i = prefers_last_ ? count - 1 - n : n;
      const T value = x[i * stride];
      if (is_nan(value)) return i;
      if (wants_largest_ ? value > extreme : value < extreme) {
        best = i;
        extreme = value;
      }
    }
    return best;
  }

  bool wants_largest_;
  int64_t axis_;
  bool keeps_rank_;
  bool prefers_last_;
};

/// Always sorts its results. NaN ranks above every number.
class TopK final : public Operator {
 public:
  explicit TopK(const Node& node)
      : axis_(node.attributes.integer("axis", -1)),
        wants_largest_(node.attributes.flag("largest", true)) {
    if (node.opset < 10) count_ = node.attributes.integer("k");
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, require_family(rule.type(0), kNumbers));
    rule.set_type(1, DataType::Int64);
    Dims shape = rule.shape(0);
    Dim& size = shape[normalize_axis(axis_, shape.size())];
    const Dim count = count_ ? Dim(*count_) : count_input(rule);
    require(!count.is_constant() ||
                (count.value() >= 0 && (!size.is_constant() || count.value() <= size.value())),
            "it cannot take {} elements from an axis of size {}", count, size);
    size = count;
    rule.set_shape(0, shape);
    rule.set_shape(1, shape);
  }

  void run(Call& call) const override {
    const AxisLines lines(call.input(0).shape(), axis_);
    const int64_t count = AxisLines(call.output(call.wants(0) ? 0 : 1).shape(), axis_).count;
    auto* indices = call.wants(1) ? call.write<int64_t>(1) : nullptr;
    auto* order = call.scratch<int64_t>(lines.count);
    dispatch_number(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      T* values = call.wants(0) ? call.write<T>(0) : nullptr;
      for (int64_t line = 0; line < lines.lines(); ++line) {
        const T* from = x + lines.start(line);
        std::iota(order, order + lines.count, 0);
        std::partial_sort(order, order + count, order + lines.count, [&](int64_t i, int64_t j) {
          const T a = from[i * lines.inner];
          const T b = from[j * lines.inner];
          if (a == b || (is_nan(a) && is_nan(b))) return i < j;
          return (a > b || is_nan(a)) == wants_largest_;
        });
        for (int64_t i = 0, to = lines.start(line, count); i < count; ++i, to += lines.inner) {
          if (values != nullptr) values[to] = from[order[i] * lines.inner];
          if (indices != nullptr) indices[to] = order[i];
        }
      }
    });
  }

 private:
  static Dim count_input(Inference& rule) {
    require_family(rule.type(1), kIntegers);
    return scalar_element(rule, 1, "K");
  }

  int64_t axis_;
  bool wants_largest_;
  std::optional<int64_t> count_;  ///< K, in the opsets where it is an attribute.
};

const Registration kRankingOperators{
    {"ArgMax", make<ArgExtreme, Extreme::Largest>},
    {"ArgMin", make<ArgExtreme, Extreme::Smallest>},
    {"TopK", make<TopK>},
};

}  // namespace
}  // namespace ferrule::ops
