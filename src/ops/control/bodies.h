// What the operators with subgraphs share.
#pragma once

#include <span>
#include <vector>

#include "ops/operator.h"

namespace ferrule::ops {

/// Throws unless the subgraph has this many inputs and at least this many outputs.
void check_body(const Node& node, std::string_view attribute, size_t inputs, size_t outputs);

/// The one Bool that `value` holds.
bool condition_of(const Value& value);

/// Whether a condition is certainly `expected`.
bool is_certainly(const Fact& condition, bool expected);

/// What holds on every iteration of a body.
struct IterationFacts {
  std::vector<Fact> inputs;
  std::vector<Fact> outputs;
};

/// Where a body's outputs become the inputs of its next iteration.
struct Carried {
  size_t first_input = 0;
  size_t first_output = 0;
  size_t count = 0;
};

/// Infers a body that runs many times, from the facts of its inputs on the first iteration.
/// Carried inputs keep only what no iteration changes, and outputs only the sizes that mean the
/// same outside the body.
IterationFacts infer_iterations(const Inference& rule, const ir::Graph& body,
                                std::vector<Fact> inputs, Carried carried = {});

/// What an iteration would have made, for one that never ran.
struct LayerForm {
  DataType type;
  Shape shape;  ///< Sizes that would depend on data are zero.
};

/// The forms of the body's outputs from `first_output` on, had it run on inputs of these facts.
std::vector<LayerForm> unrun_outputs(const Call& call, const ir::Graph& body,
                                     std::span<const Fact> inputs, size_t first_output);

}  // namespace ferrule::ops
