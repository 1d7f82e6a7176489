// A source's time, and built-in stages inside a user's.
#include <gmock/gmock.h>

#include "ferrule/stream.h"
#include "formats/images/files.h"
#include "pipeline/video/timeline.h"
#include "support/models.h"
#include "support/scratch_folder.h"

namespace ferrule::testing {
namespace {

struct LivePlaylist final : stream::VideoReader {
  LivePlaylist() {
    is_live = has_segments = true;
    frame_rate = 1;
  }
  std::optional<Timed> read() override { return std::nullopt; }
};

std::optional<double> place_frame(stream::Timeline& timeline, double time, uint8_t level) {
  Tensor rgb(DataType::UInt8, {2, 2, 3});
  std::fill_n(rgb.data<uint8_t>(), rgb.size(), level);
  return timeline.place({image::picture_of(rgb), time}, LivePlaylist());
}

TEST(Timeline, KnowsAReplayAfterTheClockHasWrapped) {
  constexpr double kWrap = (int64_t{1} << 33) / 90'000.0;
  stream::Timeline timeline;
  for (int i = 0; i < 3; ++i) place_frame(timeline, kWrap + i, i);
  timeline.reopen();
  EXPECT_EQ(place_frame(timeline, 1, 1), std::nullopt);
  EXPECT_EQ(place_frame(timeline, 2, 2), std::nullopt);
  EXPECT_NEAR(place_frame(timeline, 3, 3).value(), 3, 1e-6);
}

TEST(Timeline, ASegmentThatComesTwiceFromOneReaderIsLeftOut) {
  LivePlaylist dash;
  dash.repeats_segments = true;
  const Picture picture = image::picture_of(Tensor(DataType::UInt8, {2, 2, 3}));
  stream::Timeline timeline;
  std::vector<double> timestamps;
  for (const double time : {5, 6, 7, 6, 7, 6, 7, 8, 9}) {
    if (const auto timestamp = timeline.place({picture, time}, dash))
      timestamps.push_back(*timestamp);
  }
  EXPECT_THAT(timestamps, ::testing::ElementsAre(0, 1, 2, 3, 4));
}

TEST(Timeline, AnEncoderThatStartsAgainIsNoReplay) {
  stream::Timeline timeline;
  for (int i = 0; i < 3; ++i) place_frame(timeline, i, i);
  timeline.reopen();
  const double first = place_frame(timeline, 0, 100).value();
  EXPECT_GE(first, 3);
  EXPECT_NEAR(place_frame(timeline, 1, 101).value(), first + 1, 1e-6);
}

TEST(Timeline, ALiveClockThatIsSetForwardLeavesNoGap) {
  stream::Timeline timeline;
  EXPECT_EQ(place_frame(timeline, 10, 0), 0);
  EXPECT_EQ(place_frame(timeline, 50'000, 0), 1);
  EXPECT_EQ(place_frame(timeline, 50'003, 0), 4);
}

TEST(Backlog, GrowsOnlyWhileTheStagesAreSlowerThanRealTime) {
  stream::Backlog backlog;
  double timestamp = 0;
  const auto play = [&](int frames, double seconds_each) {
    for (int i = 0; i < frames; ++i) {
      backlog.add_frame(timestamp += 0.04, 0.001);
      backlog.add_wait_for_stages(seconds_each);
    }
    return backlog.is_too_long();
  };
  EXPECT_FALSE(play(10'000, 0.035));
  EXPECT_TRUE(play(600, 0.05));
  EXPECT_FALSE(play(100, 0));
}

std::unique_ptr<stream::Stage> wrapped(std::unique_ptr<stream::Stage> stage) {
  struct Wrapper final : stream::Stage {
    explicit Wrapper(std::unique_ptr<Stage> stage) : inner(std::move(stage)) {}
    std::vector<std::string> inputs() const override { return inner->inputs(); }
    bool process(stream::Ports& ports) override { return inner->process(ports); }
    void shut_down() override { inner->shut_down(); }
    std::unique_ptr<Stage> inner;
  };
  return std::make_unique<Wrapper>(std::move(stage));
}

std::string write_black_png(const ScratchFolder& folder) {
  return folder.write("a.png", image::encode_png(Tensor(DataType::UInt8, {2, 2, 3})));
}

TEST(WrappedStages, SourcesShareNoName) {
  const ScratchFolder folder;
  const std::string path = write_black_png(folder);
  stream::Pipeline pipeline;
  for (const char* name : {"one", "two"}) {
    pipeline.add(name, wrapped(stream::source_stage({path})));
    pipeline.connect_to_caller(name);
  }
  pipeline.start();
  std::vector<std::string> names;
  while (const auto frame = pipeline.receive()) names.push_back(frame->source->name);
  EXPECT_THAT(names, ::testing::UnorderedElementsAre(path, path + "#2"));
}

TEST(WrappedStages, SinksDoNotWriteOverASource) {
  const ScratchFolder folder;
  const std::string path = write_black_png(folder);
  for (const auto make_sink : {stream::jsonl_stage, stream::annotate_stage}) {
    stream::Pipeline pipeline;
    pipeline.add("source", wrapped(stream::source_stage({path})));
    pipeline.add("sink", wrapped(make_sink(path)));
    pipeline.connect("source", "sink");
    pipeline.start();
    EXPECT_THAT([&] { pipeline.wait(); }, fails_with(Error::Kind::InvalidArgument, "written over"));
  }
}

}  // namespace
}  // namespace ferrule::testing
