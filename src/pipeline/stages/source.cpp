#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "base/names.h"
#include "pipeline/clock.h"
#include "pipeline/pictures/picture_file.h"
#include "pipeline/scheduler.h"
#include "pipeline/sources/listing.h"
#include "pipeline/video/timeline.h"
#include "pipeline/video/video.h"

namespace ferrule::stream {
namespace {

/// One file or camera, and the state of reading it.
struct Reading : Listed {
  /// Null before its first frame, and after its last.
  std::shared_ptr<const Source> source;
  int64_t next_number = 0;
  /// Null unless it is a video that has been opened.
  std::unique_ptr<Timeline> timeline;
  bool is_over = false;
  bool is_known_damaged = false;
  bool has_failed = false;

  /// A source is reported as failed only once, however many errors it has.
  void report_failure(const std::string& text, Ports& ports) {
    std::exchange(has_failed, true) ? ports.notice(text) : ports.report_failure(text);
  }

  /// Whether the source is worth reconnecting to when it fails.
  bool may_return() const { return !is_file(kind) && (!source || source->is_live); }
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

  std::vector<Listed*> list() override {
    readings_.clear();
    unlisted_.clear();
    notices_.clear();
    for (const std::string& address : addresses_) {
      const GivenSource given = split_source(address);
      try {
        Listing listing = list_source(given);
        for (Listed& source : listing.sources) readings_.push_back({std::move(source)});
        if (listing.passed_over.empty()) continue;
        notices_.push_back(fmt::format(
            "the folder {} is read without its videos, subfolders and hidden pictures: {}. Give "
            "those by their own names",
            given.address, some_names(listing.passed_over)));
      } catch (const Error& error) {
        unlisted_.emplace_back(error.what());
      }
    }
    is_listed_ = true;
    std::vector<Listed*> listed;
    for (Reading& reading : readings_) listed.push_back(&reading);
    return listed;
  }

  bool process(Ports& ports) override {
    // If a user's stage wraps this one, the pipeline has not called list().
    if (!is_listed_) roster_of(ports).enter(list());
    for (const std::string& failure : std::exchange(unlisted_, {})) ports.report_failure(failure);
    for (const std::string& text : std::exchange(notices_, {})) ports.notice(text);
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
    if (frame) send(std::move(*frame), ports);
    return true;
  }

  void shut_down() override { reader_.reset(); }

 private:
  static constexpr double kFirstPatience = 10;
  static constexpr double kShortestPause = 0.25;
  static constexpr double kLongestPause = 4;

  void go_to_next(Reading& reading, bool has_failed) {
    reader_.reset();
    picture_.reset();
    lost_since_.reset();
    may_have_ended_ = has_restarted_ = false;
    backlog_ = {};
    const bool was_live = reading.source && reading.source->is_live;
    reading.is_over = has_failed || was_live || pass_ + 1 == options_.loop;
    // Sinks hold weak references, and learn from their expiry that the source has ended.
    if (reading.is_over) reading.source.reset();
    ++at_;
  }

  void send(Frame frame, Ports& ports) {
    if (!frame.source->is_buffered) return ports.send(std::move(frame));
    if (backlog_.is_too_long()) return Worker::of(ports).send_or_drop(std::move(frame));
    const Clock::time_point start = Clock::now();
    ports.send(std::move(frame));
    backlog_.add_wait_for_stages(seconds_since(start));
  }

  Frame read_still(Reading& reading) {
    if (!picture_) {
      picture_.emplace(reading.address);
      page_ = 0;
    }
    if (!reading.source) reading.source = std::make_shared<Source>(Source{reading.name});
    Frame frame{reading.source, reading.next_number++, 0, picture_->read(page_)};
    if (++page_ == picture_->pages()) go_to_next(reading, false);
    return frame;
  }

