// Inputs from files, and random ones.
#pragma once

#include "engine/build/samples.h"
#include "engine/core.h"
#include "ferrule/tools.h"

namespace ferrule::tools {

using engine::choose_shapes;
using engine::random_value;
using engine::shapes_of;

struct InputSource {
  /// Null if the argument does not name an input.
  const ValueInfo* input;
  std::string path;
};

/// Names and paths may both hold "=", so the model's names decide where to split.
InputSource split_input_argument(const engine::Signature& signature, const std::string& argument);

/// Chooses the input for a file that holds one value. `own_name` is the name in the file, if any.
const std::string& name_for_lone_value(const InputSource& file, const std::string& own_name,
                                       const engine::Signature& signature);

/// Reads a file's arrays by name. With one array and one model input, the array's name is ignored.
Values read_arrays(const engine::Signature& signature, const std::string& path);

/// The options' inputs and input files.
Values given_inputs(const engine::Signature& signature, const ToolOptions& options);

/// Adds random values for the inputs that `values` lacks, and returns whether it added any.
/// `options` and `name` are the model's build options and name.
bool fill_inputs(const engine::Signature& signature, const BuildOptions& options,
                 const std::string& name, const Shapes& shapes, Values& values);
/// The same for an engine.
bool fill_inputs(const engine::Core& core, const Shapes& shapes, Values& values);

/// Calls `run`. If it fails on inputs of which some are random, the error says how to choose
/// others.
void run_with_advice(const Values& inputs, bool some_are_random, FunctionRef<void()> run);

Engine open_engine(engine::Source source, const ToolOptions& options);

/// The options, with the samples of these files added. Errors name the file.
BuildOptions with_samples(const engine::Source& source, BuildOptions options,
                          const SampleFiles& samples);

}  // namespace ferrule::tools
