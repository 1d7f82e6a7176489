// The .pb files of ONNX's test data: one TensorProto, SequenceProto, OptionalProto or MapProto.
#pragma once

#include <string>

#include "base/files.h"
#include "ferrule/value.h"
#include "graph/fact.h"

namespace ferrule::onnx {

struct NamedValue {
  /// May be empty.
  std::string name;
  Value value;
};

// The bytes do not say which message they hold, so `type`, the declared type of the input or
// output, decides. If `type` is unknown, a tensor is assumed.

/// The value shares no memory with `bytes`.
NamedValue read_value(std::span<const std::byte> bytes, const ir::Fact& type = {});
/// Errors name the file.
NamedValue load_value(const std::string& path, const ir::Fact& type = {});

std::string serialize_value(const NamedValue& value, const ir::Fact& type = {});

}  // namespace ferrule::onnx
