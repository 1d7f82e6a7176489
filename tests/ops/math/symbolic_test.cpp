#include "base/convert.h"
#include "base/tensors.h"
#include "graph/constant.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

class ShapeArithmetic : public ::testing::Test {
 public:
  /// A one-element tensor that holds `size`.
  Variable* holding(const Dim& size) {
    if (size.is_constant()) return g.integers({size.value()});
    Variable* variable = g.input({1}, DataType::Int64);
    variable->fact.elements = ir::Dims{size};
    return variable;
  }

  static Dim content(const Variable* variable) {
    const ir::Fact& fact = variable->fact;
    if (fact.constant) return element_as<int64_t>(fact.constant->tensor());
    return fact.elements ? fact.elements->front() : Dim();
  }

  std::string result(std::string_view op_type, const Dim& a, const Dim& b) {
    return to_string(content(g(op_type, {holding(a), holding(b)})));
  }

  TestGraph g;
  const Dim n = Dim::symbol("n");
};

TEST_F(ShapeArithmetic, FollowsSizes) {
  EXPECT_EQ(result("Add", n, 1), "n+1");
  EXPECT_EQ(result("Sub", n * 3, n), "2*n");
  EXPECT_EQ(result("Div", n * 768, 12), "64*n");
  EXPECT_EQ(result("Mod", n * 8 + 3, 4), "3");
  EXPECT_EQ(result("Max", n, -1), "n");
  EXPECT_EQ(result("Equal", n, -1), "0");
  EXPECT_EQ(result("Less", n, n + 1), "1");
  EXPECT_EQ(to_string(content(g("ReduceProd", {g("Shape", {g.input({n, 3, n})})}))), "3*n*n");
}

TEST_F(ShapeArithmetic, FollowsTheExportedFormOfExpand) {
  Variable* wanted = g("Concat", {holding(n), holding(-1)}, {{"axis", 0}});
  Variable* shape = g("Where", {g("Equal", {wanted, holding(-1)}), holding(1), wanted});
  EXPECT_EQ(to_string(*shape->fact.elements), "n x 1");
}

TEST_F(ShapeArithmetic, SaysNothingThatIsUncertain) {
  EXPECT_EQ(result("Equal", n, 0), "?");
  EXPECT_EQ(result("Equal", n - 2, -1), "?");
  EXPECT_EQ(result("Greater", n, 0), "?");
  EXPECT_EQ(result("Div", n - 3, 2), "?");  // It rounds up for n = 0, and down for n = 4.
  EXPECT_EQ(result("Div", n, 0), "?");
  EXPECT_EQ(result("Mul", n, INT64_MAX), "?");
}

TEST_F(ShapeArithmetic, AgreesWithTheKernelsOnConstants) {
  const std::vector<int64_t> values{INT64_MIN, -(int64_t{1} << 31), -7, -2, -1, 1, 3, 6, INT64_MAX};
  for (const DataType type : {DataType::Int64, DataType::Int32}) {
    for (const char* op_type : {"Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Equal", "Less",
                                "LessOrEqual", "Greater", "GreaterOrEqual"}) {
      for (const int64_t a : values) {
        for (const int64_t b : values) {
          const Tensor x = converted(scalar_tensor(a), type);
          const Tensor y = converted(scalar_tensor(b), type);
          if (element_as<int64_t>(y) == 0) continue;
          const Dim said = content(g(op_type, {g.constant(x), g.constant(y)}));
          const auto computed = element_as<int64_t>(run_operator(op_type, {x, y})[0].tensor());
          ASSERT_FALSE(differs(said, computed)) << op_type << " " << a << " " << b;
        }
      }
    }
  }
}

TEST_F(ShapeArithmetic, EinsumKeepsSymbolicSizes) {
  const Dim m = Dim::symbol("m");
  const auto shape = [&](const std::string& equation, const std::vector<Variable*>& inputs) {
    return to_string(g("Einsum", inputs, {{"equation", equation}})->fact);
  };
  EXPECT_EQ(shape("bqhd,hde->bqe", {g.input({n, m, 4, 8}), g.input({4, 8, 5})}),
            "float32[n x m x 5]");
  EXPECT_EQ(shape("...ii->...i", {g.input({m, n, n})}), "float32[m x n]");
}

}  // namespace
}  // namespace ferrule::testing
