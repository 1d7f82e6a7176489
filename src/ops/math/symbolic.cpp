#include "ops/math/symbolic.h"

#include <algorithm>

#include "base/shapes.h"

namespace ferrule::ops::symbolic {
namespace {

/// Symbolic arithmetic assumes no overflow. That holds for shape arithmetic but not for hashes and
/// sentinels, which are recognised by their huge constants.
bool may_wrap(std::span<const Dim> x) {
  constexpr int64_t kHuge = 1 << 20;
  const auto is_huge = [](const Dim& d) {
    return d.is_constant() && (d.value() > kHuge || d.value() < -kHuge);
  };
  return (is_huge(x[0]) && !x[1].is_constant()) || (is_huge(x[1]) && !x[0].is_constant());
}

Dim is_less(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.value() < b.value() ? 1 : 0;
  if ((b - a - 1).is_nonnegative()) return 1;
  return (a - b).is_nonnegative() ? Dim(0) : Dim();
}

Dim is_equal(const Dim& a, const Dim& b) {
  if (same(a, b)) return 1;
  return is_less(a, b).is(1) || is_less(b, a).is(1) ? Dim(0) : Dim();
}

/// 1 if `x` is certainly not negative, -1 if certainly not positive, else unknown.
Dim sign_of(const Dim& x) {
  if (x.is_nonnegative()) return 1;
  return (x * -1).is_nonnegative() ? Dim(-1) : Dim();
}

}  // namespace

void pass_on(Inference& rule, Formula formula) {
  if (formula == nullptr || !rule.wants(0) || !rule.output(0).is_concrete()) return;
  const Fact& output = rule.output(0);
  const Dim count = ir::product(*output.shape);
  if (!count.is_constant() || count.is(0) || count.value() > Fact::kMostElements) return;
  const Shape shape = output.sizes();

  std::vector<Dims> operands(count.value(), Dims(rule.input_count()));
  bool is_tracked = false;
  for (size_t input = 0; input < rule.input_count(); ++input) {
    const std::optional<Dims> elements = rule.tracked_elements(input);
    if (!elements || !rule.fact(input).is_concrete()) continue;
    is_tracked = true;
    const Ints strides = broadcast_strides(rule.fact(input).sizes(), shape);
    Ints index = filled(shape.size(), 0);
    for (Dims& position : operands) {
      position[input] = elements->at(offset_of(index, strides));
      next_index(index, shape);
    }
  }
  if (!is_tracked) return;

  Dims results;
  for (const Dims& position : operands) {
    Dim& result = results.emplace_back(formula(position));
    if (output.type == DataType::Int32 && result.is_constant()) {
      result = static_cast<int32_t>(result.value());
    }
  }
  if (!std::all_of(results.begin(), results.end(), [](const Dim& d) { return d.is_unknown(); })) {
    rule.set_elements(0, std::move(results));
  }
}

Dim identity(std::span<const Dim> x) { return x[0]; }
Dim negate(std::span<const Dim> x) { return x[0] * -1; }
Dim absolute(std::span<const Dim> x) { return x[0] * sign_of(x[0]); }
Dim add(std::span<const Dim> x) { return may_wrap(x) ? Dim() : x[0] + x[1]; }
Dim subtract(std::span<const Dim> x) { return may_wrap(x) ? Dim() : x[0] - x[1]; }
Dim multiply(std::span<const Dim> x) { return may_wrap(x) ? Dim() : x[0] * x[1]; }

Dim divide(std::span<const Dim> x) {
  if (x[1].is(0)) return {};  // The kernel reports the division by zero, if it ever runs.
  Dim floored = floor_div(x[0], x[1]);
  if (same(floored * x[1], x[0])) return floored;
  const Dim sign = sign_of(x[0]) * sign_of(x[1]);
  if (sign.is_unknown()) return {};
  return floor_div(x[0] * sign_of(x[0]), x[1] * sign_of(x[1])) * sign;
}

Dim modulo(std::span<const Dim> x) {
  return x[1].is(0) ? Dim() : x[0] - floor_div(x[0], x[1]) * x[1];
}

Dim remainder(std::span<const Dim> x) { return x[1].is(0) ? Dim() : x[0] - divide(x) * x[1]; }

Dim minimum(std::span<const Dim> x) {
  Dim result = x[0];
  for (const Dim& next : x.subspan(1)) result = min(result, next);
  return result;
}

Dim maximum(std::span<const Dim> x) {
  Dim result = x[0];
  for (const Dim& next : x.subspan(1)) result = max(result, next);
  return result;
}

Dim equal(std::span<const Dim> x) { return is_equal(x[0], x[1]); }
Dim less(std::span<const Dim> x) { return is_less(x[0], x[1]); }
Dim less_or_equal(std::span<const Dim> x) { return Dim(1) - greater(x); }
Dim greater(std::span<const Dim> x) { return is_less(x[1], x[0]); }
Dim greater_or_equal(std::span<const Dim> x) { return Dim(1) - less(x); }
Dim nonzero(std::span<const Dim> x) { return Dim(1) - logical_not(x); }
Dim logical_not(std::span<const Dim> x) { return is_equal(x[0], 0); }
Dim logical_and(std::span<const Dim> x) { return x[0] * x[1]; }
Dim logical_or(std::span<const Dim> x) { return Dim(1) - (Dim(1) - x[0]) * (Dim(1) - x[1]); }

Dim where(std::span<const Dim> x) {
  if (x[0].is(1) || same(x[1], x[2])) return x[1];
  return x[0].is(0) ? x[2] : Dim();
}

}  // namespace ferrule::ops::symbolic
