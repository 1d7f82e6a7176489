#include <random>

#include "encode.h"
#include "formats/onnx/writer.h"

namespace ferrule::testing::proto {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string graph_attribute(const std::string& graph) {
  return sized(5, sized(1, "body") + sized(6, graph) + number(20, 5));
}

/// Has a little of everything, with its fields in the order in which the writer puts them.
std::string rich_model() {
  const std::string shape = sized(1, number(1, -1)) + sized(1, sized(2, "n") + sized(3, "BATCH"));
  const std::string type = sized(1, number(1, 1) + sized(2, shape)) + sized(6, "IMAGE");
  const std::string one = tensor(DataType::Float32, {}, sized(9, raw<float>({1})));
  const std::string attributes =
      sized(5, sized(1, "t") + sized(13, "attribute doc") + sized(5, one) + number(20, 4)) +
      sized(5, sized(1, "none") + number(20, 7)) +
      sized(5, sized(1, "list") + sized(10, one) + number(20, 9)) +
      graph_attribute(node("Neg", "x", "inner") + sized(2, "b") + sized(12, sized(1, "inner")));
  const std::string graph =
      node("Call", "w", "y", attributes + sized(7, "local") + sized(6, "node doc")) +
      sized(2, "main") + sized(5, one + sized(12, "weight doc")) +
      sized(11, sized(1, "x") + sized(3, "input doc") + sized(2, type)) + sized(12, sized(1, "y")) +
      sized(13, sized(1, "stale")) + sized(10, "graph doc");
  const std::string reference = sized(5, sized(1, "alpha") + sized(21, "a") + number(20, 1));
  const std::string function =
      sized(1, "Call") + sized(10, "local") + sized(4, "i") + sized(5, "o") +
      sized(7, sized(1, "i") + sized(2, "o") + sized(4, "Elu") + reference) +
      sized(11, sized(1, "b") + number(3, -3) + number(20, 2)) + sized(9, opset("", 13)) +
      sized(6, "a");
  return number(1, 8) + sized(2, "maker") + number(5, 42) + sized(7, graph) +
         sized(8, opset("", 17)) + sized(8, opset("local", 2)) + sized(14, entry("key", "value")) +
         sized(25, function);
}

TEST(ReadModel, FillsInTheModel) {
  const ir::Model parsed = parse(rich_model());
  const ir::Node& call = parsed.graph->nodes().front();
  EXPECT_EQ(call.opset, 2);
  EXPECT_THAT(call.captures(), ElementsAre(parsed.graph->find("x")));
  EXPECT_EQ(call.attributes.graph("body").nodes().front().opset, 17);
  EXPECT_TRUE(call.attributes.integers("none").empty());
  EXPECT_EQ(to_string(*parsed.graph->inputs.at(0)->declared), "float32[? x n]");
  const ir::Function& function = parsed.functions.at(0);
  EXPECT_EQ(function.defaults.integer("b"), -3);
  EXPECT_EQ(function.body->nodes().front().opset, 13);
  EXPECT_EQ(function.body->nodes().front().attributes.find("alpha")->reference, "a");
}

TEST(ReadModel, LosesNothing) {
  ir::Model parsed = parse(rich_model());
  parsed.graph = parsed.graph->clone();
  EXPECT_EQ(onnx::serialize_model(parsed), rich_model());
}

TEST(ReadModel, AChangedTypeReplacesTheFilesEncoding) {
  const ir::Model parsed = parse(rich_model());
  parsed.graph->inputs[0]->declared = ir::Fact::tensor(DataType::Int8, ir::Dims{2});
  EXPECT_EQ(to_string(*parse(onnx::serialize_model(parsed)).graph->inputs[0]->declared), "int8[2]");
}

TEST(ReadModel, TakesOldAndOddFiles) {
  const std::string untyped = sized(5, sized(1, "axes") + number(8, 3));
  const ir::Model old = parse(number(1, 2) + sized(7, node("Squeeze", "x", "y", untyped)));
  EXPECT_EQ(old.graph->nodes().front().opset, 1);
  EXPECT_THAT(old.graph->nodes().front().attributes.integers("axes"), ElementsAre(3));

  const ir::Model odd =
      parse(sized(7, node("Neg", "y", "z", sized(7, "ai.onnx")) + node("Abs", "x", "y")) +
            sized(8, opset("ai.onnx", 12)));
  EXPECT_THAT(op_types(*odd.graph), ElementsAre("Neg", "Abs"));
  EXPECT_TRUE(odd.graph->nodes().front().is("Neg"));
  EXPECT_EQ(odd.graph->nodes().front().opset, 12);
}

TEST(ReadModel, SaysWhatAForeignFileIs) {
  const std::string binary("\0\1\2\3", 4);
  const std::vector<std::pair<std::string, std::string>> files = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"},
      {"\n<!DOCTYPE html>\n<html>", "HTML page"},
      {"PK\3\4" + binary + "archive/data.pkl", "PyTorch checkpoint"},
      {"PK\3\4" + binary, "zip archive"},
      {"\x80\x04\x95" + binary, "pickle"},
      {raw<int64_t>({56}) + "{\"w\":{}}", "safetensors"},
      {"GGUF" + binary, "GGUF"},
      {binary + "TFL3", "TensorFlow Lite"},
      {binary + "ORTM", ".ort format"},
      {"\x1f\x8b\x08" + binary, "gzip"},
      {"Entry not found", "text file that begins \"Entry not found\""},
      {"ir_version: 8\ngraph {}", "text formats"},
      {std::string(5000, '\0'), "unfinished download"},
      {"\xff\xff\x01" + binary, "not an ONNX model"},
      {"", "is empty"}};
  for (const auto& [content, words] : files) EXPECT_THAT(parse_error(content), HasSubstr(words));
}

