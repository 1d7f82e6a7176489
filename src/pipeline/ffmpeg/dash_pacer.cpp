#include "pipeline/ffmpeg/dash_pacer.h"

#include <chrono>
#include <thread>
#include <utility>

#include "pipeline/ffmpeg/dash_manifest.h"
#include "pipeline/ffmpeg/fetch.h"

namespace ferrule::stream::FERRULE_FFMPEG {

void DashPacer::see_packet(double time) {
  // A jump back by more than any segment's length means that the encoder has restarted.
  constexpr double kLongestSegment = 30;
  constexpr std::chrono::milliseconds kPauseAtRepeat{250};
  calls_since_packet_ = 0;
  if (time < std::exchange(last_time_, time)) {
    ++repeats_;
    std::this_thread::sleep_for(kPauseAtRepeat);
  }
  if (time <= latest_time_ && time > latest_time_ - kLongestSegment) return;
  latest_time_ = time;
  last_news_ = Clock::now();
  static_since_.reset();
}

void DashPacer::pace() {
  // Reading a buffered packet takes a few callbacks, and an HTTP request about ten.
  constexpr int64_t kFreeCalls = 50;
  constexpr std::chrono::milliseconds kPauseInCall{30};
  constexpr double kSecondsBetweenLooks = 1;
  constexpr double kSecondsForLastSegment = 3;
  if (has_ended_) return;
  if (++calls_since_packet_ > kFreeCalls) std::this_thread::sleep_for(kPauseInCall);
  if (static_since_) {
    // A slow download of the last segment makes few calls, and is waited for.
    const bool is_asking_in_vain = calls_since_packet_ > 2 * kFreeCalls || repeats_ > 2;
    has_ended_ = is_asking_in_vain && seconds_since(*static_since_) > kSecondsForLastSegment;
  } else if (seconds_since(last_news_) > kSecondsBetweenLooks) {
    if (is_manifest_static()) static_since_ = Clock::now();
    last_news_ = Clock::now();
    repeats_ = 0;
  }
}

bool DashPacer::is_manifest_static() {
  // The root element, which says whether the manifest is static, is at the start.
  constexpr int kStartSize = 1 << 14;
  const Fetched start = Fetcher("", is_interrupted_).fetch({manifest_, 0, kStartSize}, 1);
  return is_recorded_dash(start.bytes, /*is_file=*/false);
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
