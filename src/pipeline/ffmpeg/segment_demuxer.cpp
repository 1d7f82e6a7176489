#include "pipeline/ffmpeg/segment_demuxer.h"

namespace ferrule::stream::FERRULE_FFMPEG {
namespace {

struct SegmentDemuxer {
  std::string bytes;
  size_t at = 0;
  CustomInput input = custom_input(this, read);
  Ffmpeg<AVFormatContext> container;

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
  const auto demuxer = std::make_shared<SegmentDemuxer>();
  demuxer->bytes = std::move(bytes);
  FfmpegOptions options;
  options.set("format_whitelist", kSegmentFormats);
  AVFormatContext* opening = owned(FFMPEG(avformat_alloc_context)()).release();
  // The input is not seekable, so that FFmpeg delivers the fragments before a cut and only then
  // fails.
  opening->pb = demuxer->input.get();
  // avformat_open_input frees the context if it fails.
  if (FFMPEG(avformat_open_input)(&opening, "", nullptr, options.get()) < 0) return nullptr;
  demuxer->container.reset(opening);
  return {demuxer, opening};
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
