// Comparisons, logical and bitwise operators, and Where.
#include <array>

#include "ops/math/elementwise.h"

namespace ferrule::ops {
namespace {

template <auto kFormula, Families kFamilies, symbolic::Formula kOnSizes = nullptr>
std::unique_ptr<Operator> make_predicate(const Node& node) {
  ElementwiseRule rule = ElementwiseRule::of_two(node, kFamilies, kOnSizes);
  rule.gives_bool = true;
  return folding<kFamilies>(rule, kFormula);
}

constexpr auto kEqual = [](const auto& a, const auto& b) { return a == b; };
constexpr auto kLess = [](auto a, auto b) { return a < b; };
constexpr auto kLessOrEqual = [](auto a, auto b) { return a <= b; };
constexpr auto kGreater = [](auto a, auto b) { return a > b; };
constexpr auto kGreaterOrEqual = [](auto a, auto b) { return a >= b; };
constexpr auto kAnd = []<class T>(T a, T b) { return static_cast<T>(a & b); };
constexpr auto kOr = []<class T>(T a, T b) { return static_cast<T>(a | b); };
constexpr auto kXor = []<class T>(T a, T b) { return static_cast<T>(a ^ b); };

template <auto kFormula>
std::unique_ptr<Operator> make_bitwise(const Node& node) {
  return binary<kIntegers>(node, kFormula);
}

std::unique_ptr<Operator> make_not(const Node& /*node*/) {
  return unary<kBools>([](bool x) { return !x; }, symbolic::logical_not);
}

std::unique_ptr<Operator> make_bitwise_not(const Node& /*node*/) {
  return unary<kIntegers>([](auto x) { return ~x; });
}

// Smaller types are shifted as 64 bits and then truncated. That gives the specified result when a
// shift is negative or exceeds the type's width.
std::unique_ptr<Operator> make_bit_shift(const Node& node) {
  const std::string& direction = node.attributes.text("direction");
  require(direction == "LEFT" || direction == "RIGHT",
          "direction must be LEFT or RIGHT, not \"{}\"", direction);
  return binary<kIntegers>(node, [left = direction == "LEFT"]<class T>(T x, T shift) -> T {
    if (static_cast<uint64_t>(shift) >= 64) return !left && is_negative(x) ? -1 : 0;
    return left ? x << shift : x >> shift;
  });
}

class Where final : public Operator {
 public:
  void infer(Inference& rule) const override {
    require(rule.input_count() == 3, "it takes 3 inputs, but has {}", rule.input_count());
    require(rule.type(0) == DataType::Bool || rule.type(0) == DataType::Undefined,
            "its condition must be bool, not {}", rule.type(0));
    rule.set_type(0, rule.common_type(1));
    rule.set_shape(0, ElementwiseRule().output_shape(rule));
    symbolic::pass_on(rule, symbolic::where);
  }

  void run(Call& call) const override {
    const DataType type = call.input(1).type();
    if (type == DataType::String) return select<std::string>(call);
    switch (element_size(type)) {
      case 1:
        return select<std::array<std::byte, 1>>(call);
      case 2:
        return select<std::array<std::byte, 2>>(call);
      case 4:
        return select<std::array<std::byte, 4>>(call);
      case 8:
        return select<std::array<std::byte, 8>>(call);
      default:
        return select<std::array<std::byte, 16>>(call);
    }
  }

 private:
  template <class T>
  static void select(Call& call) {
    const bool* condition = call.input(0).data<bool>();
    const auto* a = static_cast<const T*>(call.input(1).raw_data());
    const auto* b = static_cast<const T*>(call.input(2).raw_data());
    auto* y = static_cast<T*>(call.output(0).raw_data());
    for_each_broadcast_row(call.output(0).shape(),
                           {call.input(0).shape(), call.input(1).shape(), call.input(2).shape()},
                           [=](BroadcastRow row) {
                             for (int64_t i = 0; i < row.length; ++i) {
                               y[row.first + i] =
                                   condition[row.at(0, i)] ? a[row.at(1, i)] : b[row.at(2, i)];
                             }
                           });
  }
};

const Registration kLogicOperators{
    {"Equal", make_predicate<kEqual, kComparables, symbolic::equal>, kElementwise},
    {"Less", make_predicate<kLess, kNumbers, symbolic::less>, kElementwise},
    {"LessOrEqual", make_predicate<kLessOrEqual, kNumbers, symbolic::less_or_equal>, kElementwise},
    {"Greater", make_predicate<kGreater, kNumbers, symbolic::greater>, kElementwise},
    {"GreaterOrEqual", make_predicate<kGreaterOrEqual, kNumbers, symbolic::greater_or_equal>,
     kElementwise},
    {"And", make_predicate<kAnd, kBools, symbolic::logical_and>, kElementwise},
    {"Or", make_predicate<kOr, kBools, symbolic::logical_or>, kElementwise},
    {"Xor", make_predicate<kXor, kBools>, kElementwise},
    {"Not", make_not, kElementwise},
    {"BitwiseAnd", make_bitwise<kAnd>, kElementwise},
    {"BitwiseOr", make_bitwise<kOr>, kElementwise},
    {"BitwiseXor", make_bitwise<kXor>, kElementwise},
    {"BitwiseNot", make_bitwise_not, kElementwise},
    {"BitShift", make_bit_shift, kElementwise},
    {"Where", make<Where>, kElementwise},
};

}  // namespace
}  // namespace ferrule::ops
