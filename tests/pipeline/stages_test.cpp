// The built-in stages together, which is also what the sanitizers see of them.
#include <gmock/gmock.h>

#include "ferrule/stream.h"
#include "pipeline/video/video.h"
#include "support/models.h"
#include "support/scratch_folder.h"

namespace ferrule::testing {
namespace {

#ifdef FERRULE_HAS_FFMPEG
constexpr int kClipFrames = 30;

uint8_t level_of(int clip, int64_t frame) { return 20 + 4 * frame + 12 * clip; }

std::string write_clip(const ScratchFolder& folder, int clip) {
  const std::string path = folder.path("clip" + std::to_string(clip) + ".mp4");
  const auto writer = stream::make_video_writer(path, 10);
  for (int frame = 0; frame < kClipFrames; ++frame) {
    Tensor rgb(DataType::UInt8, {48, 64, 3});
    std::fill_n(rgb.data<uint8_t>(), rgb.size(), level_of(clip, frame));
    writer->write(rgb, frame / 10.0);
  }
  writer->finish();
  return path;
}

TEST(Stages, EightVideosKeepTheirOwnFramesThroughBatches) {
  const ScratchFolder folder;
  const Engine engine = build(conv_net().bytes(), {.threads = 1});
  const Preprocessing options{.width = 16, .height = 16};
  stream::Pipeline pipeline;
  pipeline.add("preprocess", stream::preprocess_stage(engine, options));
  pipeline.add("infer", stream::inference_stage(engine, {.batch = 3, .wait = 100, .workers = 2}));
  pipeline.add("jsonl", stream::jsonl_stage(folder.path("out.jsonl")));
  pipeline.add("annotate", stream::annotate_stage(folder.path("out-{source}.mkv")));
  std::map<std::string, int> clips;
  for (int clip = 0; clip < 8; ++clip) {
    const std::string path = write_clip(folder, clip);
    clips[path] = clip;
    pipeline.add(std::to_string(clip), stream::source_stage({path}, {.loop = 2}));
    pipeline.connect(std::to_string(clip), "preprocess");
  }
  pipeline.connect("preprocess", "infer");
  pipeline.connect("infer", "jsonl");
  pipeline.connect("infer", "annotate");
  pipeline.connect_to_caller("infer");
  pipeline.start();

  Preprocessor alone(engine, options);
  std::array<int64_t, 8> counts{};
  while (const std::optional<stream::Frame> frame = pipeline.receive()) {
    const int clip = clips.at(frame->source->name);
    ASSERT_EQ(frame->number, counts[clip]++);
    EXPECT_NEAR(frame->timestamp, frame->number / 10.0, 1e-6);
    EXPECT_NEAR(to_rgb(frame->picture).data<uint8_t>()[0],
                level_of(clip, frame->number % kClipFrames), 3);
    const Tensor expected =
        engine.run({{"x0", alone.run(frame->picture)}}).begin()->second.tensor();
    ASSERT_EQ(frame->outputs[0].shape(), expected.shape());
    for (int64_t i = 0; i < expected.size(); ++i) {
      ASSERT_NEAR(frame->outputs[0].data<float>()[i], expected.data<float>()[i], 1e-5);
    }
  }
  EXPECT_THAT(counts, ::testing::Each(2 * kClipFrames));
  EXPECT_EQ(pipeline.statistics().stages[1].mean_batch, 3);
  EXPECT_THAT(pipeline.statistics().failures, ::testing::IsEmpty());
  EXPECT_EQ(folder.names().size(), 8 + 8 + 1);
}
#else
TEST(Stages, SayThatTheBuildHasNoVideo) {
  EXPECT_THAT([] { stream::annotate_stage("out.mp4"); },
              fails_with(Error::Kind::Unsupported, "no video"));
}
#endif

}  // namespace
}  // namespace ferrule::testing
