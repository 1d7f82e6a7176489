#include "stream/ffmpeg/segment_demuxer.h"

namespace ferrule::stream {
namespace {

struct SegmentDemuxer {
  std::string bytes;
  size_t at = 0;
  AVIOContext* input = nullptr;
  Ffmpeg<AVFormatContext> container;

  SegmentDemuxer() = default;
  SegmentDemuxer(const SegmentDemuxer&) = delete;
  SegmentDemuxer& operator=(const SegmentDemuxer&) = delete;
  ~SegmentDemuxer() {
    container.reset();
    if (input != nullptr) FFMPEG(av_free)(input->buffer);
    FFMPEG(avio_context_free)(&input);
  }

  static int read(void* opaque, uint8_t* buffer, int size) {
    auto& self = *static_cast<SegmentDemuxer*>(opaque);
    if (self.at >= self.bytes.size()) return AVERROR_EOF;
    const size_t count = self.bytes.copy(reinterpret_cast<char*>(buffer), size, self.at);
    self.at += count;
    return static_cast<int>(count);
  }
};

}  // namespace

std::shared_ptr<AVFormatContext> open_segment(std::string bytes) {
  constexpr int kBufferSize = 1 << 15;
  const auto demuxer = std::make_shared<SegmentDemuxer>();
  demuxer->bytes = std::move(bytes);
  auto* buffer = static_cast<uint8_t*>(FFMPEG(av_malloc)(kBufferSize));
  if (buffer == nullptr) throw std::bad_alloc();
  // It cannot seek, so that the fragments before a cut are read before the cut is met.
  demuxer->input = FFMPEG(avio_alloc_context)(buffer, kBufferSize, 0, demuxer.get(),
                                              SegmentDemuxer::read, nullptr, nullptr);
  if (demuxer->input == nullptr) {
    FFMPEG(av_free)(buffer);
    throw std::bad_alloc();
  }
  FfmpegOptions options;
  options.set("format_whitelist", kSegmentFormats);
  AVFormatContext* opening = owned(FFMPEG(avformat_alloc_context)()).release();
  opening->pb = demuxer->input;
  // It frees the context if it fails.
  if (FFMPEG(avformat_open_input)(&opening, "", nullptr, options.get()) < 0) return nullptr;
  demuxer->container.reset(opening);
  return {demuxer, opening};
}

}  // namespace ferrule::stream
