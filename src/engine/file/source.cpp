#include "engine/file/source.h"

#include <array>
#include "base/limits.h"
#include "base/memory.h"
#include "engine/file/engine_file.h"
#include "importers/paddlejs/reader.h"

namespace ferrule::engine {
namespace {

ir::Model read_any_model(const Bytes& bytes, const onnx::ReadOptions& reading) {
  return paddlejs::is_json(bytes.span) ? paddlejs::read_model(bytes.span, reading)
                                       : onnx::read_model(bytes, reading);
}

}  // namespace

std::string model_file(const std::string& path) {
  const std::string inner = path + (path.ends_with('/') ? "model.json" : "/model.json");
  return !path.empty() && os::status_of(inner) ? inner : path;
}

Source::Source(const std::string& path, onnx::ReadOptions reading, bool memory_map)
    : name_(model_file(path)) {
  const std::optional<os::FileStatus> status = os::regular_file_status(name_);
  auto file = std::make_shared<const ReadOnlyFile>(name_);
  if (memory_map) {
    mapped_ = status;
  } else if (!file->is_pipe()) {
    std::array<std::byte, 64> buffer{};
    const auto start = std::span(buffer).first(file->read_at(0, buffer));
    if (is_engine_file(start)) {
      sections_.emplace(std::move(file), name_);
      return;
    }
    try {
      if (paddlejs::is_json(start)) limits::check_size(file->size(), limits::kTextBytes, "JSON");
    } catch (const Error& error) {
      rethrow_with_context(error, name_);
    }
  }
  const Bytes bytes = memory_map ? file->map() : file->read_all();
  if (is_engine_file(bytes.span)) {
    sections_.emplace(bytes, name_);
    return;
  }
  reading.name = reading.path = name_;
  reading.open_file = [&](const std::string& weights_path) {
    const ReadOnlyFile weights(weights_path);
    // If the model has been replaced since it was read, these may be the weights of the new one.
    if (os::regular_file_status(name_) != status) changed_while_read(name_);
    return memory_map ? weights.map() : weights.read_all();
  };
  model_ = read_any_model(bytes, reading);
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
  check_mapping();
  if (!sections_) return model_;
  Team team(pool);
  return read_stored_model(*sections_, team);
}

ir::Model Source::outline() const {
  check_mapping();
  return sections_ ? read_stored_outline(*sections_) : model_;
}

void Source::check_mapping() const {
  // Replacing or removing a file leaves its mapping intact, but overwriting it in place does not.
  const std::optional<os::FileStatus> now = mapped_ ? os::regular_file_status(name_) : std::nullopt;
  if (now && now->id == mapped_->id && now->version != mapped_->version) written_over(name_);
}

void Source::keep_model(ThreadPool& pool) {
  Team team(pool);
  if (sections_) sections_->keep_all_but_cache(team);
}

}  // namespace ferrule::engine
