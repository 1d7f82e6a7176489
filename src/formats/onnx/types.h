// TypeProto, and the string pairs that several messages hold.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "formats/onnx/wire.h"
#include "graph/graph.h"

namespace ferrule::onnx {

/// A fingerprint of a variable's declaration, to detect that it has changed. `variable` may be
/// null.
std::string meaning_of(const ir::Variable* variable);

/// Sets `inexact`, if given, when the message says more than a Fact can: a denotation, a sparse or
/// opaque type, or a size such as -1 or "?", which exporters write for an unknown one.
ir::Fact read_type(std::string_view message, bool* inexact = nullptr);
Message write_type(const ir::Fact& fact);

std::pair<std::string, std::string> read_entry(std::string_view message);
Message write_entry(std::string_view key, std::string_view value);

}  // namespace ferrule::onnx
