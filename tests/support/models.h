// Small ONNX models for the tests of engines, with their right answers.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ferrule/engine.h"
#include "support/test_graph.h"

namespace ferrule::testing {

/// A graph, and its ONNX file.
class TestModel {
 public:
  explicit TestModel(ir::GraphPtr graph);

  const std::string& text() const { return text_; }
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(text_)); }
  const std::string& output_name(size_t index = 0) const;

  /// Whether `outputs` are those that the reference kernels give for `inputs`.
  ::testing::AssertionResult gives(const Values& inputs, const Values& outputs) const;
  /// The same for what an engine gives.
  ::testing::AssertionResult runs_on(const Engine& engine, const Values& inputs) const {
    return gives(inputs, engine.run(inputs));
  }

 private:
  ir::GraphPtr graph_;
  std::string text_;
};

/// Dense, depthwise and pointwise convolutions, a residual, pooling and a classifier, on
/// "x0" of N x 3 x H x W.
TestModel conv_net();
Values conv_net_inputs(int64_t batch = 1, int64_t side = 16);

/// An embedding and an encoder layer as exporters write them, on the tokens "x0" and the mask "x1",
/// both batch x length. It has two outputs.
TestModel transformer();
Values transformer_inputs(int64_t batch = 1, int64_t length = 7);

/// Gives its input back.
TestModel identity_model(DataType type, const Shape& shape);

/// Callbacks that keep notices in `notices`.
Callbacks keeping(std::vector<std::string>& notices);

/// Matches an action that throws an Error of this kind, with each of these in its message.
template <class... Texts>
auto fails_with(Error::Kind kind, const Texts&... texts) {
  using namespace ::testing;
  return Throws<Error>(AllOf(Property(&Error::kind, kind),
                             Property(&Error::what, HasSubstr(std::string(texts)))...));
}

}  // namespace ferrule::testing
