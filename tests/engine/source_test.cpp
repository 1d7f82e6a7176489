// Reading models whose other files come from a hook.
#include "engine/file/source.h"
#include "base/read_only_file.h"

#include <map>

#include "engine/open.h"
#include "formats/onnx/writer.h"
#include "support/models.h"
#include "support/scratch_folder.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;

/// Files in memory, which it only lends, and the names that were asked for.
struct Shelf {
  std::map<std::string, std::string> files;
  std::vector<std::string> asked;

  engine::Source open(std::string content) {
    asked.clear();
    const auto find_file = [this](const std::string& name) -> std::optional<Bytes> {
      asked.push_back(name);
      if (!files.contains(name)) return std::nullopt;
      return Bytes{bytes_of(files[name]), nullptr};
    };
    return engine::Source(Bytes::from(std::move(content)), {.name = "net", .find_file = find_file});
  }
};

/// Adds the weight `name`, of three values, to its input. `keys` go at the top of its JSON.
std::string paddlejs_sum(std::string_view keys, std::string_view name = "w") {
  return fmt::format(R"({{{0} "ops": [
      {{"type": "elementwise_add", "inputs": {{"X": ["x"], "Y": ["{1}"]}}, "outputs": {{"Out": ["y"]}}}}],
    "vars": [{{"name": "x", "shape": [3]}}, {{"name": "y", "shape": [3]}},
             {{"name": "{1}", "shape": [3], "persistable": true}}]}})",
                     keys, name);
}

std::string file_of_floats(const std::vector<float>& values) {
  return std::string(as_text(std::as_bytes(std::span(values))));
}

TEST(FindFile, IsAskedForEveryChunkBeforeOneIsMissed) {
  Shelf shelf{{{"chunk_2.dat", file_of_floats({2})}}};
  const std::string model = paddlejs_sum(R"("chunkNum": 3,)");
  EXPECT_THAT([&] { shelf.open(model); }, fails_with(Error::Kind::File, "net: ", "chunk_1.dat"));
  EXPECT_THAT(shelf.asked, ElementsAre("chunk_1.dat", "chunk_2.dat", "chunk_3.dat"));

  shelf.files["chunk_1.dat"] = file_of_floats({1});
  shelf.files["chunk_3.dat"] = file_of_floats({3});
  engine::Source source = shelf.open(model);
  EXPECT_EQ(source.name(), "net");
  const Tensor& weight = source.onnx_model()->graph->find("w")->initializer->tensor();
  EXPECT_THAT(std::vector(weight.data<float>(), weight.data<float>() + 3), ElementsAre(1, 2, 3));
}

TEST(FindFile, IsAskedToGuessOnlyWhileWeightsAreLacking) {
  Shelf shelf;
  EXPECT_THAT([&] { shelf.open(paddlejs_sum("")); }, fails_with(Error::Kind::File, "\"w\""));
  EXPECT_THAT(shelf.asked, ElementsAre("chunk_1.dat", "chunk_0.dat", "w.json"));

  shelf.files["chunk_1.dat"] = file_of_floats({1, 2, 3});
  shelf.open(paddlejs_sum(""));
  EXPECT_THAT(shelf.asked, ElementsAre("chunk_1.dat"));
}

TEST(FindFile, IsNeverAskedForAFileOutsideTheFolder) {
  Shelf shelf;
  EXPECT_THAT([&] { shelf.open(paddlejs_sum("", "../w")); },
              fails_with(Error::Kind::InvalidModel, "../w.json", "outside"));
  EXPECT_THAT(shelf.asked, ElementsAre("chunk_1.dat", "chunk_0.dat"));
}

TEST(FindFile, SuppliesExternalDataWhichIsCopiedIfOnlyLent) {
  const TestModel model = conv_net();
  const ScratchFolder folder;
  const std::string path = folder.path("model.onnx");
  onnx::save_model(onnx::read_model({model.bytes(), nullptr}), path, true);
  const std::string content(as_text(read_file(path).span));

  Shelf shelf;
  EXPECT_THAT([&] { shelf.open(content); },
              fails_with(Error::Kind::File, "net: ", "model.onnx.data", "missing"));
  std::string& data = shelf.files["model.onnx.data"] = as_text(read_file(path + ".data").span);
  engine::Source source = shelf.open(content);
  std::ranges::fill(data, '\0');
  EXPECT_TRUE(model.runs_on(engine::build_from(std::move(source), {}), conv_net_inputs()));
}

}  // namespace
}  // namespace ferrule::testing
