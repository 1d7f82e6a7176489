// Small graphs and tensors for tests.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "ops/builder.h"

namespace ferrule::testing {

using ir::Dim;
using ir::Variable;

/// Seeded float32 elements, uniform in [low, high).
Tensor random_tensor(const Shape& shape, uint32_t seed, float low = -1, float high = 1);

/// Whether the two have one type and shape, and no element differs by more than `tolerance` times
/// the largest finite magnitude in `expected`. NaNs and infinities must be in the same places.
::testing::AssertionResult close(const Tensor& actual, const Tensor& expected,
                                 double tolerance = 1e-5);

/// The message of the Error that `action` throws; a test failure if it throws none.
std::string error_of(FunctionRef<void()> action);

/// Runs one operator on its reference kernel. An empty Value is an omitted input; an opset of 0
/// is the newest.
std::vector<Value> run_operator(std::string_view op_type, const std::vector<Value>& inputs,
                                ir::Attributes attributes = {}, size_t output_count = 1,
                                int opset = 0);

/// A graph under construction: `g.outputs({g("Relu", {g.input({2, 3})})})`.
class TestGraph : private ir::GraphPtr, public ops::Builder {
 public:
  TestGraph() : ir::GraphPtr(std::make_shared<ir::Graph>()), Builder(*get()) {}

  Variable* input(ir::Dims shape, DataType type = DataType::Float32);
  /// A seeded float32 constant.
  Variable* weights(const Shape& shape, float low = -1, float high = 1);
  void outputs(std::vector<Variable*> outputs) { graph().set_outputs(std::move(outputs)); }
  const ir::GraphPtr& shared() const { return *this; }

  /// Seeded float32 values for the inputs, with `symbol_size` for each size that is not constant.
  std::vector<Value> random_inputs(int64_t symbol_size = 3) const;

 private:
  uint32_t seed_ = 1000;
};

/// The op_type of each node, in order.
std::vector<std::string> op_types(const ir::Graph& graph);

}  // namespace ferrule::testing
