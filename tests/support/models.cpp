#include "support/models.h"

#include "formats/onnx/writer.h"
#include "ops/interpreter.h"

namespace ferrule::testing {
namespace {

using Integers = std::vector<int64_t>;

constexpr int64_t kVocabulary = 50;
constexpr int64_t kWidth = 32;
constexpr int64_t kHeads = 4;

Variable* dense_layer(TestGraph& g, Variable* x, int64_t from, int64_t to) {
  return g("Add", {g("MatMul", {x, g.weights({from, to}, -0.3F, 0.3F)}), g.weights({to})});
}

Variable* residual_norm(TestGraph& g, Variable* x, Variable* branch) {
  return g("LayerNormalization", {g("Add", {x, branch}), g.weights({kWidth}), g.weights({kWidth})});
}

Variable* self_attention(TestGraph& g, Variable* x, Variable* mask) {
  const auto number = [&](double value) { return g.scalar(value, DataType::Float32); };
  Variable* leading = g("Shape", {x}, {{"end", int64_t{2}}});
  Variable* split = g("Concat", {leading, g.integers({kHeads, -1})}, {{"axis", int64_t{0}}});
  const auto heads = [&](Integers order) {
    return g.transpose(g("Reshape", {dense_layer(g, x, kWidth, kWidth), split}), std::move(order));
  };
  Variable* kept = g.cast(g("Unsqueeze", {mask, g.integers({1, 2})}), DataType::Float32);
  Variable* bias = g("Mul", {g("Sub", {number(1), kept}), number(-10000)});
  Variable* scores = g("Div", {g("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})}), number(3)});
  Variable* mixed = g("MatMul", {g("Softmax", {g("Add", {scores, bias})}), heads({0, 2, 1, 3})});
  return dense_layer(g, g.reshape(g.transpose(mixed, {0, 2, 1, 3}), {0, 0, kWidth}), kWidth,
                     kWidth);
}

}  // namespace

TestModel::TestModel(ir::GraphPtr graph)
    : graph_(std::move(graph)), text_(onnx::serialize_model({.graph = graph_, .ir_version = 10})) {}

const std::string& TestModel::output_name(size_t index) const {
  return graph_->outputs().at(index)->name();
}

::testing::AssertionResult TestModel::gives(const Values& inputs, const Values& outputs) const {
  std::vector<Value> arguments;
  arguments.reserve(graph_->inputs.size());
  for (const Variable* input : graph_->inputs) arguments.push_back(inputs.at(input->name()));
  const std::vector<Value> expected = ops::interpret(*graph_, arguments);
  for (size_t i = 0; i < expected.size(); ++i) {
    auto result = close(outputs.at(output_name(i)).tensor(), expected[i].tensor(), 1e-4);
    if (!result) return result << " in output " << i;
  }
  return ::testing::AssertionSuccess();
}

TestModel identity_model(DataType type, const Shape& shape) {
  TestGraph g;
  g.outputs({g("Identity", {g.input(ir::Dims(shape.begin(), shape.end()), type)})});
  return TestModel(g.shared());
}

TestModel conv_net() {
  TestGraph g;
  const auto conv = [&](Variable* x, const Shape& shape, int64_t group = 1) {
    return g("Conv", {x, g.weights(shape, -0.3F, 0.3F), g.weights({shape[0]})},
             {{"pads", Integers(4, shape[2] / 2)}, {"group", group}});
  };
  Variable* x = g.input({Dim::symbol("N"), 3, Dim::symbol("H"), Dim::symbol("W")});
  x = g("BatchNormalization", {conv(x, {16, 3, 3, 3}), g.weights({16}), g.weights({16}),
                               g.weights({16}), g.weights({16}, 0.5F, 1)});
  x = g("MaxPool", {g("Relu", {x})},
        {{"kernel_shape", Integers{2, 2}}, {"strides", Integers{2, 2}}});
  x = g("Relu", {g("Add", {x, conv(x, {16, 16, 3, 3})})});
  Variable* branch = conv(g("HardSwish", {conv(x, {16, 1, 3, 3}, 16)}), {24, 16, 1, 1});
  x = g("Flatten", {g("GlobalAveragePool", {g("Concat", {x, branch}, {{"axis", int64_t{1}}})})});
  g.outputs({g("Gemm", {x, g.weights({10, 40}), g.weights({10})}, {{"transB", int64_t{1}}})});
  return TestModel(g.shared());
}

Values conv_net_inputs(int64_t batch, int64_t side) {
  return {{"x0", random_tensor({batch, 3, side, side}, batch)}};
}

TestModel transformer() {
  TestGraph g;
  Variable* tokens = g.input({Dim::symbol("batch"), Dim::symbol("length")}, DataType::Int64);
  Variable* mask = g.input({Dim::symbol("batch"), Dim::symbol("length")}, DataType::Int64);
  Variable* length = g("Shape", {tokens}, {{"start", int64_t{1}}});
  Variable* positions = g("Slice", {g.weights({64, kWidth}), g.integers({0}), length});
  Variable* x =
      residual_norm(g, g("Gather", {g.weights({kVocabulary, kWidth}), tokens}), positions);
  x = residual_norm(g, x, self_attention(g, x, mask));
  Variable* hidden = g("Gelu", {dense_layer(g, x, kWidth, 4 * kWidth)});
  x = residual_norm(g, x, dense_layer(g, hidden, 4 * kWidth, kWidth));
  Variable* first = g("Gather", {x, g.scalar(0, DataType::Int64)}, {{"axis", int64_t{1}}});
  g.outputs({x, g("Tanh", {dense_layer(g, first, kWidth, kWidth)})});
  return TestModel(g.shared());
}

Values transformer_inputs(int64_t batch, int64_t length) {
  Integers tokens(batch * length);
  for (size_t i = 0; i < tokens.size(); ++i)
    tokens[i] = (7 * std::ssize(tokens) + 11 * i) % kVocabulary;
  Integers mask(tokens.size(), 1);
  mask.back() = 0;
  return {{"x0", Tensor::from({batch, length}, tokens)},
          {"x1", Tensor::from({batch, length}, mask)}};
}

Callbacks keeping(std::vector<std::string>& notices) {
  return {.notice = [&notices](const std::string& text) { notices.push_back(text); }};
}

}  // namespace ferrule::testing
