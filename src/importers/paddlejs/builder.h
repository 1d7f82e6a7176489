// Adding ONNX nodes to a graph, each with its shapes worked out at once.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "importers/paddlejs/description.h"

namespace ferrule::paddlejs {

constexpr int kOpset = 17;

/// While the graph is built, its fact has its shape, and `declared` what the file says of that.
using Term = ir::Variable*;
using Terms = std::vector<Term>;
using Sizes = std::vector<int64_t>;

/// Sets the facts of a node's outputs from those of its inputs, or throws.
using ShapeRule = void (*)(ir::Node&);

const ir::Dims& shape_of(Term x);
inline int64_t rank_of(Term x) { return std::ssize(shape_of(x)); }
/// An axis that may count from the end, as one in [0, rank of x).
int64_t axis_of(Term x, int64_t axis);
/// Negative sizes become unknown.
ir::Dims stated_dims(const Sizes& sizes);
/// The sizes that `x` has or, where they are free, was declared with.
std::optional<Sizes> stated_sizes(Term x);

class Builder {
 public:
  Builder(ir::Graph& graph, const Description& model, ShapeRule infer)
      : graph_(graph), model_(model), infer_(infer) {}

  /// What the names of new variables start with.
  std::string stem;

  Term operator()(std::string_view type, const Terms& inputs, ir::Attributes attributes = {});
  Terms several(size_t count, std::string_view type, const Terms& inputs,
                ir::Attributes attributes);

  Term constant(const Tensor& tensor);
  Term scalar(float value);
  Term list(const Sizes& values);

  Term cast(Term x, DataType type);
  /// As in ONNX, 0 keeps a size and -1 takes the rest.
  Term reshape(Term x, const Sizes& sizes);
  Term slice(Term x, int64_t axis, int64_t start, int64_t end);
  /// With leading axes of size 1, up to that rank.
  Term lift(Term x, int64_t rank);
  /// For operators that cannot be written for free sizes: `x` at the sizes that it was declared
  /// with. A run at any others fails here.
  Term fix(Term x);

 private:
  Term new_variable(std::string_view kind);

  ir::Graph& graph_;
  const Description& model_;
  ShapeRule infer_;
  size_t counter_ = 0;
};

}  // namespace ferrule::paddlejs
