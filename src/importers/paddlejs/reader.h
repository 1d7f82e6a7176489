// Reading Paddle.js models. docs/paddlejs.md says how they are understood.
#pragma once

#include <span>

#include "formats/onnx/reader.h"
#include "graph/model.h"

namespace ferrule::paddlejs {

/// Whether the bytes begin as a JSON object does, which no ONNX file can.
bool is_json(std::span<const std::byte> bytes);

/// Reads a model as a sorted graph of ONNX's operators. Of the options it heeds `name`, `path` and
/// `find_file`. Errors name the model and the cause, such as what other JSON it is.
///
/// What an operator becomes depends on shapes, whose rules are in a later layer: `infer` is
/// ops::infer_node.
ir::Model read_model(std::span<const std::byte> bytes, const onnx::ReadOptions& options,
                     void (*infer)(ir::Node&));

}  // namespace ferrule::paddlejs
