#include "pipeline/ffmpeg/frames.h"

#include <algorithm>
#include <array>
#include <span>

#include "formats/images/codecs.h"

namespace ferrule::stream::FERRULE_FFMPEG {
namespace {

// FFmpeg 6.1 has new fields for these two, but the same code must also serve 6.0.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
std::span<const AVPacketSideData> side_data_of(const AVStream& video) {
#if LIBAVFORMAT_VERSION_MAJOR >= 61
  return {video.codecpar->coded_side_data, static_cast<size_t>(video.codecpar->nb_coded_side_data)};
#else
  return {video.side_data, static_cast<size_t>(video.nb_side_data)};
#endif
}

bool is_key_frame(const AVFrame& frame) {
#if LIBAVFORMAT_VERSION_MAJOR >= 61
  return (frame.flags & AV_FRAME_FLAG_KEY) != 0;
#else
  return frame.key_frame != 0;
#endif
}
#pragma GCC diagnostic pop

/// Null if the stream has none.
const int32_t* display_matrix(const AVStream& video) {
  for (const AVPacketSideData& data : side_data_of(video)) {
    if (data.type == AV_PKT_DATA_DISPLAYMATRIX && data.size >= 9 * sizeof(int32_t)) {
      return reinterpret_cast<const int32_t*>(data.data);
    }
  }
  return nullptr;
}

/// The matrix shows the stored point (x, y) at (x m0 + y m3, x m1 + y m4).
int orientation_by(const int32_t* m) {
  if (m == nullptr) return 1;
  if (std::abs(int64_t{m[0]}) >= std::abs(int64_t{m[1]})) {
    return m[0] >= 0 ? (m[4] >= 0 ? 1 : 4) : (m[4] >= 0 ? 2 : 3);
  }
  return m[1] > 0 ? (m[3] > 0 ? 5 : 6) : (m[3] > 0 ? 8 : 7);
}

std::optional<Picture::Format> own_format(const AVFrame& frame) {
  // Only FFmpeg has the conversion matrices for these colour spaces.
  if (frame.colorspace == AVCOL_SPC_FCC || frame.colorspace == AVCOL_SPC_SMPTE240M) return {};
  switch (frame.format) {
    case AV_PIX_FMT_YUV420P:
    case AV_PIX_FMT_YUVJ420P:
      if (frame.linesize[1] != frame.linesize[2]) return {};
      return Picture::Format::I420;
    case AV_PIX_FMT_NV12:
      return Picture::Format::NV12;
    case AV_PIX_FMT_RGB24:
      return Picture::Format::RGB;
    case AV_PIX_FMT_BGR24:
      return Picture::Format::BGR;
    default:
      return {};
  }
}

bool has_full_range(const AVFrame& frame) {
  const AVPixFmtDescriptor* format =
      FFMPEG(av_pix_fmt_desc_get)(static_cast<AVPixelFormat>(frame.format));
  if (frame.color_range != AVCOL_RANGE_UNSPECIFIED) return frame.color_range == AVCOL_RANGE_JPEG;
  return format->nb_components < 3 || std::string_view(format->name).starts_with("yuvj");
}

/// In place, from RGBA to RGB.
void put_on_white(uint8_t* row, int64_t width, Alpha alpha) {
  if (alpha == Alpha::Straight) return image::blend_on_white(row, row, width);
  for (int64_t x = 0; x < width; ++x) {
    const int white = 255 - row[4 * x + 3];
    for (int c = 0; c < 3; ++c) row[3 * x + c] = std::min(row[4 * x + c] + white, 255);
  }
}

}  // namespace

int Orientations::of(const AVFrame& frame, const AVStream& video) {
  const AVFrameSideData* data = FFMPEG(av_frame_get_side_data)(&frame, AV_FRAME_DATA_DISPLAYMATRIX);
  const bool has_message =
      data != nullptr && static_cast<size_t>(data->size) >= 9 * sizeof(int32_t);
  if (has_message) told_ = orientation_by(reinterpret_cast<const int32_t*>(data->data));
  if (is_key_frame(frame)) {
    // By the standard, a message expires at a key frame. But FFmpeg's own bitstream filter places
    // its messages too late for every key frame but the first. So apply the rule only to a stream
    // that has followed it so far.
    if (!has_message && told_key_frames_ > 1) told_.reset();
    told_key_frames_ = has_message ? told_key_frames_ + 1 : 0;
  }
  return told_.value_or(orientation_by(display_matrix(video)));
}

Picture FrameConverter::video_picture(const AVFrame& frame, const std::shared_ptr<void>& holder) {
  const std::optional<Picture::Format> format = own_format(frame);
  if (!format) return converted(frame, Alpha::None);
  Picture picture{.format = *format, .width = frame.width, .height = frame.height};
  std::copy_n(frame.data, 3, picture.planes.begin());
  std::copy_n(frame.linesize, 3, picture.strides.begin());
  // With no matrix named it is BT.601, as in FFmpeg's own tools.
  if (frame.colorspace == AVCOL_SPC_BT709) picture.matrix = Picture::Matrix::BT709;
  if (frame.colorspace == AVCOL_SPC_BT2020_NCL || frame.colorspace == AVCOL_SPC_BT2020_CL) {
    picture.matrix = Picture::Matrix::BT2020;
  }
  picture.is_full_range = has_full_range(frame);
  picture.rounds_down = true;
  picture.owner = holder;
  return picture;
}

Picture FrameConverter::still_picture(const AVFrame& frame, Alpha alpha) {
  image::check_picture_size(frame.height, frame.width);
  const AVPixFmtDescriptor* format =
      FFMPEG(av_pix_fmt_desc_get)(static_cast<AVPixelFormat>(frame.format));
  const bool has_alpha = (format->flags & (AV_PIX_FMT_FLAG_ALPHA | AV_PIX_FMT_FLAG_PAL)) != 0;
  return converted(frame, has_alpha ? alpha : Alpha::None);
}

Picture FrameConverter::converted(const AVFrame& frame, Alpha alpha) {
  const bool is_on_white = alpha != Alpha::None;
  update_scaler(scaler_, frame.width, frame.height, frame.format, frame.width, frame.height,
                is_on_white ? AV_PIX_FMT_RGBA : AV_PIX_FMT_RGB24);
  constexpr int kOne = 1 << 16;
  const int* matrix = FFMPEG(sws_getCoefficients)(frame.colorspace);
  FFMPEG(sws_setColorspaceDetails)
  (scaler_.get(), matrix, has_full_range(frame), matrix, 1, 0, kOne, kOne);
  // The scaler may write a little past the end of a row.
  const std::array<int, 4> strides{(frame.width * (is_on_white ? 4 : 3) + 127) / 64 * 64};
  const std::shared_ptr<void> pixels = pixels_.take(int64_t{strides[0]} * frame.height);
  const std::array<uint8_t*, 4> planes{static_cast<uint8_t*>(pixels.get())};
  check_ffmpeg(FFMPEG(sws_scale)(scaler_.get(), frame.data, frame.linesize, 0, frame.height,
                                 planes.data(), strides.data()),
               "its pixels cannot be converted");
  for (int64_t y = 0; is_on_white && y < frame.height; ++y) {
    put_on_white(planes[0] + y * strides[0], frame.width, alpha);
  }
  return {.width = frame.width,
          .height = frame.height,
          .planes = {planes[0]},
          .strides = {strides[0]},
          .owner = pixels};
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
