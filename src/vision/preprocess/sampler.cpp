#include "vision/preprocess/sampler.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "base/convert.h"
#include "base/limits.h"
#include "base/names.h"
#include "base/shapes.h"

namespace ferrule::vision {
namespace {

using Format = Picture::Format;

bool is_packed(const Picture& picture) {
  return picture.format == Format::RGB || picture.format == Format::BGR;
}

/// Maps an axis of the upright picture to an axis and a direction of the stored picture.
struct Walk {
  int size;
  bool is_reversed;
  int64_t step;
  int64_t chroma_step;
};

/// The taps of positions [first, first + count) of an axis that is resized to `resized`.
void fill_taps(const Walk& walk, int resized, int first, int count, std::vector<Taps>& all) {
  const double ratio = static_cast<double>(walk.size) / resized;
  all.resize(count);
  for (int i = 0; i < count; ++i) {
    const auto centre = static_cast<float>((first + i + 0.5) * ratio - 0.5);
    const float floor = std::floor(centre);
    const auto weight = static_cast<int>(std::lrint((centre - floor) * (1 << Taps::kWeightBits)));
    const int before = static_cast<int>(floor) + (weight >> Taps::kWeightBits);
    all[i].weight = weight % (1 << Taps::kWeightBits);
    for (int side = 0; side < 2; ++side) {
      const int upright = std::clamp(before + side, 0, walk.size - 1);
      const int stored = walk.is_reversed ? walk.size - 1 - upright : upright;
      all[i].plane[side] = static_cast<int32_t>(stored * walk.step);
      all[i].chroma[side] = static_cast<int32_t>(stored / 2 * walk.chroma_step);
    }
  }
}

/// The first offset in a plane from which reading `bytes` bytes would overrun it.
int32_t guard_of(const Picture& picture, int plane, int64_t bytes) {
  const auto [row_bytes, rows] = plane_size(picture, plane);
  const int64_t last_row = std::max<int64_t>((rows - 1) * picture.strides[plane], 0);
  return static_cast<int32_t>(last_row + row_bytes - bytes + 1);
}

using ColorRow = std::array<double, 3>;

/// The matrix that converts the three samples of a pixel to red, green and blue.
std::array<ColorRow, 3> light_of(const Picture& picture) {
  if (picture.format == Format::RGB) return {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
  if (picture.format == Format::BGR) return {{{0, 0, 1}, {0, 1, 0}, {1, 0, 0}}};
  // The weights of red and blue in Y, for BT.601, BT.709 and BT.2020.
  constexpr double kShares[3][2] = {{0.299, 0.114}, {0.2126, 0.0722}, {0.2627, 0.0593}};
  const auto [red, blue] = kShares[static_cast<int>(picture.matrix)];
  const double green = 1 - red - blue;
  const double y = picture.is_full_range ? 1 : 255.0 / 219;
  const double u = 2 * (1 - blue) * (picture.is_full_range ? 1 : 255.0 / 224);
  const double v = 2 * (1 - red) * (picture.is_full_range ? 1 : 255.0 / 224);
  return {{{y, 0, v}, {y, -u * blue / green, -v * red / green}, {y, u, 0}}};
}

}  // namespace

void check(const Preprocessing& options) {
  constexpr std::string_view kFits[] = {"stretch", "letterbox", "letterbox-top-left", "crop"};
  constexpr std::string_view kOrders[] = {"rgb", "bgr"};
  choose_name("fit", options.fit, kFits);
  choose_name("order", options.order, kOrders);
  require(std::isfinite(options.scale) && options.scale != 0, "the scale cannot be {}",
          options.scale);
  for (int c = 0; c < 3; ++c) {
    require(std::isfinite(options.mean[c]), "a mean cannot be {}", options.mean[c]);
    require(std::isnormal(options.deviation[c]), "a deviation cannot be {}", options.deviation[c]);
  }
  require(options.pad >= 0 && options.pad <= 255,
          "the pad is {}, but a pixel value is from 0 to 255", options.pad);
  require(options.crop_fraction >= 0.01F && options.crop_fraction <= 1,
          "the crop's fraction is {}, but must be from 0.01 to 1", options.crop_fraction);
  require(std::min(options.width, options.height) >= 0 &&
              std::max(options.width, options.height) <= limits::kInputSide,
          "the size is {}x{}, but each side must be from 1 to {}", options.width, options.height,
          limits::kInputSide);
}

PlaneSize plane_size(const Picture& picture, int plane) {
  if (plane == 0) return {int64_t{picture.width} * (is_packed(picture) ? 3 : 1), picture.height};
  if (is_packed(picture) || (picture.format == Format::NV12 && plane == 2)) return {};
  return {(picture.width + int64_t{1}) / 2 * (picture.format == Format::NV12 ? 2 : 1),
          (picture.height + int64_t{1}) / 2};
}

void check(const Picture& picture) {
  require(picture.width > 0 && picture.height > 0, "the picture is empty: it has {}x{} pixels",
          picture.width, picture.height);
  require(picture.orientation >= 1 && picture.orientation <= 8,
          "the picture's orientation is {}, but must be from 1 to 8", picture.orientation);
  for (int plane = 0; plane < 3; ++plane) {
    const auto [row_bytes, rows] = plane_size(picture, plane);
    if (rows == 0) break;
    const int64_t stride = std::abs(picture.strides[plane]);
    require(picture.planes[plane] != nullptr, "plane {} of the picture is null", plane);
    require(stride >= row_bytes, "plane {} of the picture has rows of {} bytes, but a stride of {}",
            plane, row_bytes, picture.strides[plane]);
    if (stride > INT32_MAX / rows) {
      fail(ErrorKind::Limit, "the picture spans more than 2 GiB. Make a smaller copy of it");
    }
  }
  require(picture.format != Format::I420 || picture.strides[1] == picture.strides[2],
          "the picture's planes of U and V must have one stride");
}

Sampler::Sampler(const InputSpec& spec, Preprocessing options)
    : spec_(spec), options_(std::move(options)) {
  check(options_);
  require(spec.width > 0 && spec.height > 0 && int64_t{spec.width} * spec.height <= limits::kPixels,
          "an input cannot be of {}x{} pixels. Give a size, such as 640x480", spec.width,
          spec.height);
  line_.resize(2 * static_cast<size_t>(spec.channels) * spec.width);
}

Sampler::Resized Sampler::place(const Picture& picture) const {
  check(picture);
  const int width = picture.upright_width();
  const int height = picture.upright_height();
  const double across = static_cast<double>(spec_.width) / width;
  const double down = static_cast<double>(spec_.height) / height;
  Resized resized{
      {width, height, spec_.width, spec_.height, across, down}, spec_.width, spec_.height};
  if (options_.fit == "stretch") return resized;

  const bool crops = options_.fit == "crop";
  const bool is_centred = options_.fit != "letterbox-top-left";
  const double scale =
      crops ? std::max(across, down) / options_.crop_fraction : std::min(across, down);
  // Round as the models do: YOLOX, which puts the picture in the corner, rounds down, and models
  // that centre it round to the nearest.
  const auto scaled = [&](int size) {
    const double exact = size * scale;
    return static_cast<int>(std::clamp(is_centred ? std::nearbyint(exact) : exact, 1.0, 1e9));
  };
  resized.width = scaled(width);
  resized.height = scaled(height);
  resized.placement.scale_x = resized.placement.scale_y = scale;
  if (is_centred) {
    resized.placement.left = (spec_.width - resized.width) / 2;
    resized.placement.top = (spec_.height - resized.height) / 2;
  }
  return resized;
}

void Sampler::set_colors(const Picture& picture, Sampling& sampling) const {
  std::array<ColorRow, 3> rows = light_of(picture);
  if (spec_.channels == 1) {
    for (int i = 0; i < 3; ++i) {
      rows[0][i] = 0.299 * rows[0][i] + 0.587 * rows[1][i] + 0.114 * rows[2][i];
    }
  } else if (options_.order == "bgr") {
    std::swap(rows[0], rows[2]);
  }
  constexpr int32_t kOne = 1 << Sampling::kColorBits;
  sampling.mask = picture.rounds_down && !is_packed(picture) ? -kOne : -kOne / 16;
  if (!is_packed(picture)) {
    std::ranges::copy(std::array{picture.is_full_range ? 0 : 16, 128, 128}, sampling.zeros);
  }
  const bool keeps_bytes = spec_.type == DataType::UInt8;
  sampling.channels = spec_.channels;
  for (int c = 0; c < spec_.channels; ++c) {
    for (int i = 0; i < 3; ++i) sampling.factors[c][i] = std::lround(rows[c][i] * kOne);
    const bool only_picks = is_packed(picture) && spec_.channels == 3;
    sampling.picks[c] = only_picks ? std::ranges::find(rows[c], 1) - rows[c].begin() : -1;
    sampling.gain[c] = keeps_bytes ? 1 : options_.scale / options_.deviation[c];
    sampling.bias[c] = keeps_bytes ? 0 : -options_.mean[c] / options_.deviation[c];
    sampling.pad[c] = options_.pad * sampling.gain[c] + sampling.bias[c];
  }
}

Sampling Sampler::plan(const Picture& picture) {
  const auto [at, width, height] = place(picture);
  Sampling sampling{.layout = is_packed(picture)               ? Sampling::Layout::Packed
                              : picture.format == Format::NV12 ? Sampling::Layout::TwoPlanes
                                                               : Sampling::Layout::ThreePlanes,
                    .planes = {picture.planes[0], picture.planes[1], picture.planes[2]},
                    .left = std::max(at.left, 0),
                    .top = std::max(at.top, 0)};
  sampling.column_count = std::min(spec_.width, at.left + width) - sampling.left;
  sampling.row_count = std::min(spec_.height, at.top + height) - sampling.top;

  const int turn = picture.orientation;
  Walk across{picture.width, turn == 2 || turn == 3 || turn == 7 || turn == 8,
              is_packed(picture) ? 3 : 1, picture.format == Format::NV12 ? 2 : 1};
  Walk down{picture.height, turn == 3 || turn == 4 || turn == 6 || turn == 7, picture.strides[0],
            is_packed(picture) ? 0 : picture.strides[1]};
  const bool is_forward = turn < 5 && !across.is_reversed;
  sampling.guard = is_forward ? guard_of(picture, 0, is_packed(picture) ? 8 : 2) : INT32_MIN;
  sampling.chroma_guard =
      is_packed(picture) ? INT32_MAX : guard_of(picture, 1, 2 * across.chroma_step);
  if (turn >= 5) std::swap(across, down);
  fill_taps(across, width, sampling.left - at.left, sampling.column_count, columns_);
  fill_taps(down, height, sampling.top - at.top, sampling.row_count, rows_);
  for (Taps& column : columns_) {
    if (column.plane[0] == column.plane[1]) column.weight = 0;
  }
  columns_.resize(round_up(sampling.column_count, SampledRow::kPadding), Taps(columns_.back()));
  sampling.columns = columns_.data();
  sampling.rows = rows_.data();
  set_colors(picture, sampling);
  return sampling;
}

void Sampler::store_line(int row, void* result) {
  const int64_t width = spec_.width;
  const int channels = spec_.channels;
  const auto store = [&](const float* from, int64_t at, int64_t count) {
    convert(from, DataType::Float32,
            static_cast<std::byte*>(result) + at * element_size(spec_.type), spec_.type, count);
  };
  if (!spec_.is_channels_last) {
    for (int c = 0; c < channels; ++c) {
      store(&line_[c * width], (int64_t{c} * spec_.height + row) * width, width);
    }
    return;
  }
  const auto interleave = [&]<class T>(T* to) {
    for (int c = 0; c < channels; ++c) {
      const float* from = &line_[c * width];
      for (int64_t x = 0; x < width; ++x) to[x * channels + c] = static_cast<T>(from[x]);
    }
  };
  const int64_t count = channels * width;
  if (spec_.type == DataType::UInt8) return interleave(static_cast<uint8_t*>(result) + row * count);
  interleave(&line_[count]);
  store(&line_[count], row * count, count);
}

void Sampler::run(const Picture& picture, const cpu::Kernels& kernels, void* result) {
  const Sampling sampling = plan(picture);
  const bool is_direct = spec_.type == DataType::Float32 && !spec_.is_channels_last;
  const int64_t width = spec_.width;
  blends_.clear();
  for (const Taps& column : columns_) {
    blends_.push_back(static_cast<int16_t>((column.weight - 1024) * 32 +
                                           (column.chroma[0] == column.chroma[1] ? 1 : 0)));
  }
  bars_.resize(spec_.channels * width);
  for (int c = 0; c < spec_.channels; ++c) std::fill_n(&bars_[c * width], width, sampling.pad[c]);
  for (int y = 0; y < spec_.height; ++y) {
    const bool is_shown = y >= sampling.top && y < sampling.top + sampling.row_count;
    SampledRow job{y - sampling.top, blends_.data()};
    for (int64_t c = 0; c < spec_.channels; ++c) {
      float* row = is_direct ? static_cast<float*>(result) + (c * spec_.height + y) * width
                             : &line_[c * width];
      job.channels[c] = row + sampling.left;
      const int64_t end = is_shown ? sampling.left + sampling.column_count : 0;
      if (is_shown) std::copy_n(&bars_[c * width], sampling.left, row);
      std::copy_n(&bars_[c * width], width - end, row + end);
    }
    if (is_shown) kernels.sample_picture(sampling, job);
    if (!is_direct) store_line(y, result);
  }
}

}  // namespace ferrule::vision
