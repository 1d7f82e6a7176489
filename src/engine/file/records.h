// The parts of an engine file that are JSON.
#pragma once

#include <string>
#include <string_view>

#include "engine/signature.h"

namespace ferrule::engine {

/// What an engine knows about its model. The cache holds it, so that a load need not read that.
struct Summary {
  Signature signature;
  Metadata metadata;
  size_t layers_before = 0;
  double build_seconds = 0;
  bool has_custom_operators = false;
};

// The parsers throw an InvalidModel error for text that they cannot use.

/// The options that are saved: the precision, the device and the limits.
std::string options_to_json(const BuildOptions& options);
BuildOptions options_from_json(std::string_view text);

std::string summary_to_json(const Summary& summary);
Summary summary_from_json(std::string_view text);

}  // namespace ferrule::engine
