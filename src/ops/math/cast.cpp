// Cast, CastLike and BitCast.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "base/convert.h"
#include "base/read_number.h"
#include "ops/composite.h"
#include "ops/math/symbolic.h"
#include "ops/math/types.h"

namespace ferrule::ops {
namespace {

template <class T>
std::string number_to_text(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
  }
  return fmt::format("{}", value);
}

/// An integer is read exactly if it is written as one, and otherwise rounded toward zero.
template <class T>
T text_to_number(const std::string& text) {
  constexpr const char* kSpaces = " \t\r\n";
  const char* first = text.data() + std::min(text.find_first_not_of(kSpaces), text.size());
  const char* last = std::max(first, text.data() + (text.find_last_not_of(kSpaces) + 1));
  if (last - first > 1 && first[0] == '+' && first[1] != '-') ++first;

  T value = 0;
  const std::from_chars_result read = read_number(first, last, value);
  if (read.ec == std::errc() && read.ptr == last) return value;
  if constexpr (std::is_integral_v<T>) {
    return truncated<T>(text_to_number<double>(text));
  } else {
    require(read.ec == std::errc::result_out_of_range && read.ptr == last,
            "the string \"{:.60}\" is not a number", text);
    return static_cast<T>(std::strtod(first, nullptr));  // Infinity or zero.
  }
}

/// Before opset 6, `to` is the name of a TensorProto.DataType.
DataType cast_target(const Node& node) {
  if (node.opset >= 6) return data_type_from_number(node.attributes.integer("to"));
  const size_t number = node.attributes.choice(
      "to", {"UNDEFINED", "FLOAT", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64", "STRING",
             "BOOL", "FLOAT16", "DOUBLE", "UINT32", "UINT64"});
  return data_type_from_number(static_cast<int64_t>(number));
}

class Cast final : public Operator {
 public:
  explicit Cast(const Node& node)
      : to_(require_family(cast_target(node), kComparables)),
        saturate_(node.attributes.flag("saturate", true)),
        rounding_(static_cast<Rounding>(
            node.attributes.choice("round_mode", {"up", "down", "nearest"}))) {}

  void infer(Inference& rule) const override {
    require_family(rule.type(0), kComparables);
    rule.set_type(0, to_);
    rule.set_shape(0, rule.shape(0));
    symbolic::pass_on(rule, to_ == DataType::Bool ? symbolic::nonzero : symbolic::identity);
  }

  void run(Call& call) const override {
    const Tensor& input = call.input(0);
    Tensor& output = call.output(0);
    if (input.type() == to_) {
      call.set(0, call.value(0));
    } else if (to_ == DataType::String) {
      dispatch_number(input.type(), [&]<class T>() {
        const T* x = call.read<T>(0);
        std::transform(x, x + input.size(), output.data<std::string>(), number_to_text<T>);
      });
    } else if (input.type() == DataType::String) {
      dispatch_number(to_ == DataType::Bool ? DataType::Float64 : to_, [&]<class T>() {
        T* numbers = call.scratch<T>(input.size());
        const auto* texts = input.data<std::string>();
        std::transform(texts, texts + input.size(), numbers, text_to_number<T>);
        store(call, numbers, data_type_of<T>());
      });
    } else {
      store(call, input.raw_data(), input.type());
    }
  }

 private:
  /// How a number becomes a power of two, for Float8E8M0.
  enum class Rounding : uint8_t { Up, Down, Nearest };

  void store(Call& call, const void* elements, DataType type) const {
    Tensor& output = call.output(0);
    if (to_ == DataType::Float8E8M0 && rounding_ != Rounding::Nearest) {
      auto* powers = call.scratch<double>(output.size());
      convert(elements, type, powers, DataType::Float64, output.size());
      for (int64_t i = 0; i < output.size(); ++i) powers[i] = to_power_of_two(std::abs(powers[i]));
      elements = powers;
      type = DataType::Float64;
    }
    convert(elements, type, output.raw_data(), to_, output.size(), saturate_);
  }

  double to_power_of_two(double x) const {
    if (!std::isnormal(x)) return x;
    const double below = std::ldexp(1.0, std::ilogb(x));
    return rounding_ == Rounding::Up && below < x ? 2 * below : below;
  }

  DataType to_;
  bool saturate_;
  Rounding rounding_;
};

class CastLike final : public Composite {
 public:
  explicit CastLike(const Node& node) : attributes_(node.attributes) {}

  std::vector<Variable*> decompose(Builder& add,
                                   const std::vector<Variable*>& inputs) const override {
    if (inputs[1] == nullptr) fail(ErrorKind::InvalidModel, "input 1 is missing");
    ir::Attributes attributes = attributes_;
    attributes.set("to", static_cast<int64_t>(inputs[1]->fact.type));
    return {add("Cast", {inputs[0]}, std::move(attributes))};
  }

 private:
  ir::Attributes attributes_;
};

class BitCast final : public Operator {
 public:
  explicit BitCast(const Node& node) : to_(data_type_from_number(node.attributes.integer("to"))) {
    require(to_ != DataType::String, "it cannot make strings");
  }

  void infer(Inference& rule) const override {
    require(rule.type(0) == DataType::Undefined || bit_width(rule.type(0)) == bit_width(to_),
            "{} and {} are not of one width", rule.type(0), to_);
    rule.set_type(0, to_);
    rule.set_shape(0, rule.shape(0));
  }

  void run(Call& call) const override {
    Tensor& output = call.output(0);
    if (to_ == DataType::Bool) {  // A bool may only hold 0 or 1.
      convert(call.input(0).raw_data(), DataType::UInt8, output.raw_data(), to_, output.size());
    } else {
      std::memmove(output.raw_data(), call.input(0).raw_data(), output.byte_size());
    }
  }

 private:
  DataType to_;
};

const Registration kCastOperators{
    {"Cast", make<Cast>, kElementwise},
    {"CastLike", make<CastLike>},
    {"BitCast", make<BitCast>, kElementwise},
};

}  // namespace
}  // namespace ferrule::ops
