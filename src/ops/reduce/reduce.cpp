// The Reduce operators.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/math/rows.h"
#include "ops/math/types.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

enum class Reduction : uint8_t { Sum, Mean, L1, SumSquare, Prod, Max, Min, L2, LogSum, LogSumExp };

/// One input and the totals that it is folded into. `kept` is its shape with ones for the reduced
/// axes.
template <class T, class Total>
struct Fold {
  /// Sets each total to `initial`, and then to step(total, element, its own index) for each of its
  /// elements.
  template <class Step>
  void operator()(Total initial, const Step& step) const {
    std::fill_n(totals, element_count(kept), initial);
    for_each_broadcast_row(shape, {kept}, [&](BroadcastRow row) {
      const T* from = x + row.first;
      const int64_t start = row.starts[0];
      if (row.steps[0] == 0) {
        Total total = totals[start];
        for (int64_t i = 0; i < row.length; ++i) total = step(total, from[i], start);
        totals[start] = total;
      } else {
        for (int64_t i = 0; i < row.length; ++i) {
          totals[start + i] = step(totals[start + i], from[i], start + i);
        }
      }
    });
  }

  const T* x;
  const Shape& shape;
  const Shape& kept;
  Total* totals;
};

class Reduce final : public Operator {
 public:
  Reduce(const Node& node, Reduction reduction)
      : reduction_(reduction),
        axes_(node.attributes.integers("axes")),
        keeps_rank_(node.attributes.flag("keepdims", true)),
        may_reduce_nothing_(node.attributes.flag("noop_with_empty_axes")) {}

  void infer(Inference& rule) const override {
    const bool takes_bool = reduction_ == Reduction::Max || reduction_ == Reduction::Min;
    rule.set_type(0, require_family(rule.type(0), takes_bool ? kNumbersAndBools : kNumbers));
    if (rule.has(1)) require_family(rule.type(1), kIntegers);
    const std::optional<Dims> listed = rule.has(1) ? rule.elements(1) : ir::to_dims(axes_);
    const std::optional<Ints> axes = listed ? ir::to_shape(*listed) : std::nullopt;
    if (axes && axes->empty() && !may_reduce_nothing_ && !keeps_rank_) rule.set_shape(0, {});

    const Dims& input = rule.shape(0);
    if (!axes) {
      if (keeps_rank_) {
        Dims shape;
        for (const Dim& size : input) shape.push_back(size.is(1) ? size : Dim());
        rule.set_shape(0, std::move(shape));
      } else if (listed && listed->size() <= input.size()) {
        rule.set_shape(0, Dims(input.size() - listed->size()));
      }
      return;
    }
    const Ints reduced = mark(*axes, input.size());
    Dims shape;
    for (size_t axis = 0; axis < input.size(); ++axis) {
      if (reduced[axis] == 0 || keeps_rank_) shape.push_back(reduced[axis] == 0 ? input[axis] : 1);
    }
    rule.set_shape(0, std::move(shape));
    // Exporters count elements with a ReduceProd of a shape. If the output has more than one
    // element, set_elements ignores this.
    if (const auto elements = rule.tracked_elements(0); elements && reduction_ == Reduction::Prod) {
      if (rule.type(0) == DataType::Int64 || !ir::product(*elements).is_constant()) {
        rule.set_elements(0, {ir::product(*elements)});
      }
    }
  }

  void run(Call& call) const override {
    const Tensor& input = call.input(0);
    const Ints reduced = mark(
        call.has(1) ? std::span(call.read<int64_t>(1), call.input(1).size()) : axes_, input.rank());
    Shape kept = input.shape();
    for (size_t axis = 0; axis < kept.size(); ++axis) {
      if (reduced[axis] != 0) kept[axis] = 1;
    }
    const bool is_real = reduction_ == Reduction::L2 || reduction_ == Reduction::LogSum ||
                         reduction_ == Reduction::LogSumExp;
    dispatch_number(
        is_real && !is_floating(input.type()) ? DataType::Float64 : input.type(), [&]<class T>() {
          using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
          reduce(call, Fold<T, Total>{call.read<T>(0), input.shape(), kept, call.write<Total>(0)});
        });
  }

