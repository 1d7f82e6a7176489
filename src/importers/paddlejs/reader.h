// Reading Paddle.js models. docs/paddlejs.md says how they are understood.
#pragma once

#include <span>

#include "formats/onnx/reader.h"
#include "graph/model.h"

namespace ferrule::paddlejs {

/// Whether the bytes begin as a JSON object does, which no ONNX file can.
bool is_json(std::span<const std::byte> bytes);

/// Reads a model as a sorted graph of ONNX operators. Of the options it uses `name`, `path`,
/// `find_file` and `open_file`. Errors name the model and the cause, such as what other kind of
/// JSON the file is.
ir::Model read_model(std::span<const std::byte> bytes, const onnx::ReadOptions& options);

}  // namespace ferrule::paddlejs