  std::optional<Frame> read_video(Reading& reading, Ports& ports) {
    if (!reader_) {
      const bool may_have_ended = std::exchange(may_have_ended_, false);
      reader_ = open_video(
          reading.address, reading.kind, options_.threads, [&ports] { return ports.is_stopping(); },
          has_restarted_);
      has_restarted_ = false;
      if (may_have_ended && !reader_->is_live) {
        go_to_next(reading, false);
        return std::nullopt;
      }
      if (!reading.timeline) reading.timeline = std::make_unique<Timeline>();
      reading.timeline->reopen();
      has_decoded_ = has_news_ = false;
    }
    const Clock::time_point start = Clock::now();
    std::optional<VideoReader::Timed> timed = reader_->read();
    // A read that was interrupted by stopping is not damage.
    if (ports.is_stopping()) return std::nullopt;
    if (!reader_->damage.empty() && !std::exchange(reading.is_known_damaged, true)) {
      const std::string text =
          fmt::format("{} is damaged near frame {} ({})", reading.description(),
                      reading.next_number, reader_->damage);
      const bool is_live = reading.source ? reading.source->is_live : reader_->is_live;
      is_live ? ports.notice(text) : reading.report_failure(text, ports);
    }
    if (!timed) {
      end_reader(reading, ports);
      return std::nullopt;
    }
    has_decoded_ = true;
    const std::optional<double> timestamp = reading.timeline->place(*timed, *reader_);
    if (!timestamp) return std::nullopt;
    has_news_ = true;
    backlog_.add_frame(*timestamp, seconds_since(start));
    if (!reading.source) {
      reading.source = std::make_shared<Source>(
          Source{reading.name, reader_->is_live, reader_->frame_rate,
                 reader_->is_live && reader_->has_segments, reader_->pixel_aspect});
    }
    if (std::exchange(lost_since_, std::nullopt)) ports.notice(reading.description() + " is back");
    return Frame{reading.source, reading.next_number++, *timestamp, std::move(timed->picture)};
  }

  void end_reader(Reading& reading, Ports& ports) {
    if (!reader_->is_live) {
      require(has_decoded_, "it has no frame that can be decoded");
      return go_to_next(reading, false);
    }
    if (reader_->restart) {
      ports.notice(reading.description() + " has started its playlist again");
      reading.timeline->restart(*reader_->restart);
      has_restarted_ = true;
      return reader_.reset();
    }
    // A live playlist is opened once more, which shows whether it has ended or has only stalled.
    if (!has_news_ &&
        (!reading.source || reading.timeline->seconds_since_frame() > kSilentSeconds)) {
      fail(ErrorKind::File, "it gives no more frames: its playlist has stopped growing");
    }
    reader_.reset();
    may_have_ended_ = true;
    if (!has_news_) ports.sleep(kShortestPause);
  }

  void recover(Reading& reading, const Error& error, Ports& ports) {
    const std::string text = reading.kind == SourceKind::Picture
                                 ? error.what()
                                 : fmt::format("{}: {}", reading.description(), error.what());
    const double patience = options_.reconnect.value_or(reading.source ? HUGE_VAL : kFirstPatience);
    const double lost_for = lost_since_ ? seconds_since(*lost_since_) : 0;
    if (!reading.may_return() || error.kind() != ErrorKind::File || lost_for >= patience) {
      const bool lacks_scheme =
          reading.kind == SourceKind::VideoFile && public_name(reading.address) != reading.address;
      reading.report_failure(
          text + (lacks_scheme ? ". An address must start with its scheme, such as rtsp://" : ""),
          ports);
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
  std::vector<std::string> notices_;
  bool is_listed_ = false;
  size_t at_ = 0;
  int64_t pass_ = 0;
  std::unique_ptr<VideoReader> reader_;
  /// Whether the reader has given any frame, and any that had not come before.
  bool has_decoded_ = false;
  bool has_news_ = false;
  /// Whether the last reader of a live playlist ended without an error.
  bool may_have_ended_ = false;
  /// Whether that reader ended because the playlist restarted.
  bool has_restarted_ = false;
  Backlog backlog_;
  std::optional<PictureFile> picture_;
  size_t page_ = 0;
  std::optional<Clock::time_point> lost_since_;
};

}  // namespace

std::unique_ptr<Stage> source_stage(std::vector<std::string> sources,
                                    const SourceOptions& options) {
  return std::make_unique<SourceStage>(std::move(sources), options);
}

}  // namespace ferrule::stream
