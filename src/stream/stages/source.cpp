#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "stream/clock.h"
#include "stream/listing.h"
#include "stream/video.h"

namespace ferrule::stream {
namespace {

/// One file or camera, and how far it has come.
struct Reading {
  std::string address;
  SourceKind kind;
  /// Null before its first frame, and after its last.
  std::shared_ptr<const Source> source;
  int64_t next_number = 0;
  double last_timestamp = 0;
  Clock::time_point last_seen;
  bool is_over = false;
  bool is_known_damaged = false;

  /// Whether it is worth trying again when it fails.
  bool may_return() const {
    return kind != SourceKind::VideoFile && kind != SourceKind::Picture &&
           (!source || source->is_live);
  }
};

class SourceStage final : public ListingSource {
 public:
  SourceStage(std::vector<std::string> addresses, const SourceOptions& options)
      : addresses_(std::move(addresses)), options_(options) {
    require(!addresses_.empty(), "a source needs a path or an address");
    require(options.loop >= 0, "files cannot be read {} times", options.loop);
    require(options.reconnect.value_or(0) >= 0, "the time to reconnect cannot be negative");
    require(options.threads > 0, "a source needs at least one thread");
  }

  std::vector<Listed> list() override {
    std::vector<Listed> listed;
    unlisted_.clear();
    for (const std::string& given : addresses_) {
      const std::string address = local_path(given);
      if (const SourceKind kind = kind_of(address); kind != SourceKind::Folder) {
        listed.push_back({address, kind});
        continue;
      }
      try {
        for (std::string& path : pictures_in(address)) {
          listed.push_back({std::move(path), SourceKind::Picture, true});
        }
      } catch (const Error& error) {
        unlisted_.emplace_back(error.what());
      }
    }
    readings_.clear();
    for (const Listed& source : listed) readings_.push_back({source.address, source.kind});
    return listed;
  }

  bool process(Ports& ports) override {
    // It was not listed if a user's stage wraps it.
    if (!addresses_.empty() && readings_.empty()) list();
    addresses_.clear();
    for (const std::string& failure : std::exchange(unlisted_, {})) ports.report_failure(failure);
    if (at_ == readings_.size()) {
      std::erase_if(readings_, [](const Reading& reading) { return reading.is_over; });
      at_ = 0;
      ++pass_;
    }
    if (readings_.empty()) return false;
    Reading& reading = readings_[at_];
    std::optional<Frame> frame;
    try {
      frame =
          reading.kind == SourceKind::Picture ? read_still(reading) : read_video(reading, ports);
    } catch (const Error& error) {
      reader_.reset();
      if (!ports.is_stopping()) recover(reading, error, ports);
    }
    if (frame) ports.send(std::move(*frame));
    return true;
  }

  void shut_down() override { reader_.reset(); }

 private:
  static constexpr double kFirstPatience = 10;
  static constexpr double kShortestPause = 0.25;
  static constexpr double kLongestPause = 4;

  void go_to_next(Reading& reading, bool has_failed) {
    reader_.reset();
    lost_since_.reset();
    reading.is_over = has_failed || pass_ + 1 == options_.loop;
    // Its going tells sinks that the source has ended.
    if (reading.is_over) reading.source.reset();
    ++at_;
  }

  Frame read_still(Reading& reading) {
    if (!reading.source) reading.source = std::make_shared<Source>(Source{reading.address});
    Frame frame{reading.source, reading.next_number++, 0, read_picture(reading.address)};
    go_to_next(reading, false);
    return frame;
  }

  std::optional<Frame> read_video(Reading& reading, Ports& ports) {
    if (!reader_) {
      reader_ = open_video(reading.address, reading.kind, options_.threads,
                           [&ports] { return ports.is_stopping(); });
      shift_.reset();
    }
    std::optional<VideoReader::Timed> timed = reader_->read();
    // What is cut short by stopping is not damaged.
    if (ports.is_stopping()) return std::nullopt;
    if (!reader_->damage.empty() && !std::exchange(reading.is_known_damaged, true)) {
      const std::string text =
          fmt::format("{} is damaged near frame {} ({})", public_name(reading.address),
                      reading.next_number, reader_->damage);
      reader_->is_live ? ports.notice(text) : ports.report_failure(text);
    }
    if (!timed) {
      require(shift_.has_value(), "it has no frame that can be decoded");
      go_to_next(reading, false);
      return std::nullopt;
    }
    if (!reading.source) {
      reading.source = std::make_shared<Source>(
          Source{public_name(reading.address), reader_->is_live, reader_->frame_rate});
    }
    if (std::exchange(lost_since_, std::nullopt)) ports.notice(reading.source->name + " is back");
    const double timestamp = timestamp_of(reading, timed->time);
    return Frame{reading.source, reading.next_number++, timestamp, std::move(timed->picture)};
  }

  /// Time goes on across loops, outages and jumps back of the source's clock.
  double timestamp_of(Reading& reading, std::optional<double> time) {
    const double step = 1 / reader_->frame_rate;
    double timestamp = reading.next_number == 0 ? 0 : reading.last_timestamp + step;
    if (!shift_ && reader_->is_live && reading.next_number > 0) {
      timestamp += std::max(seconds_since(reading.last_seen) - step, 0.0);
    }
    if (time && shift_ && *time + *shift_ > reading.last_timestamp) {
      timestamp = *time + *shift_;
    } else if (time || !shift_) {
      shift_ = timestamp - time.value_or(0);
    }
    reading.last_seen = Clock::now();
    return reading.last_timestamp = timestamp;
  }

  void recover(Reading& reading, const Error& error, Ports& ports) {
    const std::string text =
        reading.kind == SourceKind::Picture
            ? error.what()
            : fmt::format("{}: {}", public_name(reading.address), error.what());
    const double patience = options_.reconnect.value_or(reading.source ? HUGE_VAL : kFirstPatience);
    const double lost_for = lost_since_ ? seconds_since(*lost_since_) : 0;
    if (!reading.may_return() || error.kind() != ErrorKind::File || lost_for >= patience) {
      ports.report_failure(text);
      return go_to_next(reading, true);
    }
    if (!lost_since_) {
      lost_since_ = Clock::now();
      ports.notice(text + ". Trying again");
    }
    ports.sleep(
        std::min(std::clamp(lost_for / 2, kShortestPause, kLongestPause), patience - lost_for));
  }

  std::vector<std::string> addresses_;
  SourceOptions options_;
  std::vector<Reading> readings_;
  /// Why folders could not be listed.
  std::vector<std::string> unlisted_;
  size_t at_ = 0;
  int64_t pass_ = 0;
  std::unique_ptr<VideoReader> reader_;
  /// What turns the reader's times into timestamps; empty before its first frame.
  std::optional<double> shift_;
  std::optional<Clock::time_point> lost_since_;
};

}  // namespace

std::unique_ptr<Stage> source_stage(std::vector<std::string> sources,
                                    const SourceOptions& options) {
  return std::make_unique<SourceStage>(std::move(sources), options);
}

}  // namespace ferrule::stream
