#include "stream/ffmpeg/pipe.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>

namespace ferrule::stream {

PipeInput::PipeInput(const std::string& path, std::function<bool()> is_interrupted)
    : is_interrupted_(std::move(is_interrupted)),
      descriptor_(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (descriptor_ < 0) check_ffmpeg(AVERROR(errno), "it cannot be opened");
  constexpr int kBufferSize = 1 << 16;
  auto* buffer = static_cast<uint8_t*>(FFMPEG(av_malloc)(kBufferSize));
  const auto read = [](void* self, uint8_t* to, int size) {
    return static_cast<PipeInput*>(self)->read_some(to, size);
  };
  if (buffer != nullptr) {
    context_ = FFMPEG(avio_alloc_context)(buffer, kBufferSize, 0, this, read, nullptr, nullptr);
  }
  if (context_ != nullptr) return;
  FFMPEG(av_free)(buffer);
  close(descriptor_);
  throw std::bad_alloc();
}

PipeInput::~PipeInput() {
  FFMPEG(av_free)(context_->buffer);
  FFMPEG(avio_context_free)(&context_);
  close(descriptor_);
}

int PipeInput::read_some(uint8_t* buffer, int size) const {
  constexpr int kMillisecondsBetweenLooks = 100;
  while (!is_interrupted_()) {
    pollfd wanted{.fd = descriptor_, .events = POLLIN};
    if (poll(&wanted, 1, kMillisecondsBetweenLooks) <= 0) continue;
    const ssize_t count = read(descriptor_, buffer, size);
    if (count >= 0) return count == 0 ? AVERROR_EOF : static_cast<int>(count);
    if (errno != EAGAIN && errno != EINTR) return AVERROR(errno);
  }
  return AVERROR_EXIT;
}

}  // namespace ferrule::stream
