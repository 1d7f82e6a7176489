// What --precision, --calibrate and --max-error need of the commands that take them.
#pragma once

#include "cli/arguments.h"
#include "cli/json.h"
#include "engine/file/source.h"
#include "quantization/policy/decisions.h"

namespace ferrule::cli {

/// The build's options, with the samples that --calibrate names. Errors name the file.
BuildOptions options_with_samples(const engine::Source& source, const Arguments& arguments,
                                  const Callbacks& callbacks);

/// Report lines on how the int8 layers of an engine are quantized.
std::string quantization_lines(const quantization::Decisions& decisions);
/// The same as JSON, with the scales.
Json quantization_json(const quantization::Decisions& decisions);

}  // namespace ferrule::cli
