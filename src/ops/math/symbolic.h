// Elementwise operators on the content of small integer tensors, which is how exporters compute
// shapes. Each formula gives an unknown where its result is not certain; truth values are 0 and 1.
#pragma once

#include <span>

#include "ops/inference.h"

namespace ferrule::ops::symbolic {

/// One output element from the inputs' elements at the same position.
using Formula = Dim (*)(std::span<const Dim> operands);

/// Sets the content of output 0, whose type and shape are set, if any input's is tracked.
void pass_on(Inference& rule, Formula formula);

Dim identity(std::span<const Dim> x);
Dim negate(std::span<const Dim> x);
Dim absolute(std::span<const Dim> x);
Dim add(std::span<const Dim> x);
Dim subtract(std::span<const Dim> x);
Dim multiply(std::span<const Dim> x);
/// Rounds toward zero.
Dim divide(std::span<const Dim> x);
/// Has the divisor's sign.
Dim modulo(std::span<const Dim> x);
/// Has the dividend's sign.
Dim remainder(std::span<const Dim> x);
Dim minimum(std::span<const Dim> x);
Dim maximum(std::span<const Dim> x);

Dim equal(std::span<const Dim> x);
Dim less(std::span<const Dim> x);
Dim less_or_equal(std::span<const Dim> x);
Dim greater(std::span<const Dim> x);
Dim greater_or_equal(std::span<const Dim> x);
Dim nonzero(std::span<const Dim> x);
Dim logical_not(std::span<const Dim> x);
Dim logical_and(std::span<const Dim> x);
Dim logical_or(std::span<const Dim> x);
Dim where(std::span<const Dim> x);

}  // namespace ferrule::ops::symbolic
