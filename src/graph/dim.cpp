#include "graph/dim.h"

#include <algorithm>
#include <iterator>

namespace ferrule::ir {
// Not an anonymous namespace, because Dim::Expression has members of these types.
inline namespace polynomial {

struct Atom {
  std::string name;
  bool nonnegative = true;
  /// For a broadcast, the sorted names of the sizes that it is made from.
  std::vector<std::string> broadcast_of;

  bool operator<(const Atom& other) const { return name < other.name; }
  bool operator==(const Atom& other) const { return name == other.name; }
};

struct Term {
  std::vector<Atom> factors;  ///< Sorted; none for the constant term.
  int64_t coefficient = 0;

  bool operator==(const Term& other) const = default;
};

using Terms = std::vector<Term>;

// Larger expressions would cost more to handle than they could prove.
constexpr size_t kMostTerms = 16;
constexpr size_t kMostFactors = 8;
constexpr size_t kLongestName = 256;

}  // namespace polynomial

struct Dim::Expression {
  Terms terms;  ///< Sorted by factors, which are distinct; no coefficient is zero.

  static Terms of(const Dim& dim) {
    if (dim.expression_) return dim.expression_->terms;
    return dim.value_ == 0 ? Terms{} : Terms{{{}, dim.value_}};
  }

  static Dim sum(Terms parts) {
    Terms terms;
    for (Term& part : parts) {
      auto place = terms.begin();
      while (place != terms.end() && place->factors < part.factors) ++place;
      if (place == terms.end() || place->factors != part.factors) {
        terms.insert(place, std::move(part));
      } else if (__builtin_add_overflow(place->coefficient, part.coefficient,
                                        &place->coefficient)) {
        return {};
      }
    }
    std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
    if (terms.empty()) return 0;
    if (terms.size() == 1 && terms[0].factors.empty()) return terms[0].coefficient;
    if (terms.size() > kMostTerms) return {};
    Dim dim(0);
    dim.expression_ = std::make_shared<const Expression>(Expression{std::move(terms)});
    return dim;
  }

  static Dim atom(Atom atom) { return sum({{{std::move(atom)}, 1}}); }

  static Dim call(const char* function, const Dim& a, const Dim& b, bool nonnegative) {
    std::string name = fmt::format("{}({}, {})", function, a, b);
    return name.size() > kLongestName ? Dim() : atom({std::move(name), nonnegative});
  }

  static std::vector<std::string> broadcast_parts(const Dim& dim) {
    const Terms& terms = dim.expression_->terms;
    if (terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1 &&
        !terms[0].factors[0].broadcast_of.empty()) {
      return terms[0].factors[0].broadcast_of;
    }
    return {to_string(dim)};
  }
};

Dim Dim::symbol(std::string name) { return Expression::atom({std::move(name)}); }

bool Dim::is_nonnegative() const {
  if (!expression_) return known_ && value_ >= 0;
  for (const Term& term : expression_->terms) {
    if (term.coefficient < 0) return false;
    for (const Atom& atom : term.factors) {
      if (!atom.nonnegative) return false;
    }
  }
  return true;
}

int64_t Dim::value() const {
  require(is_constant(), "the size {} is not a constant", *this);
  return value_;
}

bool same(const Dim& a, const Dim& b) {
  if (a.expression_ && b.expression_) return a.expression_->terms == b.expression_->terms;
  return a.is_constant() && b.is(a.value_);
}

bool differs(const Dim& a, const Dim& b) {
  return a.is_constant() && b.is_constant() && a.value_ != b.value_;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown()) return {};
  if (a.is_constant() && b.is_constant()) {
    int64_t sum = 0;
    return __builtin_add_overflow(a.value_, b.value_, &sum) ? Dim() : Dim(sum);
  }
  Terms terms = Dim::Expression::of(a);
  for (Term& term : Dim::Expression::of(b)) terms.push_back(std::move(term));
  return Dim::Expression::sum(std::move(terms));
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is(0) || b.is(0)) return 0;
  if (a.is_unknown() || b.is_unknown()) return {};
  if (a.is_constant() && b.is_constant()) {
    int64_t product = 0;
    return __builtin_mul_overflow(a.value_, b.value_, &product) ? Dim() : Dim(product);
  }
  Terms terms;
  for (const Term& x : Dim::Expression::of(a)) {
    for (const Term& y : Dim::Expression::of(b)) {
      Term& term = terms.emplace_back();
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(term.factors));
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &term.coefficient) ||
          term.factors.size() > kMostFactors) {
        return {};
      }
    }
  }
  return Dim::Expression::sum(std::move(terms));
}

