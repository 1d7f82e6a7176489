#include <numeric>

#include "base/convert.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

/// Every float16, but for a few NaNs at the end, so that the last vector is partial.
Tensor every_float16() {
  Tensor halves = converted(random_tensor({65533}, 1), DataType::Float16);
  auto* bits = static_cast<uint16_t*>(halves.raw_data());
  std::iota(bits, bits + halves.size(), 0);
  return halves;
}

void expect_exact_with_f16c(const std::string& kernel, const TestGraph& g, const Tensor& x) {
  for (const auto& [set, kernels] : expect_same_answer(g, {{x}, 0})) {
    EXPECT_EQ(kernels, Names{set.starts_with("avx") || set == "paired" ? kernel : "reference"});
  }
}

TEST(Float16, IsCastBothWays) {
  Tensor floats = converted(every_float16(), DataType::Float32);
  // Values between two float16s, ties among them.
  for (int64_t i = 0; i < floats.size(); ++i)
    floats.data<float>()[i] *= 1 + static_cast<float>(i % 5) * 0x1p-12F;
  for (const Tensor& x : {every_float16(), floats}) {
    TestGraph g;
    const DataType to = x.type() == DataType::Float32 ? DataType::Float16 : DataType::Float32;
    g.outputs({g.cast(g.input({x.size()}, x.type()), to)});
    expect_exact_with_f16c("cast", g, x);
  }
}

TEST(Float16, IsQuantizedWithAFloat16Quotient) {
  const Tensor x = every_float16();
  for (const DataType type : {DataType::UInt8, DataType::Int8}) {
    for (const bool has_zero : {true, false}) {
      TestGraph g;
      g.outputs({g("QuantizeLinear",
                   {g.input({x.size()}, x.type()), g.scalar(0.037, x.type()),
                    has_zero ? g.scalar(9, type) : nullptr},
                   {{"output_dtype", static_cast<int64_t>(type)}})});
      expect_exact_with_f16c("quantize", g, x);
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
