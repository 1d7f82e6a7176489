#include "vision/preprocess/sampler.h"

#include <gmock/gmock.h>

#include <cmath>

#include "backends/cpu/machine.h"
#include "base/convert.h"
#include "support/test_picture.h"

namespace ferrule::testing {
namespace {

using Format = Picture::Format;
using Triple = std::array<double, 3>;

/// The three samples of an upright pixel. Each case undoes what EXIF says a viewer does.
Triple samples_at(const Picture& picture, int u, int v) {
  const int right = picture.width - 1;
  const int bottom = picture.height - 1;
  const std::pair<int, int> stored[] = {
      {u, v}, {right - u, v},  {right - u, bottom - v}, {u, bottom - v},
      {v, u}, {v, bottom - u}, {right - v, bottom - u}, {right - v, u}};
  const auto [x, y] = stored[picture.orientation - 1];
  const auto at = [&](int plane, int row, int byte) -> double {
    return picture.planes[plane][row * picture.strides[plane] + byte];
  };
  switch (picture.format) {
    case Format::RGB:
      return {at(0, y, 3 * x), at(0, y, 3 * x + 1), at(0, y, 3 * x + 2)};
    case Format::BGR:
      return {at(0, y, 3 * x + 2), at(0, y, 3 * x + 1), at(0, y, 3 * x)};
    case Format::NV12:
      return {at(0, y, x), at(1, y / 2, x / 2 * 2), at(1, y / 2, x / 2 * 2 + 1)};
    default:
      return {at(0, y, x), at(1, y / 2, x / 2), at(2, y / 2, x / 2)};
  }
}

/// One colour component, or the grey value if there is one channel. The factors are those printed
/// in the standards, in 13-bit fixed point.
int64_t component_of(const Picture& picture, Triple samples, int channels, int channel) {
  const bool is_yuv = picture.format == Format::NV12 || picture.format == Format::I420;
  std::array<Triple, 3> factors{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
  if (is_yuv) {
    constexpr double kFactors[3][4] = {{1.402, 0.344136, 0.714136, 1.772},
                                       {1.5748, 0.187324, 0.468124, 1.8556},
                                       {1.4746, 0.164553, 0.571353, 1.8814}};
    const double* k = kFactors[static_cast<int>(picture.matrix)];
    const double y = picture.is_full_range ? 1 : 255.0 / 219;
    const double uv = picture.is_full_range ? 1 : 255.0 / 224;
    factors = {{{y, 0, k[0] * uv}, {y, -k[1] * uv, -k[2] * uv}, {y, k[3] * uv, 0}}};
    samples = {samples[0] - (picture.is_full_range ? 0 : 16), samples[1] - 128, samples[2] - 128};
  }
  const double grain = is_yuv && picture.rounds_down ? 1 : 1.0 / 16;
  double sum = 9.0 / 16;
  for (int i = 0; i < 3; ++i) {
    const double factor =
        channels == 1 ? 0.299 * factors[0][i] + 0.587 * factors[1][i] + 0.114 * factors[2][i]
                      : factors[channel][i];
    sum += std::floor(samples[i] * std::round(factor * 8192) / 8192 / grain) * grain;
  }
  return static_cast<int64_t>(std::clamp(sum, 0.0, 255.0));
}

/// Pixel (x, y) of the picture in `channels` colours, resized to `width` x `height`.
Triple resized_at(const Picture& picture, int channels, int width, int height, int x, int y) {
  const int across = picture.upright_width();
  const int down = picture.upright_height();
  const auto u = static_cast<float>((x + 0.5) * across / width - 0.5);
  const auto v = static_cast<float>((y + 0.5) * down / height - 0.5);
  const auto weight = [](float at, int side) {
    const int64_t second = std::lrint((at - std::floor(at)) * 2048);
    return side == 1 ? second : 2048 - second;
  };
  const auto component = [&](int c, int row, int column) {
    return component_of(picture,
                        samples_at(picture, std::clamp<int>(std::floor(u) + column, 0, across - 1),
                                   std::clamp<int>(std::floor(v) + row, 0, down - 1)),
                        channels, c);
  };
  Triple values{};
  for (int c = 0; c < channels; ++c) {
    int64_t quarters = 0;
    for (const int row : {0, 1}) {
      quarters += (component(c, row, 0) * weight(u, 0) + component(c, row, 1) * weight(u, 1)) / 16 *
                  weight(v, row) / 65536;
    }
    values[c] = std::floor((quarters + 2) / 4.0);
  }
  return values;
}

struct Window {
  int left;
  int top;
  int width;
  int height;
};

/// Checks the sampler on each instruction set.
void expect_sampled(const Picture& picture, const vision::InputSpec& spec,
                    const Preprocessing& options, const Window& at) {
  for (const cpu::Kernels* kernels : cpu::available_kernels()) {
    Tensor result(spec.type, spec.shape());
    vision::Sampler(spec, options).run(picture, *kernels, result.raw_data());
    const Tensor doubles = converted(result, DataType::Float64);
    for (int pixel = 0; pixel < spec.height * spec.width; ++pixel) {
      const int x = pixel % spec.width - at.left;
      const int y = pixel / spec.width - at.top;
      const bool is_shown = x >= 0 && x < at.width && y >= 0 && y < at.height;
      Triple values = is_shown ? resized_at(picture, spec.channels, at.width, at.height, x, y)
                               : Triple{options.pad, options.pad, options.pad};
      if (options.order == "bgr") std::swap(values[0], values[2]);
      for (int c = 0; c < spec.channels; ++c) {
        double got =
            doubles.data<double>()[spec.is_channels_last ? pixel * spec.channels + c
                                                         : c * spec.height * spec.width + pixel];
        if (spec.type != DataType::UInt8)
          got = (got * options.deviation[c] + options.mean[c]) / options.scale;
        ASSERT_NEAR(got, values[c], spec.type == DataType::Float16 ? 0.1 : 1e-3) << kernels->name;
      }
    }
  }
}

TEST(Sampler, TurnsAndConvertsEveryFormat) {
  for (const Format format : {Format::RGB, Format::BGR, Format::NV12, Format::I420}) {
    for (int turn = 1; turn <= 8; ++turn) {
      for (const auto& [width, height] : {std::pair{37, 22}, {6, 5}, {1, 1}}) {
        SCOPED_TRACE(::testing::Message()
                     << static_cast<int>(format) << " " << turn << " " << width);
        Picture picture = random_picture(format, width, height, turn % 3 == 0);
        picture.orientation = turn;
        picture.matrix = static_cast<Picture::Matrix>(turn % 3);
        picture.is_full_range = turn % 2 == 0;
        picture.rounds_down = turn > 4;
        expect_sampled(picture, {.height = 13, .width = 21}, {}, {0, 0, 21, 13});
      }
    }
  }
}

TEST(Sampler, FillsEveryWidth) {
  for (const Format format : {Format::BGR, Format::NV12, Format::I420}) {
    Picture picture = random_picture(format, 51, 3);
    for (int width = 1; width <= 165; ++width) {
      picture.rounds_down = width % 2 == 0;
      const int channels = width % 5 == 0 ? 1 : 3;
      expect_sampled(picture, {.channels = channels, .height = 4, .width = width}, {},
                     {0, 0, width, 4});
    }
  }
}

TEST(Sampler, TakesANeighbourWhoseWeightRoundsToAll) {
  expect_sampled(random_picture(Format::I420, 4999, 2), {.height = 1, .width = 5000}, {},
                 {0, 0, 5000, 1});
}

TEST(Sampler, FitsThePictureAsAsked) {
  const Picture wide = random_picture(Format::RGB, 90, 41);
  const vision::InputSpec spec{.height = 32, .width = 32};
  expect_sampled(wide, spec, {.fit = "letterbox"}, {0, 8, 32, 15});
  expect_sampled(wide, spec, {.fit = "letterbox-top-left", .pad = 0}, {0, 0, 32, 14});
  expect_sampled(wide, spec, {.fit = "crop"}, {-19, 0, 70, 32});
  expect_sampled(wide, spec, {.fit = "crop", .crop_fraction = 0.8F}, {-28, -4, 88, 40});
  Picture tall = wide;
  tall.orientation = 6;
  expect_sampled(tall, spec, {.fit = "letterbox"}, {8, 0, 15, 32});
  expect_sampled(random_picture(Format::RGB, 1000, 1), spec, {.fit = "letterbox"}, {0, 15, 32, 1});
}

TEST(Sampler, WritesEveryInputSpec) {
  const Picture picture = random_picture(Format::I420, 40, 20);
  for (const DataType type : {DataType::Float32, DataType::Float16, DataType::UInt8}) {
    for (const int channels : {1, 3}) {
      for (const bool is_last : {false, true}) {
        expect_sampled(picture, {type, channels, 18, 20, is_last},
                       {.fit = "letterbox",
                        .order = channels == 3 ? "bgr" : "rgb",
                        .mean = {0.4F, 0.5F, 0.6F},
                        .deviation = {0.2F, 0.3F, 0.25F}},
                       {0, 4, 20, 10});
      }
    }
  }
}

TEST(Preprocessor, UsesMemoryAgainOnlyWhenItIsFree) {
  const Picture picture = random_picture(Format::RGB, 9, 9);
  Preprocessor preprocessor({.width = 8, .height = 4});
  Tensor first = preprocessor.run(picture);
  const Tensor second = preprocessor.run(picture);
  const void* address = first.raw_data();
  EXPECT_NE(second.raw_data(), address);
  first = {};
  EXPECT_EQ(preprocessor.run(picture).raw_data(), address);
  EXPECT_EQ(second.shape(), Shape({1, 3, 4, 8}));
}

TEST(Preprocessor, RefusesAPictureThatDoesNotHoldTogether) {
  Preprocessor preprocessor({.width = 8, .height = 4});
  const std::function<void(Picture&)> faults[] = {
      [](Picture& picture) { picture.height = 0; },
      [](Picture& picture) { picture.orientation = 9; },
      [](Picture& picture) { picture.planes[2] = nullptr; },
      [](Picture& picture) { picture.strides[0] = 8; },
      [](Picture& picture) { ++picture.strides[1]; },
      [](Picture& picture) { picture.strides[0] = 1 << 30; }};
  for (const auto& spoil : faults) {
    Picture picture = random_picture(Format::I420, 9, 9);
    spoil(picture);
    EXPECT_THROW(preprocessor.run(picture), Error);
  }
}

}  // namespace
}  // namespace ferrule::testing