Dim floor_div(const Dim& a, const Dim& b) {
  require(!b.is(0), "a size is divided by zero");
  if (a.is_unknown() || b.is_unknown()) return {};
  if (b.is(-1)) return a * -1;
  if (a.is_constant() && b.is_constant()) {
    return a.value_ / b.value_ - (a.value_ % b.value_ != 0 && (a.value_ < 0) != (b.value_ < 0));
  }
  if (same(a, b)) return 1;

  // Terms that a one-term divisor divides exactly come out of the quotient.
  Terms whole;
  Terms rest;
  const Terms divisor = Dim::Expression::of(b);
  const Term& by = divisor[0];
  for (Term& term : Dim::Expression::of(a)) {
    if (divisor.size() == 1 && by.coefficient > 0 && term.coefficient % by.coefficient == 0 &&
        std::includes(term.factors.begin(), term.factors.end(), by.factors.begin(),
                      by.factors.end())) {
      Term& quotient = whole.emplace_back(Term{{}, term.coefficient / by.coefficient});
      std::set_difference(term.factors.begin(), term.factors.end(), by.factors.begin(),
                          by.factors.end(), std::back_inserter(quotient.factors));
    } else {
      rest.push_back(std::move(term));
    }
  }
  const Dim left = Dim::Expression::sum(std::move(rest));
  Dim exact = Dim::Expression::sum(std::move(whole));
  if (left.is(0)) return exact;
  if (left.is_constant() && b.is_constant()) return exact + floor_div(left, b);
  return exact + Dim::Expression::call("div", left, b, left.is_nonnegative() && b.is_nonnegative());
}

Dim ceil_div(const Dim& a, const Dim& b) {
  return b.is_nonnegative() ? floor_div(a + b - 1, b) : floor_div(a * -1, b) * -1;
}

Dim min(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown()) return {};
  if (a.is_constant() && b.is_constant()) return std::min(a.value_, b.value_);
  if (b.is(INT64_MAX) || (b - a).is_nonnegative()) return a;
  if (a.is(INT64_MAX) || (a - b).is_nonnegative()) return b;
  return Dim::Expression::call("min", a, b, a.is_nonnegative() && b.is_nonnegative());
}

Dim max(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown()) return {};
  if (a.is_constant() && b.is_constant()) return std::max(a.value_, b.value_);
  if ((a - b).is_nonnegative()) return a;
  if ((b - a).is_nonnegative()) return b;
  return Dim::Expression::call("max", a, b, a.is_nonnegative() || b.is_nonnegative());
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (b.is(1) || same(a, b)) return a;
  if (a.is(1)) return b;
  if (a.is_constant()) return a;
  if (b.is_constant()) return b;
  if (a.is_unknown() || b.is_unknown()) return {};
  const std::vector<std::string> of_a = Dim::Expression::broadcast_parts(a);
  const std::vector<std::string> of_b = Dim::Expression::broadcast_parts(b);
  Atom atom;
  std::set_union(of_a.begin(), of_a.end(), of_b.begin(), of_b.end(),
                 std::back_inserter(atom.broadcast_of));
  for (const std::string& part : atom.broadcast_of) {
    atom.name += (atom.name.empty() ? "broadcast(" : ", ") + part;
  }
  atom.name += ")";
  return atom.name.size() > kLongestName ? Dim() : Dim::Expression::atom(std::move(atom));
}

std::string to_string(const Dim& dim) {
  if (dim.is_unknown()) return "?";
  if (dim.is_constant()) return std::to_string(dim.value_);
  std::string text;
  const Terms& terms = dim.expression_->terms;
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
    if (!text.empty() && term->coefficient > 0) text += "+";
    std::string part;
    if (term->coefficient != 1 || term->factors.empty()) part = std::to_string(term->coefficient);
    for (const Atom& atom : term->factors) part += (part.empty() ? "" : "*") + atom.name;
    text += part;
  }
  return text;
}

Dims to_dims(std::span<const int64_t> sizes) { return {sizes.begin(), sizes.end()}; }

std::optional<Shape> to_shape(const Dims& dims) {
  Shape shape;
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    shape.push_back(dim.value());
  }
  return shape;
}

std::string to_string(const Dims& dims) {
  if (const std::optional<Shape> shape = to_shape(dims)) return to_string(*shape);
  std::string text;
  for (const Dim& dim : dims) text += (text.empty() ? "" : " x ") + to_string(dim);
  return text;
}

bool same(const Dims& a, const Dims& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Dim& x, const Dim& y) { return same(x, y); });
}

bool differs(const Dims& a, const Dims& b) {
  return !std::equal(a.begin(), a.end(), b.begin(), b.end(),
                     [](const Dim& x, const Dim& y) { return !differs(x, y); });
}

Dim product(const Dims& dims, size_t first, size_t last) {
  Dim result = 1;
  for (size_t axis = first; axis < std::min(last, dims.size()); ++axis) {
    result = result * dims[axis];
  }
  return result;
}

Dims broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  const size_t skipped = result.size() - shorter.size();
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    Dim& size = result[skipped + axis];
    require(size.is(1) || shorter[axis].is(1) || !differs(size, shorter[axis]),
            "the shapes {} and {} cannot be broadcast together", a, b);
    size = broadcast(size, shorter[axis]);
  }
  return result;
}

Dim unify(const Dim& a, const Dim& b, std::string_view what) {
  require(!differs(a, b), "{} must be equal, but are {} and {}", what, a, b);
  return a.is_unknown() || b.is_constant() ? b : a;
}

}  // namespace ferrule::ir
