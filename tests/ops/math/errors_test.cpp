#include "base/tensors.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::HasSubstr;

std::string math_error(std::string_view op_type, const std::vector<Value>& inputs,
                       const ir::Attributes& attributes = {}) {
  return error_of([&] { run_operator(op_type, inputs, attributes); });
}

TEST(Arithmetic, RefusesToDivideAnIntegerByZero) {
  const Tensor zero = scalar_tensor<int32_t>(0);
  const Tensor minus_one = scalar_tensor<int32_t>(-1);
  EXPECT_EQ(math_error("Div", {minus_one, zero}),
            "the Div node that makes \"y\": an integer is divided by zero");
  EXPECT_THAT(math_error("Mod", {minus_one, zero}), HasSubstr("divided by zero"));
  EXPECT_THAT(math_error("Pow", {zero, minus_one}), HasSubstr("divided by zero"));
}

TEST(Arithmetic, WrapsAtTheLowestInteger) {
  const Tensor lowest = scalar_tensor(INT64_MIN);
  const Tensor minus_one = scalar_tensor<int64_t>(-1);
  EXPECT_TRUE(identical(run_operator("Div", {lowest, minus_one})[0].tensor(), lowest));
  EXPECT_TRUE(identical(run_operator("Abs", {lowest})[0].tensor(), lowest));
  EXPECT_EQ(*run_operator("Mod", {lowest, minus_one})[0].tensor().data<int64_t>(), 0);
}

TEST(Elementwise, RejectsInputsThatDoNotFit) {
  const Tensor x = random_tensor({2, 3}, 1);
  EXPECT_THAT(math_error("Add", {x, random_tensor({2}, 2)}), HasSubstr("2x3 and 2 cannot be"));
  EXPECT_THAT(math_error("Add", {x, scalar_tensor(1.0)}), HasSubstr("float32 and float64"));
  EXPECT_THAT(math_error("Add", {x}), HasSubstr("takes 2 inputs, but has 1"));
  EXPECT_THAT(math_error("Sqrt", {scalar_tensor(4)}),
              HasSubstr("floating-point elements, not int32"));
  EXPECT_THAT(math_error("Clip", {x, x}), HasSubstr("bounds must be scalars"));
  EXPECT_THAT(math_error("Where", {x, x, x}), HasSubstr("condition must be bool"));
}

TEST(Cast, NamesTheStringThatIsNoNumber) {
  for (const std::string text : {"", " ", "12 apples", "+-1"}) {
    EXPECT_THAT(math_error("Cast", {scalar_tensor(text)}, {{"to", 7}}),
                HasSubstr("\"" + text + "\" is not a number"));
  }
  EXPECT_THAT(math_error("BitCast", {scalar_tensor(1.0)}, {{"to", 1}}), HasSubstr("one width"));
}

TEST(MatMuls, RejectShapesThatDoNotFit) {
  const Tensor x = random_tensor({2, 3}, 1);
  EXPECT_THAT(math_error("MatMul", {x, x}), HasSubstr("2x3 and 2x3 cannot be multiplied"));
  EXPECT_THAT(math_error("Gemm", {x, x, x}, {{"transB", 1}}), HasSubstr("not broadcast to 2x2"));
  EXPECT_THAT(math_error("GroupedMatMul",
                         {x, random_tensor({4, 3, 1}, 2), Tensor::from<int64_t>({2, 1}, {0, 4})}),
              HasSubstr("no group 4 among 4"));
  EXPECT_THAT(math_error("Det", {x}), HasSubstr("square matrices"));
}

TEST(Einsum, RejectsEquationsThatDoNotFit) {
  const Tensor x = random_tensor({2, 3}, 1);
  const auto error = [&](const std::string& equation) {
    return math_error("Einsum", {x, x}, {{"equation", equation}});
  };
  EXPECT_THAT(error("ij,ji"), HasSubstr("the sizes of \"j\" must be equal"));
  EXPECT_THAT(error("ij,ij->k"), HasSubstr("only if an input has it"));
  EXPECT_THAT(error("ij,ij->ii"), HasSubstr("only once"));
  EXPECT_THAT(error("ij,..j"), HasSubstr("stray character"));
  EXPECT_THAT(error("ijk,ij"), HasSubstr("rank 2, but its term of the equation names 3"));
  EXPECT_THAT(error("ij"), HasSubstr("1 operands"));
}

}  // namespace
}  // namespace ferrule::testing
