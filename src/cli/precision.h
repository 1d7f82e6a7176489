// What --precision, --calibrate and --max-error need of the commands that take them.
#pragma once

#include "cli/arguments.h"
#include "cli/json.h"
#include "engine/file/source.h"
#include "engine/precision/decisions.h"

namespace ferrule::cli {

/// The build's options, with the samples that --calibrate names. Errors name the file.
BuildOptions options_with_samples(const engine::Source& source, const Arguments& arguments,
                                  const Callbacks& callbacks);

/// Report lines on how the narrow layers of an int8 engine are quantised.
std::string quantization_lines(const engine::Decisions& decisions);
/// The same for programs, with the scales.
Json quantization_json(const engine::Decisions& decisions);

}  // namespace ferrule::cli
