#include "stream/ffmpeg/dash.h"

#include <chrono>
#include <thread>
#include <utility>

#include "stream/ffmpeg/library.h"

namespace ferrule::stream {

void DashPacer::see_packet(double time) {
  // Further back than any segment is long, the encoder has started again.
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
  // A packet that is there takes a few calls, and a request about ten.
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
  const AVIOInterruptCB interrupt{
      [](void* self) -> int { return static_cast<DashPacer*>(self)->is_interrupted_(); }, this};
  AVIOContext* file = nullptr;
  if (FFMPEG(avio_open2)(&file, manifest_.c_str(), AVIO_FLAG_READ, &interrupt, nullptr) < 0)
    return false;
  constexpr int kStartSize = 1 << 14;
  std::string start(kStartSize, '\0');
  FFMPEG(avio_read)(file, reinterpret_cast<uint8_t*>(start.data()), kStartSize);
  FFMPEG(avio_closep)(&file);
  // The root's type is static unless it says otherwise.
  const size_t root = start.find("<MPD");
  return root != std::string::npos && start.find('>', root) < start.find("dynamic", root);
}

}  // namespace ferrule::stream
