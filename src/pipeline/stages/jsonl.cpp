#include <nlohmann/json.hpp>
#include <system_error>

#include "base/check.h"
#include "base/files.h"
#include "base/os/file.h"
#include "pipeline/outputs/overwriting.h"
#include "pipeline/sources/listing.h"

namespace ferrule::stream {
namespace {

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string record_of(const Frame& frame) {
  std::string line =
      fmt::format(R"({{"source": {}, "frame": {}, "timestamp": {:.6f}, "detections": [)",
                  json_string(frame.source->name), frame.number, frame.timestamp);
  for (const Detection& found : frame.detections) {
    line += fmt::format(
        R"({}{{"class": {}, "label": {}, "score": {:.4f}, "box": [{:.2f}, {:.2f}, {:.2f}, {:.2f}]}})",
        line.ends_with('[') ? "" : ", ", found.class_id, json_string(found.label), found.score,
        found.box[0], found.box[1], found.box[2], found.box[3]);
  }
  return line + "]}\n";
}

/// Each line is written at once, so that others can follow the file as it grows.
class JsonlStage final : public PlanningSink {
 public:
  explicit JsonlStage(const std::string& path) : path_(is_standard_output(path) ? "-" : path) {
    refuse_address(path);
  }

  /// An older file stays as it is until there is a record to replace it with.
  void plan(std::span<const Listed>, std::shared_ptr<const FilesRead> read) override {
    if (path_ == "-") return;
    read->refuse(path_);
    refuse_other_kind(path_, OutputKind::Records);
    check_writable(path_);
  }

  bool process(Ports& ports) override {
    const std::optional<Frame> frame = ports.receive();
    if (!frame) return false;
    if (!file_.is_open()) {
      // Check again: the first frame may come long after plan(), and plan() is never called for a
      // stage that a user's stage wraps.
      plan({}, roster_of(ports).files());
    }
    const std::string line = record_of(*frame);
    try {
      if (!file_.is_open()) {
        file_ = path_ == "-" ? os::File::standard_output() : os::File::create(path_);
      }
      file_.write(bytes_of(line));
    } catch (const std::system_error& error) {
      // Leave no half-written record.
      if (file_.is_open() && path_ != "-") file_.try_truncate(whole_bytes_);
      cannot_write(error);
    }
    whole_bytes_ += std::ssize(line);
    return true;
  }

  void shut_down() override try {
    if (file_.is_open()) file_.close();
  } catch (const std::system_error& error) {
    cannot_write(error);
  }

 private:
  [[noreturn]] void cannot_write(const std::system_error& error) const {
    fail(ErrorKind::File, "cannot write {}: {}", path_ == "-" ? "to standard output" : path_,
         error.code().message());
  }

  std::string path_;
  os::File file_;
  int64_t whole_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Stage> jsonl_stage(const std::string& path) {
  return std::make_unique<JsonlStage>(path);
}

}  // namespace ferrule::stream