TEST(ReadModel, SaysThatAFileIsCutOff) {
  const std::string whole = model(node("Neg", "x", "y") + sized(10, std::string(300, 'd')));
  for (size_t size = 2; size < whole.size(); ++size) {
    EXPECT_THAT(
        error_of([&] { onnx::read_model({bytes_of(whole).first(size)}, {.name = "m.onnx"}); }),
        AllOf(HasSubstr("m.onnx"), HasSubstr("cut off")))
        << size;
  }
}

TEST(ReadModel, BoundsNesting) {
  std::string graph;
  std::string type;
  for (int depth = 0; depth < 2000; ++depth) {
    graph = node("If", "c", "y", graph_attribute(graph));
    type = sized(4, sized(1, type));
  }
  EXPECT_THAT(parse_error(model(graph)), HasSubstr("nested"));
  EXPECT_THAT(parse_error(model(sized(11, sized(1, "x") + sized(2, type)))), HasSubstr("nested"));
}

TEST(ReadModel, RefusesNamesThatAreDefinedTwice) {
  EXPECT_THAT(parse_error(model(node("Neg", "x", "y") + node("Abs", "x", "y"))),
              HasSubstr("\"y\" is defined twice"));
  EXPECT_THAT(parse_error(model(sized(11, sized(1, "x")) + sized(11, sized(1, "x")))),
              HasSubstr("two inputs"));
}

TEST(ReadModel, DamageGivesAnErrorOrAModelThatCanBeWritten) {
  const std::string whole = rich_model();
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string damaged = whole;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    std::optional<ir::Model> parsed;
    try {
      parsed = parse(damaged);
    } catch (const Error&) {
      ++refused;
      continue;
    }
    EXPECT_EQ(parse(onnx::serialize_model(*parsed)).graph->deep_node_count(),
              parsed->graph->deep_node_count());
  }
  EXPECT_GT(refused, 500);
  EXPECT_LT(refused, 2500);
}

}  // namespace
}  // namespace ferrule::testing::proto
