// A model's inputs and outputs: as users see them, and as the passes do.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ferrule/engine.h"
#include "graph/model.h"

namespace ferrule::engine {

struct Signature {
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> inputs_with_defaults;
  std::vector<ValueInfo> outputs;
};

ValueType value_type_of(const ir::Fact& fact);
/// The kinds and element types of `type`.
ir::Fact shapeless_fact_of(const ValueType& type);

/// What a graph's file states. That is binding for inputs, but often stale for outputs.
Signature declared_signature(const ir::Graph& graph);

Metadata metadata_of(const ir::Model& model);

/// Restricts the inputs to the options' shapes, limits and maximum batch. Throws for names that are
/// not inputs, and for options that contradict the model or each other.
void apply_limits(const BuildOptions& options, Signature& signature);

/// Sets the fact of each of the graph's inputs to what `check_input` enforces for it.
void set_input_facts(ir::Graph& graph, const Signature& signature);

/// Replaces the outputs' declared types by the graph's facts, keeping the model's names for sizes.
void adopt_output_facts(const ir::Graph& graph, Signature& signature);

/// The largest shape that an input may have, taking a size without a limit from `opt_shapes`.
/// Empty if that leaves a size open.
std::optional<Shape> largest_shape(const ValueInfo& input, const Shapes& opt_shapes);

/// The largest shape of every input, as above. Empty if a size or a type is left open.
std::optional<Shapes> largest_shapes(const Signature& signature, const BuildOptions& options);

/// The usual shape of each input that has one, or else its largest shape if it has that.
Shapes usual_shapes(const Signature& signature, const BuildOptions& options);

}  // namespace ferrule::engine
