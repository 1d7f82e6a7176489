#include "pipeline/ffmpeg/pipe.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>

namespace ferrule::stream {

PipeInput::PipeInput(const std::string& path, std::function<bool()> is_interrupted)
    : is_interrupted_(std::move(is_interrupted)),
      context_(custom_input(this,
                            [](void* self, uint8_t* to, int size) {
                              return static_cast<PipeInput*>(self)->read_some(to, size);
                            })),
      descriptor_(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (descriptor_ < 0) check_ffmpeg(AVERROR(errno), "it cannot be opened");
}

PipeInput::~PipeInput() { close(descriptor_); }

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
