// MatMulInteger and ConvInteger. Inputs 2 and 3 are the zero points of inputs 0 and 1, and sums
// wrap at 32 bits.
#include <algorithm>
#include <array>

#include "ops/math/elementwise.h"
#include "ops/math/matmul.h"
#include "ops/nn/convolution.h"

namespace ferrule::ops {
namespace {

void infer_integer_types(Inference& rule) {
  rule.set_type(0, DataType::Int32);
  for (size_t input = 0; input < 4; ++input) {
    if (input >= 2 && !rule.has(input)) continue;
    require(bit_width(require_family(rule.type(input), kIntegers)) <= 16,
            "input {} is {}, but must have at most 16 bits", input, rule.type(input));
  }
}

/// An input less its zero points, which are read under `zero_shape` unless there is only one.
const int32_t* centered(Call& call, size_t input, const Shape& zero_shape) {
  const auto* x = call.read<int32_t>(input);
  if (!call.has(input + 2)) return x;
  const Shape& shape = call.input(input).shape();
  auto* y = call.scratch<int32_t>(call.input(input).size());
  combine(x, shape, call.read<int32_t>(input + 2),
          call.input(input + 2).size() == 1 ? Shape() : zero_shape, y, shape, std::minus());
  return y;
}

class MatMulInteger final : public Operator {
 public:
  void infer(Inference& rule) const override {
    infer_integer_types(rule);
    rule.set_shape(0, matmul_shape(rule.shape(0), rule.shape(1)));
    for (const size_t input : {0, 1}) {
      if (!rule.has(input + 2) || !differs(ir::product(rule.shape(input + 2)), 1)) continue;
      Dims zeros = rule.shape(input + 2);
      if (input == 0 && zeros.size() == 1) zeros.emplace_back(1);
      Dims lines = rule.shape(input);
      lines[lines.size() - (input == 1 && lines.size() > 1 ? 2 : 1)] = 1;
      require_broadcasts_to(zeros, lines, input == 0 ? "A's zero point" : "B's zero point");
    }
  }

  void run(Call& call) const override {
    Shape of_rows = call.has(2) ? call.input(2).shape() : Shape();
    if (of_rows.size() == 1) of_rows.push_back(1);
    matmul(call, centered(call, 0, of_rows), call.input(0).shape(),
           centered(call, 1, call.has(3) ? call.input(3).shape() : Shape()), call.input(1).shape(),
           call.write<int32_t>(0));
  }

  double flops(Inference& rule) const override { return matmul_flops(rule, rule.shape(0).back()); }
};

class ConvInteger final : public Convolution {
 public:
  explicit ConvInteger(const Node& node) : Convolution(node, /*bias_input=*/SIZE_MAX) {}

  void infer(Inference& rule) const override {
    infer_integer_types(rule);
    infer_shape(rule);
    require(!rule.has(2) || !differs(ir::product(rule.shape(2)), 1),
            "the image must have one zero point");
    if (rule.has(3) && differs(ir::product(rule.shape(3)), 1)) {
      unify(rule.shape(3, 1)[0], rule.shape(1)[0], "the numbers of zero points and filters");
    }
  }

  void run(Call& call) const override {
    const Shape& filters = call.input(1).shape();
    Shape of_filters = filled(filters.size(), 1);
    of_filters[0] = filters[0];
    const int32_t* weights = centered(call, 1, of_filters);
    const int32_t* x = centered(call, 0, {});
    auto* y = call.write<int32_t>(0);

    const Window placed = window(call);
    const Shape& shape = call.input(0).shape();
    const int64_t plane = plane_size(call.output(0).shape());
    const int64_t depth = product(filters, 1, filters.size());
    const int64_t per_channel = plane_size(filters) * kTileWidth;
    const int64_t per_group = filters[0] / groups();
    auto* offsets = call.scratch<int64_t>(per_channel);
    auto* panel = call.scratch<uint32_t>(depth * kTileWidth);
    for (int64_t first = 0; first < plane; first += kTileWidth) {
      locate_taps(placed, first, offsets);
      for (int64_t part = 0; part < shape[0] * groups(); ++part) {  // A group of one image.
        for (int64_t c = 0; c < filters[1]; ++c) {
          const int32_t* from = x + (part * filters[1] + c) * plane_size(shape);
          for (int64_t i = 0; i < per_channel; ++i) {
            panel[c * per_channel + i] = offsets[i] < 0 ? 0 : from[offsets[i]];
          }
        }
        for (int64_t line = part * per_group; line < (part + 1) * per_group; ++line) {
          const auto sums = weigh(weights + line % filters[0] * depth, panel, depth);
          std::copy_n(sums.begin(), std::min(kTileWidth, plane - first), y + line * plane + first);
        }
      }
    }
  }

 private:
  static std::array<uint32_t, kTileWidth> weigh(const int32_t* weights, const uint32_t* panel,
                                                int64_t depth) {
    std::array<uint32_t, kTileWidth> sums{};
    uint32_t* to = sums.data();
    for (int64_t k = 0; k < depth; ++k, panel += kTileWidth) {
      const auto weight = static_cast<uint32_t>(weights[k]);
      for (int64_t i = 0; i < kTileWidth; ++i) to[i] += weight * panel[i];
    }
    return sums;
  }
};

const Registration kIntegerGemmOperators{
    {"MatMulInteger", make<MatMulInteger>},
    {"MatMulInteger16", make<MatMulInteger>, kNoTraits, kMicrosoftDomain},
    {"ConvInteger", make<ConvInteger>},
};

}  // namespace
}  // namespace ferrule::ops
