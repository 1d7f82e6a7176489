#include <gmock/gmock.h>

#include <cmath>

#include "base/check.h"
#include "ferrule/vision.h"
#include "vision/decode/labels.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

/// A picture of 128x32 at half its size in the middle of 64x32, whose grids have 32 + 8 + 2 cells.
constexpr Placement kHalved{128, 32, 64, 32, 0.5, 0.5, 0, 8};
constexpr int64_t kCells = 42;

std::vector<std::string> found(const Decoding& options, const std::vector<Tensor>& outputs) {
  std::vector<std::string> lines;
  for (const auto& [class_id, label, score, box] : BoxDecoder(options).run(outputs, kHalved)) {
    lines.push_back(fmt::format("{} {:.2f} {:.0f} {:.0f} {:.0f} {:.0f}", label, score, box[0],
                                box[1], box[2], box[3]));
  }
  return lines;
}

/// A table of zeros, except for these rows or, if `is_transposed`, columns.
Tensor table(int64_t count, const std::map<int64_t, std::vector<float>>& rows,
             bool is_transposed = false) {
  const int64_t width = std::ssize(rows.begin()->second);
  Tensor tensor(DataType::Float32, is_transposed ? Shape{1, width, count} : Shape{1, count, width});
  for (const auto& [i, row] : rows) {
    for (int64_t j = 0; j < width; ++j)
      tensor.data<float>()[is_transposed ? j * count + i : i * width + j] = row[j];
  }
  return tensor;
}

TEST(BoxDecoder, PutsYoloxsRowsInTheirCells) {
  const Tensor output =
      table(kCells, {{2 * 8 + 3, {0.5F, 0, std::log(2.0F), 0, 0.9F, 0.1F, 1}},
                     {32 + 4 + 3, {0, 0, -std::log(2.0F), -std::log(4.0F), 1, 0.8F, 0}},
                     {41, {0.5F, 0.5F, 0, 0, 0.7F, 0, 1}},
                     {0, {1, 2, 0, 0, 0.5F, 0.5F, 0}}});
  EXPECT_THAT(found({.decoder = "yolox", .labels = {"cat", "dog"}}, {output}),
              ElementsAre("dog 0.90 40 8 72 24", "cat 0.80 88 12 104 20", "dog 0.70 64 0 128 32"));
}

TEST(BoxDecoder, ReadsYolov5AndYolov8) {
  const auto expected = ElementsAre("2 0.60 10 8 30 24", "0 0.40 0 0 8 32");
  EXPECT_THAT(found({.decoder = "yolov5"},
                    {table(3 * kCells, {{5, {0, 16, 8, 40, 0.5F, 0.8F, 0, 0}},
                                        {99, {10, 16, 10, 8, 0.75F, 0, 0.7F, 0.8F}}})}),
              expected);
  EXPECT_THAT(
      found({.decoder = "yolov8"},
            {table(kCells, {{5, {0, 16, 8, 40, 0.4F, 0, 0}}, {41, {10, 16, 10, 8, 0, 0.5F, 0.6F}}},
                   true)}),
      expected);
}

TEST(BoxDecoder, ReadsEveryLayoutOfDecodedBoxes) {
  const Decoding options{.decoder = "boxes"};
  const auto expected = ElementsAre("1 0.90 16 0 64 16");
  const Tensor corners = table(2, {{1, {8, 8, 32, 16}}});
  const Tensor classes = Tensor::from<int64_t>({1, 2}, {0, 1});
  const Tensor scores = Tensor::from<float>({1, 2}, {0, 0.9F});
  EXPECT_THAT(found(options, {table(2, {{1, {8, 8, 32, 16, 0.9F, 1}}})}), expected);
  EXPECT_THAT(found(options, {table(2, {{1, {8, 8, 32, 16, 0.9F}}}), classes}), expected);
  EXPECT_THAT(found(options, {classes, corners, scores}), expected);
  EXPECT_THAT(
      found(options, {corners.reshaped({2, 4}), classes.reshaped({2}), scores.reshaped({2})}),
      expected);
  EXPECT_THAT(found(options, {table(2, {{1, {0.1F, 0.9F}}}), corners}), expected);
  EXPECT_THAT(found({.decoder = "boxes", .fractions = true, .background = true},
                    {table(2, {{0, {1, 0}}, {1, {0.95F, 0.9F}}}),
                     table(2, {{1, {0.125F, 0.25F, 0.5F, 0.5F}}})}),
              expected);
  EXPECT_THAT(found(options, {Tensor(DataType::Float32, {0, 4}), Tensor(DataType::Int64, {0}),
                              Tensor(DataType::Float32, {0})}),
              IsEmpty());
}

