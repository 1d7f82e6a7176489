#include "pipeline/ffmpeg/tap.h"

#include <map>
#include <mutex>
#include <utility>

namespace ferrule::stream::FERRULE_FFMPEG {
namespace {

/// FFmpeg finds a connection's cookies and content type through its context's `opaque`, so that
/// cannot be made to point at the tap. Taps are looked up by it instead.
struct Taps {
  std::mutex mutex;
  std::map<void*, InputTap*> by_opaque;
};

/// Never destroyed, since a source may still be read while the process exits.
Taps& taps() {
  static Taps& all = *new Taps;
  return all;
}

}  // namespace

InputTap::InputTap(AVIOContext& input) : input_(input), read_(input.read_packet) {
  const std::scoped_lock lock(taps().mutex);
  taps().by_opaque[input.opaque] = this;
  input.read_packet = read;
}

InputTap::~InputTap() {
  const std::scoped_lock lock(taps().mutex);
  // The context may have been closed, and its address given to another source's.
  std::erase_if(taps().by_opaque, [this](const auto& entry) { return entry.second == this; });
}

Ending InputTap::ending() {
  Ending ending = watch_ ? watch_->ending() : Ending();
  ending.is_cut &= is_at_end_;
  return ending;
}

/// An exception must not unwind through FFmpeg.
int InputTap::read(void* opaque, uint8_t* buffer, int size) try {
  std::unique_lock lock(taps().mutex);
  InputTap& self = *taps().by_opaque.at(opaque);
  lock.unlock();
  const int count = self.read_(opaque, buffer, size);
  self.is_at_end_ = count == AVERROR_EOF;
  if (count > 0 && self.watch_) {
    self.watch_->see(self.input_.pos,
                     {reinterpret_cast<const char*>(buffer), static_cast<size_t>(count)});
  }
  return count;
} catch (const std::bad_alloc&) {
  return AVERROR(ENOMEM);
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
