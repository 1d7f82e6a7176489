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

/// Infers a loop body to a fixed point, from the facts of its inputs on the first iteration.
/// Loop-carried inputs keep only what no iteration changes. Outputs keep only the sizes that mean
/// the same outside the body.
IterationFacts infer_iterations(const Inference& rule, const ir::Graph& body,
                                std::vector<Fact> inputs, Carried carried = {});

/// The type and shape of one iteration's output, for a loop that runs zero times.
struct OutputSpec {
  DataType type;
  Shape shape;  ///< Data-dependent sizes are zero.
};

/// The types and shapes that the body's outputs from `first_output` on would have had, if it had
/// run on inputs with these facts.
std::vector<OutputSpec> unrun_outputs(const Call& call, const ir::Graph& body,
                                      std::span<const Fact> inputs, size_t first_output);

}  // namespace ferrule::ops
