#include <random>

#include "support/evaluate_dim.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ir::Dims;

/// A symbolic size, and the result of the same steps in integer arithmetic.
struct Worked {
  Dim dim;
  int64_t value;
};

Worked random_formula(std::minstd_rand& random, const SymbolValues& values, int depth) {
  if (depth == 0) {
    const std::string name(1, static_cast<char>('a' + random() % 3));
    const int64_t constant = static_cast<int64_t>(random() % 9) - 3;
    return random() % 2 == 0 ? Worked{constant, constant}
                             : Worked{Dim::symbol(name), values.at(name)};
  }
  Worked a = random_formula(random, values, depth - 1);
  const Worked b = random_formula(random, values, static_cast<int>(random() % depth));
  switch (random() % 8) {
    case 0:
      return {a.dim - b.dim, a.value - b.value};
    case 1:
      return {a.dim * b.dim, a.value * b.value};
    case 2:
      if (b.value == 0) return a;
      return {floor_div(a.dim, b.dim), floored_quotient(a.value, b.value)};
    case 3:
      if (b.value == 0) return a;
      return {ceil_div(a.dim, b.dim), -floored_quotient(-a.value, b.value)};
    case 4:
      return {min(a.dim, b.dim), std::min(a.value, b.value)};
    case 5:
      return {max(a.dim, b.dim), std::max(a.value, b.value)};
    case 6:
      if (a.value < 0 || b.value < 0 || (a.value != b.value && a.value != 1 && b.value != 1)) {
        return a;
      }
      return {broadcast(a.dim, b.dim), a.value == 1 ? b.value : a.value};
    default:
      return {a.dim + b.dim, a.value + b.value};
  }
}

TEST(Dim, AgreesWithIntegerArithmetic) {
  std::minstd_rand random(1);
  constexpr int kTrials = 4000;
  int known = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    SymbolValues values;
    for (const char* name : {"a", "b", "c"}) values[name] = static_cast<int64_t>(random() % 5);
    const auto [dim, value] = random_formula(random, values, 1 + trial % 4);
    if (dim.is_unknown()) continue;
    ++known;
    SCOPED_TRACE(fmt::format("{} at a={} b={} c={}", dim, values["a"], values["b"], values["c"]));
    ASSERT_EQ(evaluate_dim(dim, values), value);
    ASSERT_TRUE(value >= 0 || !dim.is_nonnegative());
    ASSERT_FALSE(differs(dim, value));
  }
  EXPECT_GT(known, kTrials * 9 / 10);
}

TEST(Dim, GivesEqualPolynomialsOneRepresentation) {
  const Dim a = Dim::symbol("a");
  const Dim b = Dim::symbol("b");
  EXPECT_TRUE(same((a + b) * (a - b), a * a - b * b));
  EXPECT_TRUE(same(floor_div(a * b * 384, b * 32), a * 12));
  EXPECT_TRUE(same(floor_div(a * 4 + 7, Dim(2)), a * 2 + 3));
  EXPECT_TRUE(same(min(a, a + 1), a));
  EXPECT_TRUE(same(broadcast(a, broadcast(b, a)), broadcast(a, b)));
  EXPECT_TRUE((a - a).is(0));
  EXPECT_FALSE(same(a, b));
  EXPECT_FALSE(differs(a, b));
}

TEST(Dim, IsUnknownAfterOverflow) {
  EXPECT_TRUE((Dim(INT64_MAX) + 1).is_unknown());
  EXPECT_TRUE((Dim(INT64_MAX) * 2).is_unknown());
  EXPECT_TRUE(floor_div(Dim(INT64_MIN), Dim(-1)).is_unknown());
  EXPECT_TRUE((Dim::symbol("a") * INT64_MAX * 2).is_unknown());
  EXPECT_FALSE(same(Dim(), Dim()));
  EXPECT_TRUE((Dim() * 0).is(0));
}

TEST(Dim, RejectsWhatIsCertainlyWrong) {
  const Dim n = Dim::symbol("n");
  EXPECT_EQ(error_of([&] { floor_div(n, Dim(0)); }), "a size is divided by zero");
  EXPECT_EQ(error_of([] { ir::unify(2, 3, "the sizes"); }),
            "the sizes must be equal, but are 2 and 3");
  EXPECT_EQ(error_of([&] { broadcast(Dims{n, 2}, Dims{3}); }),
            "the shapes n x 2 and 3 cannot be broadcast together");
  EXPECT_EQ(to_string(broadcast(Dims{n, 1, n}, Dims{4, 5})), "n x 4 x 5");
}

}  // namespace
}  // namespace ferrule::testing