 private:
  /// 1 for each axis that is reduced, and 0 for the others.
  Ints mark(std::span<const int64_t> axes, size_t rank) const {
    Ints reduced = filled(rank, axes.empty() && !may_reduce_nothing_ ? 1 : 0);
    for (const int64_t axis : axes) {
      require(reduced[normalize_axis(axis, rank)]++ == 0, "axis {} is listed twice", axis);
    }
    return reduced;
  }

  template <class T, class Total>
  void reduce(Call& call, const Fold<T, Total>& fold) const {
    constexpr bool kReal = std::is_floating_point_v<T>;
    constexpr Total kInfinity = std::numeric_limits<Total>::infinity();
    const DataType type = call.input(0).type();
    switch (reduction_) {
      case Reduction::Sum:
      case Reduction::Mean:
      case Reduction::LogSum:
        fold(0, [](Total sum, Total x, int64_t) { return wrapping_add(sum, x); });
        break;
      case Reduction::L1:
        fold(0, [](Total sum, Total x, int64_t) {
          return wrapping_add(sum, is_negative(x) ? wrapping_negate(x) : x);
        });
        break;
      case Reduction::SumSquare:
      case Reduction::L2:
        fold(0, [](Total sum, Total x, int64_t) {
          return wrapping_add(sum, wrapping_multiply(x, x));
        });
        break;
      case Reduction::Prod:
        fold(1, [](Total total, Total x, int64_t) { return wrapping_multiply(total, x); });
        break;
      case Reduction::Max:
      case Reduction::LogSumExp:
        fold(kReal ? -kInfinity : static_cast<Total>(lowest_of(type)),
             [](Total most, Total x, int64_t) { return nan_max(most, x); });
        break;
      case Reduction::Min:
        fold(kReal ? kInfinity : static_cast<Total>(highest_of(type)),
             [](Total least, Total x, int64_t) { return nan_min(least, x); });
        break;
    }

    const std::span totals(fold.totals, call.output(0).size());
    const int64_t each = call.input(0).size() / call.output(0).size();
    const auto count = static_cast<Total>(each);
    if (reduction_ == Reduction::Mean && (kReal || count != 0)) {
      for (Total& total : totals) total /= count;
    }
    if constexpr (kReal) {
      if (reduction_ == Reduction::LogSumExp) finish_log_sum_exp(call, fold);
      for (double& total : totals) {
        if (reduction_ == Reduction::L2) total = std::sqrt(total);
        if (reduction_ == Reduction::LogSum) total = std::log(total);
      }
    }
  }

  /// The totals hold the maxima, which are subtracted so that exp cannot overflow.
  template <class T>
  static void finish_log_sum_exp(Call& call, const Fold<T, double>& largest) {
    const int64_t count = call.output(0).size();
    const Fold<T, double> sums{largest.x, largest.shape, largest.kept, call.scratch<double>(count)};
    sums(0,
         [&](double sum, double x, int64_t at) { return sum + std::exp(x - largest.totals[at]); });
    for (int64_t i = 0; i < count; ++i) {
      if (std::isfinite(largest.totals[i])) largest.totals[i] += std::log(sums.totals[i]);
    }
  }

  Reduction reduction_;
  std::vector<int64_t> axes_;  ///< In the opsets where they are an attribute.
  bool keeps_rank_;
  bool may_reduce_nothing_;
};

const Registration kReduceOperators{
    {"ReduceL1", make<Reduce, Reduction::L1>},
    {"ReduceL2", make<Reduce, Reduction::L2>},
    {"ReduceLogSum", make<Reduce, Reduction::LogSum>},
    {"ReduceLogSumExp", make<Reduce, Reduction::LogSumExp>},
    {"ReduceMax", make<Reduce, Reduction::Max>},
    {"ReduceMean", make<Reduce, Reduction::Mean>},
    {"ReduceMin", make<Reduce, Reduction::Min>},
    {"ReduceProd", make<Reduce, Reduction::Prod>},
    {"ReduceSum", make<Reduce, Reduction::Sum>},
    {"ReduceSumSquare", make<Reduce, Reduction::SumSquare>},
};

}  // namespace
}  // namespace ferrule::ops