TEST(BoxDecoder, SuppressesWithinAClassUnlessAsked) {
  const Tensor rows = table(4, {{0, {0, 8, 10, 18, 0.6F, 0}},
                                {1, {1, 8, 11, 18, 0.9F, 0}},
                                {2, {1, 8, 11, 18, 0.7F, 1}},
                                {3, {6, 8, 16, 18, 0.5F, 0}}});
  EXPECT_THAT(found({.decoder = "boxes"}, {rows}),
              ElementsAre("0 0.90 2 0 22 20", "1 0.70 2 0 22 20", "0 0.50 12 0 32 20"));
  EXPECT_EQ(found({.decoder = "boxes", .across_classes = true}, {rows}).size(), 2);
  EXPECT_EQ(found({.decoder = "boxes", .iou = 1}, {rows}).size(), 4);
  EXPECT_THAT(found({.decoder = "boxes", .max_detections = 1}, {rows}),
              ElementsAre("0 0.90 2 0 22 20"));
}

TEST(BoxDecoder, PassesOverBoxesThatShowNothing) {
  EXPECT_THAT(found({.decoder = "boxes"}, {table(5, {{0, {0, 0, 9, 7, 1, 0}},
                                                     {1, {NAN, 8, 9, 17, 1, 0}},
                                                     {2, {0, 8, 9, 17, NAN, 0}},
                                                     {3, {0, 8, INFINITY, 17, 1, 0}},
                                                     {4, {0, 8, 9, 17, 1, -1}}})}),
              IsEmpty());
}

TEST(BoxDecoder, RefusesAnotherFamilysOutputs) {
  const auto refuses = [](const char* decoder, const Shape& shape) {
    EXPECT_THAT([&] { found({.decoder = decoder}, {Tensor(DataType::Float32, shape)}); },
                ThrowsMessage<Error>(HasSubstr("but the model gives " + to_string(shape))));
  };
  refuses("yolox", {1, 3 * kCells, 85});
  refuses("yolov5", {1, 20, kCells});
  refuses("yolov8", {1, 3 * kCells, 85});
  refuses("yolov8", {1, kCells, 85});
  refuses("boxes", {1, kCells, 85});
  refuses("yolov5", {1, 300, 6});
  refuses("yolov8", {1, 300, 6});
  EXPECT_THAT([] { found({.decoder = "yolov5"}, {table(7, {{0, {8, 8, 16, 16, 0.9F, 17}}})}); },
              ThrowsMessage<Error>(HasSubstr("scores from 0 to 1")));
  for (const char* decoder : {"yolox", "yolov5", "yolov8", "boxes"}) refuses(decoder, {1, 3, 8, 8});
  EXPECT_THAT(
      [] {
        found({.decoder = "yolox", .labels = {"cat"}}, {Tensor(DataType::Float32, {1, kCells, 7})});
      },
      ThrowsMessage<Error>(HasSubstr("2 classes, but there are 1 labels")));
}

TEST(Labels, ComeFromAModelsMetadata) {
  for (const char* names : {R"({0: 'cat', 1: "it's", 2: 'a\'b'})", R"(['cat', "it's", 'a\'b'])",
                            R"({"0": "cat", "1": "it's", "2": "a'b"})"}) {
    EXPECT_THAT(vision::labels_in({.properties = {{"names", names}}}),
                ElementsAre("cat", "it's", "a'b"));
  }
}

}  // namespace
}  // namespace ferrule::testing
