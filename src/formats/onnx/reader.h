// Reading ONNX models.
#pragma once

#include <functional>
#include <string>

#include "base/files.h"
#include "formats/onnx/location.h"
#include "graph/constant.h"
#include "graph/model.h"

namespace ferrule::onnx {

struct ReadOptions {
  /// What messages call the model.
  std::string name = "the model";
  /// The model's file. External data is looked for beside it. External data is an error unless
  /// this, `find_file` or `resolve` is set.
  std::string path;
  /// If set, replaces the file system for the files beside the model: ONNX's external data and
  /// Paddle.js's weights. Bytes without an owner are copied.
  FileFinder find_file;
  /// If set, supplies external data instead of `path` and `find_file`. It is called once for each
  /// distinct tensor, and must return exactly `length` bytes or throw.
  std::function<ir::Constant::Stored(const Location&)> resolve;
  /// Reads what WriteOptions::node_opsets wrote.
  bool node_opsets = false;
  /// ONNX can encode the same thing in several ways. This keeps the file's own encoding, so that
  /// unchanged parts are written back as equal messages.
  bool keep_encoding = false;
  /// If set, opens the files beside the model in place of read_file().
  FileOpener open_file;
};

/// Reads a model without touching its weights: its constants point into `bytes` and share their
/// owner (bytes without an owner are copied first). Captures are bound and each node has its opset,
/// but nodes stay in file order, and neither operators nor connections are checked: see
/// Graph::sort. Errors name the model and the cause, such as what the file is instead.
ir::Model read_model(const Bytes& bytes, const ReadOptions& options = {});

/// Reads a model's file.
ir::Model load_model(const std::string& path);

}  // namespace ferrule::onnx
