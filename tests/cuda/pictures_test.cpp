#include "base/convert.h"
#include "ferrule/stream.h"
#include "formats/images/files.h"
#include "on_gpu.h"
#include "support/models.h"
#include "support/scratch_folder.h"
#include "support/test_picture.h"

namespace ferrule::testing {
namespace {

double largest_gap(const Tensor& a, const Tensor& b) {
  EXPECT_EQ(a.shape(), b.shape());
  double gap = 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    gap = std::max(gap, std::abs(element_as<double>(a, i) - element_as<double>(b, i)));
  }
  return gap;
}

TEST(GpuPictures, ArePreprocessedAsOnTheCpu) {
  using Format = Picture::Format;
  int turn = 0;
  for (const DataType type : {DataType::Float32, DataType::Float16, DataType::UInt8}) {
    for (const Shape& shape : {Shape{1, 3, 20, 33}, Shape{1, 20, 33, 3}, Shape{1, 1, 20, 33}}) {
      const TestModel model = identity_model(type, shape);
      std::vector<std::string> notices;
      const Engine gpu = build(model.bytes(), {.device = "cuda", .callbacks = keeping(notices)});
      const Engine cpu = build(model.bytes());
      for (const char* fit : {"stretch", "letterbox", "letterbox-top-left", "crop"}) {
        const Preprocessing options{
            .fit = fit, .order = "bgr", .scale = 2, .mean = {1, 2, 3}, .deviation = {2, 4, 8}};
        Preprocessor on_gpu(gpu, options);
        for (const Format format : {Format::RGB, Format::BGR, Format::NV12, Format::I420}) {
          Picture picture = random_picture(format, 15 + turn % 50, 31, turn % 3 == 0);
          picture.orientation = 1 + turn++ / 5 % 8;
          picture.rounds_down = turn % 7 < 3;
          const Tensor input = on_gpu.run(picture);
          ASSERT_TRUE(input.is_on_device());
          EXPECT_EQ(largest_gap(to_host(input), Preprocessor(cpu, options).run(picture)), 0)
              << turn;
        }
      }
    }
  }
}

TEST(GpuPictures, GoFromPreprocessingToInferenceOnTheDevice) {
  const ScratchFolder folder;
  std::vector<std::string> paths;
  for (int i = 0; i < 6; ++i) {
    const Tensor rgb = to_rgb(random_picture(Picture::Format::RGB, 20 + i, 20));
    paths.push_back(folder.write(std::to_string(i) + ".png", image::encode_png(rgb)));
  }
  const TestModel model = conv_net();
  const Engine gpu =
      build(model.bytes(), {.device = "cuda", .opt_shapes = {{"x0", {1, 3, 16, 16}}}});
  stream::Pipeline pipeline;
  pipeline.add("source", stream::source_stage(paths));
  pipeline.add("preprocess", stream::preprocess_stage(gpu, {}));
  pipeline.add("look", stream::function_stage(
                           [](stream::Frame& frame) { EXPECT_TRUE(frame.input.is_on_device()); }));
  pipeline.add("infer", stream::inference_stage(gpu, {.batch = 5, .wait = 100}));
  pipeline.connect("source", "preprocess");
  pipeline.connect("preprocess", "look");
  pipeline.connect("look", "infer");
  pipeline.connect_to_caller("infer");
  pipeline.start();
  Preprocessor on_cpu({.width = 16, .height = 16});
  while (const std::optional<stream::Frame> frame = pipeline.receive()) {
    EXPECT_TRUE(model.gives({{"x0", on_cpu.run(frame->picture)}},
                            {{model.output_name(), frame->outputs[0]}}));
  }
  EXPECT_EQ(pipeline.statistics().stages[3].mean_batch, 3);
}

TEST(GpuPictures, TakeNoNewMemoryOnceUnderWay) {
  NEEDS_STANDIN();
  const Engine gpu =
      build(conv_net().bytes(), {.device = "cuda", .opt_shapes = {{"x0", {1, 3, 16, 16}}}});
  Preprocessor preprocessor(gpu, {});
  const Picture picture = random_picture(Picture::Format::NV12, 64, 48);
  preprocessor.run(picture);
  const int64_t allocations = standin_count("allocations");
  const int64_t uploads = standin_count("uploads");
  for (int i = 0; i < 3; ++i) preprocessor.run(picture);
  EXPECT_EQ(standin_count("allocations"), allocations);
  EXPECT_EQ(standin_count("uploads"), uploads + 3);
}

}  // namespace
}  // namespace ferrule::testing
