// Symbolic dimensions: sizes that may be expressions over named symbols.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/check.h"

namespace ferrule::ir {

/// An integer, a polynomial over symbols (which stand for sizes, so are never negative), or
/// unknown. Quotients, minima and the like that do not simplify become symbols named after their
/// formula. Arithmetic with an unknown gives an unknown; so does overflow.
class Dim {
 public:
  /// Unknown.
  Dim() = default;
  Dim(int64_t value) : known_(true), value_(value) {}  // NOLINT(google-explicit-constructor)

  static Dim symbol(std::string name);

  bool is_unknown() const { return !known_; }
  bool is_constant() const { return known_ && !expression_; }
  /// Whether this is certainly `value`.
  bool is(int64_t value) const { return is_constant() && value_ == value; }
  /// Whether this is certainly zero or more.
  bool is_nonnegative() const;
  /// Throws unless is_constant().
  int64_t value() const;

  /// Whether the two are certainly equal. There is no ==, because "not the same" does not mean
  /// "different": shape rules reject with differs(), rewrites match with same().
  friend bool same(const Dim& a, const Dim& b);
  /// Whether the two are certainly unequal.
  friend bool differs(const Dim& a, const Dim& b);

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  /// These throw if `b` is certainly zero.
  friend Dim floor_div(const Dim& a, const Dim& b);
  friend Dim ceil_div(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);
  /// The size of two broadcast axes. The caller checks that they are compatible.
  friend Dim broadcast(const Dim& a, const Dim& b);

  friend std::string to_string(const Dim& dim);

 private:
  struct Expression;
  friend struct Expression;

  bool known_ = false;
  int64_t value_ = 0;
  std::shared_ptr<const Expression> expression_;
};

using Dims = std::vector<Dim>;

Dims to_dims(std::span<const int64_t> sizes);
/// Empty unless every size is a constant.
std::optional<Shape> to_shape(const Dims& dims);
/// Such as "batch x 3 x 224 x 224", or "1x3x224x224" when all are constants.
std::string to_string(const Dims& dims);

bool same(const Dims& a, const Dims& b);
/// Whether the ranks differ, or some axis certainly does.
bool differs(const Dims& a, const Dims& b);

/// The product of axes [first, last).
Dim product(const Dims& dims, size_t first = 0, size_t last = SIZE_MAX);

/// The NumPy broadcast of two shapes. Throws if they certainly do not fit.
Dims broadcast(const Dims& a, const Dims& b);

/// Merges two sizes that must be equal, and returns the better known. Throws if they certainly
/// differ, with a message that begins with `what`, such as "the inner sizes".
Dim unify(const Dim& a, const Dim& b, std::string_view what);

}  // namespace ferrule::ir

template <>
struct fmt::formatter<ferrule::ir::Dim> : ferrule::ToStringFormatter {};
template <>
struct fmt::formatter<ferrule::ir::Dims> : ferrule::ToStringFormatter {};
