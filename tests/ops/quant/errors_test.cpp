#include "base/tensors.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::HasSubstr;

std::string quant_error(std::string_view op_type, const std::vector<Value>& inputs,
                        const ir::Attributes& attributes = {}) {
  return error_of([&] { run_operator(op_type, inputs, attributes); });
}

Tensor zero_bytes(const Shape& shape) { return {DataType::UInt8, shape}; }

TEST(LinearQuantization, RejectsParametersThatDoNotCoverTheInput) {
  const Tensor x = random_tensor({2, 5}, 1);
  EXPECT_THAT(quant_error("QuantizeLinear", {x, random_tensor({2}, 2)}),
              HasSubstr("shape 5, not 2"));
  EXPECT_THAT(quant_error("QuantizeLinear", {x, random_tensor({2, 2}, 2)}, {{"block_size", 2}}),
              HasSubstr("shape 2x3, not 2x2"));
  EXPECT_THAT(
      quant_error("DequantizeLinear", {zero_bytes({2, 5}), random_tensor({5}, 2), zero_bytes({})}),
      HasSubstr("must have one shape"));
}

TEST(IntegerMatMuls, RejectZeroPointsThatDoNotFit) {
  EXPECT_THAT(
      quant_error("MatMulInteger", {zero_bytes({2, 3}), zero_bytes({3, 4}), zero_bytes({3})}),
      HasSubstr("A's zero point"));
  EXPECT_THAT(quant_error("ConvInteger",
                          {zero_bytes({1, 1, 4}), zero_bytes({3, 1, 1}), {}, zero_bytes({2})}),
              HasSubstr("zero points and filters"));
}

TEST(MatMulNBits, RejectsWeightsThatDoNotFit) {
  const ir::Attributes sizes{{"K", 16}, {"N", 2}, {"block_size", 16}};
  const Tensor a = random_tensor({1, 16}, 1);
  const Tensor scales = random_tensor({2}, 2);
  EXPECT_THAT(quant_error("com.microsoft::MatMulNBits", {a, zero_bytes({2, 1, 4}), scales}, sizes),
              HasSubstr("16 bytes of weights"));
  EXPECT_THAT(quant_error("com.microsoft::MatMulNBits", {a, zero_bytes({0}), scales}, sizes),
              HasSubstr("16 bytes of weights"));
  const Tensor groups = Tensor::from<int32_t>({16}, std::vector<int32_t>(16, 1));
  EXPECT_THAT(quant_error("com.microsoft::MatMulNBits",
                          {a, zero_bytes({2, 1, 8}), scales, {}, groups}, sizes),
              HasSubstr("no group 1 among 1"));
}

TEST(Packing, RejectsWhatItCannotRepresent) {
  EXPECT_THAT(quant_error("Pack", {Tensor::from<uint8_t>({1}, {8})}, {{"bits", 3}}),
              HasSubstr("not below the radix 8"));
  EXPECT_THAT(quant_error("Unpack", {zero_bytes({1}), scalar_tensor<int64_t>(3)}, {{"bits", 3}}),
              HasSubstr("3 values take 2 words, not 1"));
  EXPECT_THAT(
      quant_error("DequantizePacked", {zero_bytes({17})},
                  {{"format", std::string("gguf:q4_0")}, {"shape", std::vector<int64_t>{32}}}),
      HasSubstr("must be uint8[18]"));
}

}  // namespace
}  // namespace ferrule::testing
