#include <gmock/gmock.h>

#include "base/os/folders.h"
#include "ferrule/stream.h"
#include "formats/images/files.h"
#include "support/models.h"
#include "support/scratch_folder.h"

namespace ferrule::testing {
namespace {

/// Writes a pipeline file whose line 6 is a sink, with the files that it reads.
std::string write_pipeline(const ScratchFolder& folder, const std::string& sink) {
  folder.write("a.png", image::encode_png(Tensor(DataType::UInt8, {2, 2, 3})));
  folder.write("net.onnx", conv_net().text());
  folder.write("labels.txt", "cat\n");
  return folder.write("p.yaml", R"(version: 1
models:
  net: {path: net.onnx, labels: labels.txt}
stages:
  in: {type: source, path: a.png, loop: 3}
  log: {type: jsonl, from: in, path: )" +
                                    sink + "}\n");
}

TEST(PipelineFile, RunsWithAStageOfTheCallers) {
  const ScratchFolder folder;
  int seen = 0;
  stream::Pipeline pipeline;
  const stream::LoadedPipeline loaded =
      stream::load_pipeline(pipeline, write_pipeline(folder, "out.jsonl"), {.threads = 1});
  ASSERT_THAT(loaded.result_stages, ::testing::ElementsAre("in"));
  EXPECT_FALSE(loaded.writes_standard_output);
  pipeline.add("count", stream::function_stage([&](stream::Frame&) { ++seen; }));
  pipeline.connect("in", "count");
  pipeline.connect_to_caller("count");
  pipeline.start();
  int received = 0;
  while (pipeline.receive()) ++received;
  EXPECT_EQ(received, 3);
  EXPECT_EQ(seen, 3);
  EXPECT_EQ(pipeline.statistics().frames, 3);
  EXPECT_TRUE(os::is_regular_file(folder.path("out.jsonl")));
}

TEST(PipelineFile, OverwritesNothingThatItReads) {
  for (const char* sink : {"p.yaml", "net.onnx", "labels.txt", "a.png"}) {
    const ScratchFolder folder;
    const auto start = [&] {
      stream::Pipeline pipeline;
      stream::load_pipeline(pipeline, write_pipeline(folder, sink));
      pipeline.start();
    };
    EXPECT_THAT(start, fails_with(Error::Kind::InvalidArgument, "line 6", "written over")) << sink;
  }
}

TEST(PipelineFile, OptionsAreSetByName) {
  Recipe recipe;
  stream::set_option(recipe, "scale", "1/2");
  EXPECT_EQ(recipe.preprocessing.scale, 0.5F);
  EXPECT_THAT([&] { stream::set_option(recipe, "scor", "0.5"); },
              fails_with(Error::Kind::InvalidArgument, "mean \"score\""));
}

}  // namespace
}  // namespace ferrule::testing
