// The com.microsoft operators that are a float operator between dequantized inputs and, for the
// QLinear family, a quantized output.
#include "ops/quant/parts.h"

namespace ferrule::ops::quant {
namespace {

/// A node's attributes and outputs, to be given to the float operator that does its work.
class Wrapper : public Composite {
 public:
  explicit Wrapper(const Node& node) : attributes_(node.attributes) {
    if (node.op_type.starts_with(kPrefix)) inner_ = node.op_type.substr(kPrefix.size());
    for (const Variable* output : node.outputs()) wanted_.push_back(output != nullptr);
  }

 protected:
  static constexpr std::string_view kPrefix = "QLinear";

  Variables delegate(Builder& add, std::string op_type, std::string_view domain,
                     const Variables& inputs) const {
    const Node* node = add.add({std::move(op_type), std::string(domain),
                                domain.empty() ? kNewestOpset : 1, "", attributes_},
                               inputs, wanted_);
    return {node->outputs().begin(), node->outputs().end()};
  }

  std::string inner_;  ///< "Add" for QLinearAdd.
  ir::Attributes attributes_;
  std::vector<bool> wanted_;
};

class QLinearUnary final : public Wrapper {
 public:
  explicit QLinearUnary(const Node& node)
      : Wrapper(node),
        opset_(attributes_.integer("opset", 13) < 13 ? 11 : 17),
        is_channels_last_(attributes_.flag("channels_last")) {
    attributes_.erase("opset");
    attributes_.erase("channels_last");
    if (inner_ == "Softmax" && !attributes_.has("axis")) {
      attributes_.set("axis", int64_t{opset_ < 13 ? 1 : -1});
    }
  }

  Variables decompose(Builder& add, const Variables& in) const override {
    if (is_channels_last_ && !in[0]->fact.shape) return {};
    Variable* x = dequantized(add, in, 0);
    if (is_channels_last_) x = channels_first(add, x);
    Variable* y = add.add({inner_, "", opset_, "", attributes_}, {x})->output();
    if (is_channels_last_) y = channels_last(add, y);
    return {quantized(add, y, in, 3, in[0]->fact.type)};
  }

 private:
  int opset_;  ///< An opset in which ReduceMean's axes are an attribute, and Softmax has the
               ///< semantics that the node asks for.
  bool is_channels_last_;
};

class QLinearBinary final : public Wrapper {
 public:
  using Wrapper::Wrapper;

  Variables decompose(Builder& add, const Variables& in) const override {
    Variable* y = add(inner_, {dequantized(add, in, 0), dequantized(add, in, 3)});
    return {quantized(add, y, in, 6, in[0]->fact.type)};
  }
};

class QLinearWhere final : public Composite {
 public:
  Variables decompose(Builder& add, const Variables& in) const override {
    Variable* y = add("Where", {in[0], dequantized(add, in, 1), dequantized(add, in, 4)});
    return {quantized(add, y, in, 7, in[1]->fact.type)};
  }
};

class QLinearConcat final : public Wrapper {
 public:
  explicit QLinearConcat(const Node& node) : Wrapper(node), input_count_(node.inputs().size()) {}

  Variables decompose(Builder& add, const Variables& in) const override {
    const DataType type = required(in, 2)->fact.type;
    Variables parts;
    for (size_t first = 2; first < input_count_; first += 3) {
      parts.push_back(dequantized(add, in, first));
    }
    return {quantized(add, add("Concat", parts, attributes_), in, 0, type)};
  }

 private:
  size_t input_count_;
};

/// Only the weights are quantized here. The MatMuls with them run in float32.
class DynamicQuantizeLSTM final : public Wrapper {
 public:
  using Wrapper::Wrapper;

  Variables decompose(Builder& add, const Variables& in) const override {
    return delegate(add, "LSTM", "",
                    {in[0], weights(add, in, 1, 8), weights(add, in, 2, 10), in[3], in[4], in[5],
                     in[6], in[7]});
  }

 private:
  /// The weights are stored transposed, with a scale for each direction or for each of its columns.
  static Variable* weights(Builder& add, const Variables& in, size_t index, size_t scale_index) {
    const auto parameter = [&](size_t at) {
      return add.reshape(add.cast(required(in, at), DataType::Float32), {0, 1, -1});
    };
    Variable* stored = add.cast(required(in, index), DataType::Float32);
    Variable* centered = add("Sub", {stored, parameter(scale_index + 1)});
    return add.transpose(add("Mul", {centered, parameter(scale_index)}), {0, 2, 1});
  }
};

class QAttention final : public Wrapper {
 public:
  using Wrapper::Wrapper;

  Variables decompose(Builder& add, const Variables& in) const override {
    return delegate(add, "Attention", kMicrosoftDomain,
                    {add("DequantizeLinear", {in[0], in[3], in[6]}),
                     add("DequantizeLinear", {in[1], in[4], in[7]}), in[2], in[5], in[8]});
  }
};

class QEmbedLayerNormalization final : public Wrapper {
 public:
  using Wrapper::Wrapper;

  Variables decompose(Builder& add, const Variables& in) const override {
    Variables inputs(in.begin(), in.begin() + 8);
    for (size_t table = 2; table < 7; ++table) {
      if (in[table] == nullptr) continue;
      inputs[table] = add("DequantizeLinear", {in[table], in[table + 6], in[table + 11]});
    }
    return delegate(add, "EmbedLayerNormalization", kMicrosoftDomain, inputs);
  }
};

const Registration kWrappedOperators{
    {"QLinearAdd", make<QLinearBinary>, kNoTraits, kMicrosoftDomain},
    {"QLinearMul", make<QLinearBinary>, kNoTraits, kMicrosoftDomain},
    {"QLinearSigmoid", make<QLinearUnary>, kNoTraits, kMicrosoftDomain},
    {"QLinearLeakyRelu", make<QLinearUnary>, kNoTraits, kMicrosoftDomain},
    {"QLinearSoftmax", make<QLinearUnary>, kNoTraits, kMicrosoftDomain},
    {"QLinearReduceMean", make<QLinearUnary>, kNoTraits, kMicrosoftDomain},
    {"QLinearAveragePool", make<QLinearUnary>, kNoTraits, kMicrosoftDomain},
    {"QLinearGlobalAveragePool", make<QLinearUnary>, kNoTraits, kMicrosoftDomain},
    {"QLinearConcat", make<QLinearConcat>, kNoTraits, kMicrosoftDomain},
    {"QLinearWhere", make<QLinearWhere>, kNoTraits, kMicrosoftDomain},
    {"DynamicQuantizeLSTM", make<DynamicQuantizeLSTM>, kNoTraits, kMicrosoftDomain},
    {"QAttention", make<QAttention>, kNoTraits, kMicrosoftDomain},
    {"QEmbedLayerNormalization", make<QEmbedLayerNormalization>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops::quant
