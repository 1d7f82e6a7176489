#include "pipeline/ffmpeg/peek.h"

#include <algorithm>
#include <utility>

#include "pipeline/video/transport_stream.h"

namespace ferrule::stream::FERRULE_FFMPEG {
namespace {

/// Reads until the end, or until `wants_more` declines what has come so far and its latest piece.
template <class WantsMore>
std::string read_ahead(AVIOContext& input, WantsMore wants_more) {
  std::string seen;
  std::string piece(input.buffer_size, '\0');
  while (true) {
    const int count = FFMPEG(avio_read_partial)(&input, reinterpret_cast<uint8_t*>(piece.data()),
                                                input.buffer_size);
    if (count <= 0) break;
    seen.append(piece, 0, count);
    if (!wants_more(seen, std::string_view(piece.data(), count))) break;
  }
  // A server may not allow a seek, so what was read becomes the context's buffer. FFmpeg keeps that
  // while there is room in it for another read.
  const int size = input.buffer_size + static_cast<int>(seen.size());
  auto* buffer = static_cast<uint8_t*>(FFMPEG(av_malloc)(size));
  if (buffer == nullptr) throw std::bad_alloc();
  FFMPEG(av_free)(std::exchange(input.buffer, buffer));
  input.buffer_size = size;
  input.buf_ptr = input.buf_ptr_max = buffer;
  input.buf_end = std::ranges::copy(seen, buffer).out;
  input.eof_reached = 0;
  return seen;
}

}  // namespace

std::optional<std::string> peek_text(AVIOContext& input) {
  constexpr size_t kLongestText = 1 << 24;
  bool is_text = true;
  std::string text = read_ahead(input, [&](std::string_view seen, std::string_view piece) {
    is_text = seen.size() < kLongestText &&
              std::ranges::none_of(piece, [](unsigned char c) { return c < '\t'; });
    return is_text;
  });
  if (!is_text || input.error < 0) return std::nullopt;
  return text;
}

void hold_gif(AVIOContext& input) {
  constexpr size_t kLongestGif = 1 << 28;
  constexpr std::string_view kMark = "GIF8";
  if (input.seekable != 0) return;
  read_ahead(input, [&](std::string_view seen, std::string_view) {
    return seen.size() < kLongestGif && kMark.starts_with(seen.substr(0, kMark.size()));
  });
}

bool has_broken_first_frame(AVIOContext& input) {
  FirstFrame verdict = FirstFrame::Unfinished;
  read_ahead(input, [&](std::string_view seen, std::string_view) {
    verdict = judge_first_frame(seen);
    return verdict == FirstFrame::Unfinished;
  });
  return verdict == FirstFrame::Broken;
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
