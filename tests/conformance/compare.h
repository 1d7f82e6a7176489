// Checking a result against the expected value, and against what shape inference predicted.
#pragma once

#include <optional>
#include <string>

#include "ferrule/value.h"
#include "graph/fact.h"

namespace ferrule::conformance {

/// The defaults are those of ONNX's backend tests.
struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-7;
};

/// How `actual` differs from `expected`, if it does: floats within the tolerance (NaN equals NaN),
/// everything else exactly.
std::optional<std::string> difference(const Value& actual, const Value& expected,
                                      const Tolerance& tolerance);

/// How `value` contradicts `fact`, if it does.
std::optional<std::string> contradiction(const ir::Fact& fact, const Value& value,
                                         const Tolerance& tolerance);

}  // namespace ferrule::conformance
