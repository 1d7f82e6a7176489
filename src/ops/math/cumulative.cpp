// CumSum, CumProd and LogCumSumExp.
#include <cmath>
#include <limits>

#include "base/convert.h"
#include "graph/constant.h"
#include "ops/math/rows.h"
#include "ops/math/types.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

enum class Running : uint8_t { Sum, Product, LogSumExp };

double log_add_exp(double a, double b) {
  const double largest = nan_max(a, b);
  return std::isfinite(largest) ? largest + std::log1p(std::exp(-std::abs(a - b))) : largest;
}

class Cumulative final : public Operator {
 public:
  Cumulative(const Node& node, Running running)
      : running_(running),
        axis_(node.attributes.integer("axis", 0)),
        is_exclusive_(node.attributes.flag("exclusive")),
        is_reversed_(node.attributes.flag("reverse")) {}

  void infer(Inference& rule) const override {
    require_family(rule.type(0), has_axis_input() ? kNumbers : kFloats);
    rule.set_like(0, 0);
    if (!has_axis_input()) {
      normalize_axis(axis_, rule.rank(0));
      return;
    }
    require_family(rule.type(1), kIntegers);
    require(!differs(ir::product(rule.shape(1)), 1),
            "its axis must be one number, but has the shape {}", rule.shape(1));
    if (const ir::ConstantPtr& axis = rule.fact(1).constant) {
      normalize_axis(element_as<int64_t>(axis->tensor()), rule.rank(0));
    }
  }

  void run(Call& call) const override {
    dispatch_number(call.input(0).type(), [&]<class T>() {
      using Total = Accumulator<T>;
      if (running_ == Running::Sum) {
        accumulate<T>(call, 0, [](Total a, Total b) { return a + b; });
      } else if (running_ == Running::Product) {
        accumulate<T>(call, 1, [](Total a, Total b) { return a * b; });
      } else if constexpr (std::is_floating_point_v<T>) {
        accumulate<T>(call, -std::numeric_limits<double>::infinity(), log_add_exp);
      }
    });
  }

 private:
  bool has_axis_input() const { return running_ != Running::LogSumExp; }

  template <class T, class Step>
  void accumulate(Call& call, Accumulator<T> initial, const Step& step) const {
    const AxisLines lines(call.input(0).shape(),
                          has_axis_input() ? element_as<int64_t>(call.input(1)) : axis_);
    const T* x = call.read<T>(0);
    T* y = call.write<T>(0);
    auto* totals = call.scratch<Accumulator<T>>(lines.inner);
    for (int64_t outer = 0; outer < lines.outer; ++outer) {
      std::fill_n(totals, lines.inner, initial);
      for (int64_t n = 0; n < lines.count; ++n) {
        const int64_t start =
            (outer * lines.count + (is_reversed_ ? lines.count - 1 - n : n)) * lines.inner;
        for (int64_t i = 0; i < lines.inner; ++i) {
          const Accumulator<T> before = totals[i];
          totals[i] = step(before, x[start + i]);
          y[start + i] = static_cast<T>(is_exclusive_ ? before : totals[i]);
        }
      }
    }
  }

  Running running_;
  int64_t axis_;
  bool is_exclusive_;
  bool is_reversed_;
};

const Registration kCumulativeOperators{
    {"CumSum", make<Cumulative, Running::Sum>},
    {"CumProd", make<Cumulative, Running::Product>},
    {"LogCumSumExp", make<Cumulative, Running::LogSumExp>},
};

}  // namespace
}  // namespace ferrule::ops
