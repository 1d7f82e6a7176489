// What a caller is told about a file or an input that cannot be used.
#include "base/os/folders.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/writer.h"
#include "support/models.h"
#include "support/scratch_folder.h"

namespace ferrule::testing {
namespace {

constexpr std::string_view kLfsPointer =
    "version https://git-lfs.github.com/spec/v1\noid sha256:0123456789abcdef\nsize 12345\n";

TEST(BadFile, IsNamedWithTheCause) {
  const ScratchFolder folder;
  EXPECT_THAT([&] { build(folder.path("absent.onnx")); },
              fails_with(Error::Kind::File, "absent.onnx", "no such file"));
  EXPECT_THAT([&] { load(folder.path()); }, fails_with(Error::Kind::File, "a folder"));
  EXPECT_THAT([&] { build(folder.write("empty.onnx", "")); },
              fails_with(Error::Kind::File, "empty.onnx", "is empty"));

  const std::string whole = conv_net().text();
  const std::pair<std::string, const char*> cases[] = {
      {whole.substr(0, whole.size() / 2), "cut off"}, {std::string(kLfsPointer), "git lfs pull"},
      {"<!DOCTYPE html><html></html>", "HTML page"},  {"ftrt\x01\x02\x03\x04", "TensorRT engine"},
      {"\x89PNG\r\n\x1a\n", "PNG picture"},
  };
  for (const auto& [content, cause] : cases) {
    const std::string path = folder.write("file", content);
    EXPECT_THAT([&] { build(path); }, fails_with(Error::Kind::InvalidModel, path, cause));
    EXPECT_THAT([&] { load(path); }, fails_with(Error::Kind::InvalidModel, path, cause));
  }
}

TEST(BadFile, ExternalDataIsNeededToBuildButNotToLoad) {
  const TestModel model = conv_net();
  const ScratchFolder folder;
  const std::string path = folder.path("model.onnx");
  onnx::save_model(onnx::read_model({model.bytes(), nullptr}, {}), path, true);
  const std::vector<std::byte> file = build(path).to_bytes();

  ASSERT_TRUE(std::filesystem::remove(os::parse_path(path + ".data")));
  EXPECT_TRUE(model.runs_on(load(file), conv_net_inputs()));
  EXPECT_THAT([&] { build(path); },
              fails_with(Error::Kind::File, "model.onnx.data", "missing", "beside the model"));
  folder.write("model.onnx.data", kLfsPointer);
  EXPECT_THAT([&] { build(path); },
              fails_with(Error::Kind::InvalidModel, "model.onnx.data", "git lfs pull"));
}

TEST(BadFile, AllUnsupportedOperatorsAreListedAtOnce) {
  TestGraph g;
  Variable* x = g.input({2});
  for (const auto& [type, domain] :
       {std::pair("Fold", "com.acme"), {"Relu", ""}, {"Spindle", ""}, {"Fold", "com.acme"}}) {
    Variable* y = g.graph().add_variable("y");
    g.graph().add_node({type, domain, *domain == '\0' ? 21 : 1}, {x}, {y});
    x = y;
  }
  g.outputs({x});
  EXPECT_THAT([&] { build(TestModel(g.shared()).bytes()); },
              fails_with(Error::Kind::Unsupported, "Spindle (1 node), com.acme::Fold (2 nodes)."));
}

TEST(BadInput, IsNamedWithTheRemedyAndTheEngineWorksAfterwards) {
  const TestModel model = conv_net();
  const Engine engine = build(model.bytes());
  const auto floats = [](const Shape& shape) { return Tensor(DataType::Float32, shape); };
  const std::tuple<Values, const char*, const char*> cases[] = {
      {{}, "\"x0\" (float32[Nx3xHxW]) is missing", "Give it a value"},
      {{{"X0", floats({1, 3, 8, 8})}}, "no input named \"X0\"", "Did you mean \"x0\"?"},
      {{{"x0", Tensor(DataType::Float64, {1, 3, 8, 8})}},
       "\"x0\" is float64",
       "Convert it to float32"},
      {{{"x0", Value::sequence({floats({1})})}}, "\"x0\" is sequence of", "expects float32"},
      {{{"x0", floats({1, 8, 8, 3})}}, "\"x0\" is 1x8x8x3", "transpose it to NCHW"},
      {{{"x0", floats({3, 8, 8})}}, "\"x0\" is 3x8x8", "lacks the batch axis"},
      {{{"x0", floats({8})}}, "\"x0\" is 8", "from rank 1 to rank 4"},
      {{{"x0", floats({1, 4, 8, 8})}}, "\"x0\" is 1x4x8x8", "Resize it"},
  };
  for (const auto& [inputs, cause, remedy] : cases) {
    EXPECT_THAT([&] { engine.run(inputs); },
                fails_with(Error::Kind::InvalidArgument, cause, remedy));
    EXPECT_TRUE(model.runs_on(engine, conv_net_inputs()));
  }
}

TEST(BadInput, SizesThatShouldAgreeAreNamed) {
  const TestModel model = transformer();
  const Engine engine = build(model.bytes());
  Values inputs = transformer_inputs(1, 7);
  inputs["x1"] = transformer_inputs(1, 5)["x1"];
  EXPECT_THAT(error_of([&] { engine.run(inputs); }),
              ::testing::HasSubstr(R"("length" is 7 on axis 1 of "x0", but 5 on axis 1 of "x1")"));
  EXPECT_TRUE(model.runs_on(engine, transformer_inputs()));
}

}  // namespace
}  // namespace ferrule::testing
