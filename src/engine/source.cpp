#include "engine/source.h"

#include <sys/stat.h>

#include "base/memory.h"
#include "engine/engine_file.h"
#include "formats/paddlejs/reader.h"
#include "ops/inference.h"

namespace ferrule::engine {
namespace {

ir::Model read_any_model(const Bytes& bytes, const onnx::ReadOptions& reading) {
  return paddlejs::is_json(bytes.span) ? paddlejs::read_model(bytes.span, reading, ops::infer_node)
                                       : onnx::read_model(bytes, reading);
}

}  // namespace

std::string model_file(const std::string& path) {
  const std::string inner = path + (path.ends_with('/') ? "model.json" : "/model.json");
  struct stat status{};
  return !path.empty() && stat(inner.c_str(), &status) == 0 ? inner : path;
}

Source::Source(const std::string& path, onnx::ReadOptions reading)
    : name_(model_file(path)), stamp_(stamp_of(name_)) {
  const Bytes bytes = map_file(name_);
  if (is_engine_file(bytes.span)) {
    sections_.emplace(bytes, name_);
  } else {
    reading.name = reading.path = name_;
    model_ = read_any_model(bytes, reading);
  }
}

Source::Source(Bytes bytes, const onnx::ReadOptions& reading) : name_(reading.name) {
  if (!is_engine_file(bytes.span)) {
    model_ = read_any_model(bytes, reading);
    return;
  }
  if (name_ == onnx::ReadOptions().name) name_ = "the engine";
  const bool is_aligned = reinterpret_cast<uintptr_t>(bytes.span.data()) % kAlignment == 0;
  sections_.emplace(bytes.owner && is_aligned ? std::move(bytes) : Bytes::copy_of(bytes.span),
                    name_);
}

ir::Model Source::model(ThreadPool& pool) const {
  // A file that was replaced or removed is still mapped whole; one that was written over is not.
  const std::optional<Stamp> now = stamp_ ? stamp_of(name_) : std::nullopt;
  if (now && now->file == stamp_->file && now->version != stamp_->version) {
    fail(ErrorKind::File,
         "{} has been written over since it was opened, and the model in it is needed again. Open "
         "the file anew.",
         name_);
  }
  if (!sections_) return model_;
  Team team(pool);
  return read_stored_model(*sections_, team);
}

std::optional<Source::Stamp> Source::stamp_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return Stamp{{status.st_dev, status.st_ino},
               {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

}  // namespace ferrule::engine
