#pragma once

#include <optional>
#include <string>

#include "base/os/file.h"
#include "engine/file/sections.h"
#include "formats/onnx/reader.h"
#include "graph/model.h"

namespace ferrule::engine {

/// The model.json in a folder that has one; any other path as it is.
std::string model_file(const std::string& path);

/// What an engine is made from: an ONNX model, a Paddle.js model or an engine file, told apart by
/// content. A Paddle.js model becomes an ONNX model as it is read.
class Source {
 public:
  /// `reading` says where else to look for a model's weights. Files are copied into memory (an
  /// engine file's sections on demand), unless `memory_map` asks to map them.
  explicit Source(const std::string& path, onnx::ReadOptions reading = {}, bool memory_map = false);
  /// Copies the bytes, unless they have an owner and can be used where they are.
  explicit Source(Bytes bytes, const onnx::ReadOptions& reading = {});
  /// The model must not change afterwards.
  Source(ir::Model model, std::string name) : name_(std::move(name)), model_(std::move(model)) {}

  /// For messages: the path, the name in `reading`, "the model" or "the engine".
  const std::string& name() const { return name_; }
  /// Null for an ONNX model.
  const SectionReader* engine_file() const { return sections_ ? &*sections_ : nullptr; }
  SectionReader* engine_file() { return sections_ ? &*sections_ : nullptr; }
  /// For changing the model before an engine is made of it. Null for an engine file.
  ir::Model* onnx_model() { return sections_ ? nullptr : &model_; }
  bool is_mapped_onnx() const { return mapped_ && !sections_; }

  /// The model as read, whose weights lie in the source. Throws if they are damaged, or if they
  /// are still in a file that has been written over since it was opened.
  ir::Model model(ThreadPool& pool) const;
  /// The model for callers that need only its nodes and shapes: large weights may be zeros.
  ir::Model outline() const;
  /// Reads the model of an engine file into memory, so that nothing needs the file any more.
  void keep_model(ThreadPool& pool);

 private:
  void check_mapping() const;

  std::string name_;
  /// The file's status when it was mapped; empty if it is not mapped.
  std::optional<os::FileStatus> mapped_;
  std::optional<SectionReader> sections_;
  ir::Model model_;
};

}  // namespace ferrule::engine
