#include "pipeline/ffmpeg/pipe.h"
#include <system_error>

namespace ferrule::stream::FERRULE_FFMPEG {
namespace {

int status_for(const std::system_error& error) {
  return AVERROR(error.code().default_error_condition().value());
}

}  // namespace

PipeInput::PipeInput(const std::string& path, std::function<bool()> is_interrupted)
    : is_interrupted_(std::move(is_interrupted)),
      context_(custom_input(this, [](void* self, uint8_t* to, int size) {
        return static_cast<PipeInput*>(self)->read_some(to, size);
      })) {
  try {
    file_ = os::File::open(path);
  } catch (const std::system_error& error) {
    check_ffmpeg(status_for(error), "it cannot be opened");
  }
}

int PipeInput::read_some(uint8_t* buffer, int size) const try {
  constexpr int kMillisecondsBetweenPolls = 100;
  const auto bytes = std::as_writable_bytes(std::span(buffer, size));
  while (!is_interrupted_()) {
    if (const std::optional<size_t> count = file_.read_within(bytes, kMillisecondsBetweenPolls)) {
      return *count == 0 ? AVERROR_EOF : static_cast<int>(*count);
    }
  }
  return AVERROR_EXIT;
} catch (const std::system_error& error) {
  return status_for(error);
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
