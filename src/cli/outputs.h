#pragma once

#include "cli/arguments.h"

namespace ferrule::cli {

/// Throws if `output` is a file that the command reads: a model, its weights, or an input. A
/// command that writes a model of the same kind `may_replace_model`.
void refuse_to_overwrite(const std::string& output, const Arguments& arguments,
                         bool may_replace_model = false);

/// What a command writes to a file.
enum class Output : uint8_t { Text, Onnx, Engine, Arrays, Protobuf, Annotation };

/// Throws a UsageError if the file at `path` is, by its content, neither text nor an earlier result
/// of that kind; an annotation replaces only one that Ferrule drew. A flag that takes the first
/// name of a wildcard thus destroys nothing.
void refuse_other_kind(const std::string& path, Output kind);

/// The same for each file that the command line names for writing. `kind` is that of -o.
void check_outputs(const Arguments& arguments, Output kind);

}  // namespace ferrule::cli
