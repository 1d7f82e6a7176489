// Inputs from files, and made-up ones.
#pragma once

#include "cli/arguments.h"
#include "engine/build/samples.h"
#include "engine/core.h"

namespace ferrule::cli {

using engine::choose_shapes;
using engine::random_value;
using engine::shapes_of;

struct InputFile {
  /// Null if the argument does not say.
  const ValueInfo* input;
  std::string path;
};

/// Names and paths may both hold "=", so the model's names decide where to split.
InputFile split_input_argument(const engine::Signature& signature, const std::string& argument);

/// The input that a file's only value is for. `own_name` is what the file calls it, if anything.
const std::string& name_for_lone_value(const InputFile& file, const std::string& own_name,
                                       const engine::Signature& signature);

/// The arrays of one file by name. The only array of a model's only input may have any name.
Values read_arrays(const engine::Signature& signature, const std::string& path);

/// Removes the --input that is a table, if there is one, and returns it.
std::optional<InputFile> take_table(const engine::Signature& signature, Arguments& arguments);

/// The inputs that --input names.
Values read_inputs(const engine::Signature& signature, const Arguments& arguments);

/// Makes up the inputs that `values` lacks, for a model that has these options and this name.
/// Returns whether there were any.
bool fill_inputs(const engine::Signature& signature, const BuildOptions& options,
                 const std::string& name, const Arguments& arguments, Values& values);
/// The same for an engine.
bool fill_inputs(const engine::Core& core, const Arguments& arguments, Values& values);

/// Calls `run`. If it fails on inputs of which some are made up, the error says how to steer them.
void run_with_advice(const Values& inputs, bool some_are_made_up, FunctionRef<void()> run);

}  // namespace ferrule::cli
