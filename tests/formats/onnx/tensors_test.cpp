#include "base/tensors.h"
#include "base/convert.h"
#include "base/data_type.h"
#include "base/read_only_file.h"
#include "encode.h"
#include "formats/onnx/values.h"
#include "support/scratch_folder.h"
#include "support/system.h"

namespace ferrule::testing::proto {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<double> weights_of(const ir::Model& parsed) {
  const Tensor doubles =
      converted(parsed.graph->find("w")->initializer->tensor(), DataType::Float64);
  return {doubles.data<double>(), doubles.data<double>() + doubles.size()};
}

std::vector<double> decoded(DataType type, int64_t count, const std::string& data) {
  return weights_of(parse(model(sized(5, tensor(type, {count}, data)))));
}

TEST(ReadTensor, LeavesWeightsInTheFile) {
  for (const int field : {9, 4}) {
    const std::string elements = raw<float>({1, 2, 3});
    const Bytes file =
        Bytes::from(model(sized(5, tensor(DataType::Float32, {3}, sized(field, elements)))));
    const ir::Model parsed = onnx::read_model(file);
    EXPECT_EQ(parsed.graph->find("w")->initializer->bytes().data(),
              file.span.data() + as_text(file.span).find(elements));
    EXPECT_THAT(weights_of(parsed), ElementsAre(1, 2, 3));
  }
}

TEST(ReadTensor, DecodesTypedFieldsPackedOrNot) {
  EXPECT_THAT(
      decoded(DataType::Float32, 3, "\x25" + raw<float>({1}) + sized(4, raw<float>({2, 3}))),
      ElementsAre(1, 2, 3));
  EXPECT_THAT(decoded(DataType::Float64, 1, sized(10, raw<double>({0.1}))), ElementsAre(0.1));
  EXPECT_THAT(decoded(DataType::Int64, 2, number(7, -5) + sized(7, varint(300))),
              ElementsAre(-5, 300));
  EXPECT_THAT(decoded(DataType::Int8, 2, sized(5, varint(-128) + varint(7))), ElementsAre(-128, 7));
  EXPECT_THAT(decoded(DataType::UInt32, 1, number(11, 4e9)), ElementsAre(4e9));
  EXPECT_THAT(decoded(DataType::Bool, 2, number(5, 256) + number(5, 0)), ElementsAre(1, 0));
  EXPECT_THAT(decoded(DataType::Float16, 1, number(5, 0xc000)), ElementsAre(-2));
  // An entry holds a byte of 4-bit or 2-bit elements, but a single 6-bit one.
  EXPECT_THAT(decoded(DataType::Int4, 3, number(5, 0xf1) + number(5, 8)), ElementsAre(1, -1, -8));
  EXPECT_THAT(decoded(DataType::UInt2, 3, number(5, 0x39)), ElementsAre(1, 2, 3));
  EXPECT_THAT(decoded(DataType::Float6E2M3, 2, number(5, 8) + number(5, 48)), ElementsAre(1, -2));
}

TEST(ReadTensor, RefusesDataThatDoesNotFit) {
  const auto error = [](DataType type, const Shape& shape, const std::string& data) {
    return parse_error(model(sized(5, tensor(type, shape, data))));
  };
  EXPECT_THAT(error(DataType::Float32, {2}, sized(9, "1234")),
              AllOf(HasSubstr("\"w\""), HasSubstr("takes 8 bytes, but has 4")));
  EXPECT_THAT(error(DataType::Float32, {1}, number(7, 1)), HasSubstr("another type"));
  EXPECT_THAT(error(DataType::String, {1 << 30, 1 << 20}, sized(6, "")), HasSubstr("it has 1"));
  EXPECT_THAT(error(DataType::Int64, {-1}, ""), HasSubstr("negative"));
  EXPECT_THAT(error(DataType::Int64, {INT64_MAX, 2}, ""), HasSubstr("too large"));
}

TEST(ReadTensor, MakesSparseTensorsDense) {
  const auto sparse = [](const Shape& shape, const std::vector<int64_t>& indices, int64_t rows) {
    return model(sized(15, sized(1, tensor(DataType::Float32, {2}, sized(9, raw<float>({5, 6})))) +
                               sized(2, tensor(DataType::Int64, shape, sized(9, raw(indices)))) +
                               number(3, rows) + number(3, 2)));
  };
  EXPECT_THAT(weights_of(parse(sparse({2}, {1, 2}, 2))), ElementsAre(0, 5, 6, 0));
  EXPECT_THAT(weights_of(parse(sparse({2, 2}, {0, 0, 1, 1}, 2))), ElementsAre(5, 0, 0, 6));
  EXPECT_THAT(parse_error(sparse({2, 2}, {0, 2, 1, 1}, 2)), HasSubstr("index 2 is outside"));
  EXPECT_THAT(parse_error(sparse({2}, {1, 2}, int64_t{1} << 40)), HasSubstr("2.0 GiB"));
}

std::string external_model(std::string_view location, std::string_view offset = "0") {
  return model(sized(5, tensor(DataType::Float32, {2},
                               sized(13, entry("location", location)) +
                                   sized(13, entry("offset", offset)) + number(14, 1))));
}

TEST(ExternalData, LoadsAtAnyOffsetAndFromSubfolders) {
  const ScratchFolder folder;
  folder.write("data/w.bin", "pad" + raw<float>({1, 2}));
  EXPECT_THAT(
      weights_of(onnx::load_model(folder.write("m.onnx", external_model("data/w.bin", "3")))),
      ElementsAre(1, 2));
}

#ifndef _WIN32  // Wine makes no symbolic links.
TEST(ExternalData, LoadsFromAHuggingFaceCache) {
  const ScratchFolder folder;
  folder.write("blobs/1", external_model("w.bin"));
  folder.write("blobs/2", raw<float>({1, 2}));
  folder.link("snapshots/main/w.bin", "../../blobs/2");
  EXPECT_THAT(weights_of(onnx::load_model(folder.link("snapshots/main/m.onnx", "../../blobs/1"))),
              ElementsAre(1, 2));
}
#endif

TEST(ExternalData, StaysInTheModelsFolderAndNamesWhatIsWrong) {
  const ScratchFolder folder;
  const std::string outside = folder.write("model2/w.bin", raw<float>({1, 2}));
  folder.write("model/w.bin", raw<float>({1, 2}));
  folder.write("model/lfs.bin", "version https://git-lfs.github.com/spec/v1\n");
  const auto error = [&](std::string_view location, std::string_view offset = "0") {
    const std::string path = folder.write("model/m.onnx", external_model(location, offset));
    return error_of([&] { onnx::load_model(path); });
  };
  std::vector<std::string> locations{"../model2/w.bin", "a/../../gone", outside};
#ifdef _WIN32
  locations.insert(locations.end(),
                   {R"(..\model2\w.bin)", R"(a\..\..\gone)", R"(\gone)", "C:gone"});
#else
  folder.link("model/link.bin", outside);
  locations.emplace_back("link.bin");
#endif
  for (const std::string& location : locations) {
    EXPECT_THAT(error(location), HasSubstr("outside the model's folder")) << location;
  }
  EXPECT_THAT(error("gone.bin"), AllOf(HasSubstr("gone.bin"), HasSubstr("missing")));
  EXPECT_THAT(error("w.bin", "1"), AllOf(HasSubstr("w.bin"), HasSubstr("cut off")));
  EXPECT_THAT(error("w.bin", "18446744073709551615"), HasSubstr("cut off"));
  EXPECT_THAT(error("w.bin", "-4"), HasSubstr("not a number"));
  EXPECT_THAT(error("lfs.bin"), HasSubstr("Git LFS"));
  EXPECT_THAT(parse_error(external_model("w.bin")), HasSubstr("from its path"));
}

TEST(ReadTensor, HasLengthsBeyond32Bits) {
  constexpr int64_t kSize = int64_t{5} << 30;
  // Each message's last field is the next message. The innermost ends with the elements, which are
  // a hole in a sparse file.
  const auto open = [](uint64_t field, const std::string& start) {
    return varint(field << 3 | 2) + varint(start.size() + kSize) + start;
  };
  const std::string start =
      number(1, 8) + open(7, open(5, tensor(DataType::UInt8, {kSize}, "") + open(9, "")));
  const ScratchFolder folder;
  const std::string path = folder.write("large.onnx", start);
  resize_file(path, start.size() + kSize);
  EXPECT_EQ(
      onnx::read_model(ReadOnlyFile(path).map()).graph->find("w")->initializer->bytes().size(),
      kSize);
}

onnx::NamedValue written_and_read(const Value& value, const ir::Fact& type = {}) {
  return onnx::read_value(bytes_of(onnx::serialize_value({"v", value}, type)), type);
}

TEST(Values, TensorsOfEveryTypeComeBackTheSame) {
  for (int64_t code = 1; code <= static_cast<int64_t>(DataType::Float6E3M2); ++code) {
    const DataType type = data_type_from_number(code);
    Tensor original(type, {7});
    if (type == DataType::String) {
      original.data<std::string>()[1] = std::string("a\0b", 3);
    } else {
      const int bits = type == DataType::Bool ? 1 : std::min(bit_width(type), 8);
      auto* bytes = static_cast<uint8_t*>(original.raw_data());
      for (size_t i = 0; i < original.byte_size(); ++i) bytes[i] = (i * 37 + 255) % (1 << bits);
    }
    const auto [name, value] = written_and_read(original);
    EXPECT_EQ(name, "v");
    EXPECT_TRUE(identical(value.tensor(), original)) << to_string(type);
  }
}

TEST(Values, ContainersComeBackTheSame) {
  const Tensor keys = Tensor::from<std::string>({2}, {"a", "b"});
  const Tensor scores = Tensor::from<float>({2}, {0.25, 0.75});
  const Value maps = Value::sequence({Value::map(keys, scores)});
  ir::Fact type = ir::Fact::of(maps);
  type.optional = true;
  const Value map = written_and_read(maps, type).value.items().at(0);
  EXPECT_TRUE(identical(map.keys(), keys));
  EXPECT_TRUE(identical(map.values(), scores));
  EXPECT_EQ(written_and_read({}, type).value.kind(), Value::Kind::None);
  EXPECT_TRUE(written_and_read(Value::sequence({}), type).value.items().empty());
}

}  // namespace
}  // namespace ferrule::testing::proto
