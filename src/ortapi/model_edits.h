// Opening a model with the changes that a session's options ask for.
#pragma once

#include "base/names.h"
#include "engine/file/source.h"
#include "ortapi/session_options.h"

namespace ferrule::ortapi {

/// How to find the model's external data. It refers to `options`. `path` is empty for bytes.
onnx::ReadOptions external_data_options(const OrtSessionOptions& options, const std::string& path);

/// Fixes free sizes, and replaces initializers.
void apply_edits(const OrtSessionOptions& options, engine::Source& source);

/// What the file says that a value and each of its axes stand for, such as IMAGE or DATA_BATCH.
struct Denotations {
  std::string whole;
  std::vector<std::string> axes;
};

Denotations denotations_of(const ir::Variable& variable);

/// Without a leading "./".
std::string_view bare_file_name(std::string_view name);

}  // namespace ferrule::ortapi
