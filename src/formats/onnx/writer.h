// Writing ONNX models.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "base/files.h"
#include "formats/onnx/location.h"
#include "graph/constant.h"
#include "graph/model.h"

namespace ferrule::onnx {

struct WriteOptions {
  /// If set, stores a large constant's raw_data() outside the model and returns its location. It is
  /// called once for each distinct pointer, including those in attributes, subgraphs and functions,
  /// before any byte of the model is written. Strings always stay inside.
  std::function<Location(const ir::ConstantPtr&)> store;
  /// The size in bytes from which a constant is large.
  size_t large = 1024;
  /// Records each node's own opset, so that the model needs no imports. Only a reader with
  /// ReadOptions::node_opsets understands this. Without it, nodes must already mean the same under
  /// the model's imports; a domain that has none is imported at the version of its first node.
  bool node_opsets = false;
};

/// Streams a model, without copying its weights. Captures take the names of the variables that
/// they stand for, and a subgraph's own names are changed where they would hide outer ones; the
/// model itself stays as it is. Declared types are written, inferred facts are not.
void write_model(const ir::Model& model, ByteSink sink, const WriteOptions& options = {});

/// The bytes that write_model streams.
std::string serialize_model(const ir::Model& model, const WriteOptions& options = {});

/// The number of bytes that write_model streams.
uint64_t serialized_size(const ir::Model& model);

/// Writes a model's file. If the file would exceed protobuf's 2 GB limit, or if `external_data` is
/// set, large constants go to "`path`.data", or to "`path`.ID.data" when the first name cannot be
/// replaced safely. The save is atomic: at every moment the path holds either the old model or the
/// new one, each with its own weights.
void save_model(const ir::Model& model, const std::string& path, bool external_data = false);

/// A constant's elements in the layout of raw_data. Sub-byte types are packed into a copy; other
/// types share the constant's memory. Throws for strings.
Bytes raw_data(const ir::ConstantPtr& constant);

}  // namespace ferrule::onnx
