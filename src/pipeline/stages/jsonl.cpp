#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/check.h"
#include "base/files.h"
#include "pipeline/listing.h"
#include "pipeline/overwriting.h"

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
    if (descriptor_ < 0) {
      // The first frame may come much later than the plan, and a stage inside a user's has had
      // none.
      plan({}, roster_of(ports).files());
      descriptor_ = path_ == "-"
                        ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                        : open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
      if (descriptor_ < 0) cannot_write(errno);
    }
    const std::string line = record_of(*frame);
    for (std::string_view rest = line; !rest.empty();) {
      const ssize_t count = write(descriptor_, rest.data(), rest.size());
      if (count < 0 && errno != EINTR) {
        const int cause = errno;
        if (path_ != "-") std::ignore = ftruncate(descriptor_, whole_bytes_);
        cannot_write(cause);
      }
      if (count > 0) rest.remove_prefix(count);
    }
    whole_bytes_ += std::ssize(line);
    return true;
  }

  void shut_down() override {
    if (descriptor_ >= 0 && close(std::exchange(descriptor_, -1)) != 0) cannot_write(errno);
  }

 private:
  [[noreturn]] void cannot_write(int cause) const {
    fail(ErrorKind::File, "cannot write {}: {}", path_ == "-" ? "to standard output" : path_,
         std::generic_category().message(cause));
  }

  std::string path_;
  int descriptor_ = -1;
  int64_t whole_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Stage> jsonl_stage(const std::string& path) {
  return std::make_unique<JsonlStage>(path);
}

}  // namespace ferrule::stream
