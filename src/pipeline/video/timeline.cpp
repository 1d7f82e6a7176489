#include "pipeline/video/timeline.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

namespace ferrule::stream {
namespace {

/// A hash of the frame's time and a few of its rows. The time alone would not tell a replay from an
/// encoder that has restarted. The time is in MPEG's 90 kHz ticks, which wrap at 33 bits, about
/// once a day.
size_t fingerprint_of(const VideoReader::Timed& frame) {
  constexpr int64_t kRows = 16;
  constexpr double kTicksInSecond = 90'000;
  const Picture& picture = frame.picture;
  size_t sum = std::llround(frame.time.value_or(0) * kTicksInSecond) & ((int64_t{1} << 33) - 1);
  for (int64_t i = 0; i < kRows; ++i) {
    const uint8_t* row = picture.planes[0] + i * picture.height / kRows * picture.strides[0];
    sum = sum * 31 + std::hash<std::string_view>()(
                         std::string_view(reinterpret_cast<const char*>(row), picture.width));
  }
  return sum;
}

}  // namespace

void Timeline::reopen() {
  is_reopened_ = true;
  replayed_.reset();
  end_of_earlier_reader_ = latest_date_;
  // A playlist's clock goes on between readers, and so says how long an outage was.
  may_replay_ = !recent_.empty();
  if (!may_replay_) offset_.reset();
}

void Timeline::restart(const VideoReader::Restart& restart) {
  recent_.clear();
  // Part of the wait was spent on recording the new segments, and so was not a pause.
  pause_ = seconds_since_frame() - restart.listed;
}

std::optional<double> Timeline::dated_pause(const VideoReader::Dates& dates) const {
  const std::optional<double> end =
      dates.end_of_earlier_run ? dates.end_of_earlier_run : end_of_earlier_reader_;
  if (!end || !dates.start_of_run || dates.start_of_run == dated_run_) return std::nullopt;
  // A run that starts earlier is a replay, or has a clock that was set back.
  constexpr double kJitter = 0.1;
  const double pause = *dates.start_of_run - *end;
  return pause > -kJitter ? std::optional(std::max(pause, 0.0)) : std::nullopt;
}

bool Timeline::is_replay(const VideoReader::Timed& frame, const VideoReader& reader) {
  const auto known = std::ranges::find(recent_, fingerprint_of(frame), &Placed::fingerprint);
  if (known != recent_.end()) {
    offset_ = known->timestamp - *frame.time;
    replayed_ = known->timestamp;
    may_replay_ = known + 1 != recent_.end();
    return true;
  }
  // An unrecognised frame may be old too. It may have been damaged the first time, or precede the
  // first frame that was read, since a playlist that has ended is read from its start.
  const double timestamp = *frame.time + *offset_;
  may_replay_ = timestamp < *last_ + 1e-4 && (replayed_ ? timestamp > *replayed_ : !reader.is_live);
  return may_replay_;
}

std::optional<double> Timeline::place(const VideoReader::Timed& frame, const VideoReader& reader) {
  constexpr size_t kRememberedFrames = 8192;
  // If a live source's clock gains more than this many seconds on ours between two frames, it has
  // been reset.
  constexpr double kLongestGain = 60;
  // Some servers date a segment by when it reached them.
  constexpr double kDatesPrecision = 0.5;
  if (reader.repeats_segments && last_ && frame.time &&
      *frame.time + offset_.value_or(0) <= *last_) {
    may_replay_ = true;
  }
  if (may_replay_ && frame.time && is_replay(frame, reader)) return std::nullopt;
  const double step = 1 / reader.frame_rate;
  const double away = seconds_since_frame();
  const bool is_first = std::exchange(is_reopened_, false);
  const bool ends_outage = is_first && reader.is_live;
  const double pause = std::exchange(pause_, std::nullopt).value_or(ends_outage ? away : 0);
  const std::optional<double> dated = dated_pause(reader.dates);
  double timestamp = !last_ ? 0 : *last_ + (dated ? step + *dated : std::max(pause, step));
  const double claimed = frame.time && offset_ ? *frame.time + *offset_ : -HUGE_VAL;
  // After an outage, only the dates show whether the stream's clock is still the same one.
  const bool is_denied = is_first && dated && claimed < timestamp - kDatesPrecision;
  const bool follows_clock = last_ && claimed > *last_ && !is_denied &&
                             (!reader.is_live || claimed < *last_ + away + kLongestGain);
  if (is_first || !follows_clock) dated_run_ = reader.dates.start_of_run;
  latest_date_ = reader.dates.end;
  if (follows_clock) {
    timestamp = claimed;
  } else if (frame.time || !offset_) {
    offset_ = timestamp - frame.time.value_or(0);
  }
  if (reader.is_live && reader.has_segments) {
    recent_.push_back({fingerprint_of(frame), timestamp});
    if (recent_.size() > kRememberedFrames) recent_.pop_front();
  }
  last_seen_ = Clock::now();
  last_ = timestamp;
  return timestamp;
}

void Backlog::add_frame(double timestamp, double seconds) {
  // A frame that takes this long was waited for, so the source has caught up with its server.
  constexpr double kWaitForSegment = 0.5;
  const double played = timestamp - std::exchange(last_timestamp_, timestamp);
  seconds_ = seconds > kWaitForSegment ? 0 : std::max(seconds_ + seconds - played, 0.0);
}

bool Backlog::is_too_long() const {
  constexpr double kLongestBacklog = 5;
  return seconds_ > kLongestBacklog;
}

}  // namespace ferrule::stream
