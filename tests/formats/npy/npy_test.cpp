#include "formats/npy/npy.h"

#include "base/convert.h"
#include "base/tensors.h"
#include "support/scratch_folder.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using namespace std::string_literals;
using ::testing::HasSubstr;

// numpy.savez(x=int16 [1, 2])
constexpr std::string_view kStoredArchive =
    "504b03042d0000000000000021009d32853affffffffffffffff05001400782e6e70790100100084000000000000"
    "008400000000000000934e554d5059010076007b276465736372273a20273c6932272c2027666f727472616e5f6f"
    "72646572273a2046616c73652c20277368617065273a2028322c292c207d20202020202020202020202020202020"
    "20202020202020202020202020202020202020202020202020202020202020202020202020202020202020200a01"
    "000200504b01022d032d0000000000000021009d32853a8400000084000000050000000000000000000000800100"
    "000000782e6e7079504b0506000000000100010033000000bb0000000000";
// numpy.savez_compressed(x=the same, y="é"), with zipfile.ZIP64_LIMIT lowered to force zip64.
constexpr std::string_view kDeflatedArchive64 =
    "504b03042d0000000800000021009d32853affffffffffffffff05001400782e6e70790100100084000000000000"
    "0048000000000000009bec17ea1b10c9c850c650ad9e925a9c5ca46ea5a06e9369a4aea3a09e965f54529498179f"
    "5f94920a12774bcc294e058a17672416a402f91a463a9a3a0ab50a14002e4606260600504b03042d000000080000"
    "0021008f500dc0ffffffffffffffff05001400792e6e707901001000840000000000000046000000000000009bec"
    "17ea1b10c9c850c650ad9e925a9c5ca46ea5a06e136aa8aea3a09e965f54529498179f5f94920a12774bcc294e05"
    "8a17672416a402f91a9a3a0ab50a1401ae970c0c0c00504b01022d032d0000000800000021009d32853affffffff"
    "ffffffff050014000000000000000000800100000000782e6e707901001000840000000000000048000000000000"
    "00504b01022d032d0000000800000021008f500dc0ffffffffffffffff05001c0000000000000000008001ffffff"
    "ff792e6e707901001800840000000000000046000000000000007f00000000000000504b06062c00000000000000"
    "2d002d000000000000000000020000000000000002000000000000009600000000000000fc00000000000000504b"
    "060700000000920100000000000001000000504b0506000000000200020096000000fc0000000000";

std::string from_hex(std::string_view hex) {
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2) {
    bytes.push_back(static_cast<char>(std::stoi(std::string(hex.substr(i, 2)), nullptr, 16)));
  }
  return bytes;
}

Tensor read_array(std::string_view type, std::string_view shape, const std::string& data,
                  bool fortran = false, char version = 1) {
  const std::string header = fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n",
                                         type, fortran ? "True" : "False", shape);
  const std::string length =
      static_cast<char>(header.size()) + std::string(version == 1 ? 1 : 3, 0);
  return npy::read_npy(bytes_of("\x93NUMPY"s + version + '\0' + length + header + data));
}

std::string npy_of(const Tensor& tensor) {
  std::string file;
  npy::write_npy(tensor, [&](std::span<const std::byte> piece) { file += as_text(piece); });
  return file;
}

TEST(Npy, ReadsEveryVersionAndOrder) {
  for (const char version : {1, 2, 3}) {
    EXPECT_TRUE(identical(read_array("'>i2'", "(2,)", "\1\0\xff\xfe"s, false, version),
                          Tensor::from<int16_t>({2}, {256, -2})));
  }
  EXPECT_TRUE(identical(read_array("'|u1'", "(2L, 3L)", "\1\4\2\5\3\6", true),
                        Tensor::from<uint8_t>({2, 3}, {1, 2, 3, 4, 5, 6})));
  EXPECT_TRUE(identical(read_array("'|b1'", "()", "\7"), scalar_tensor(true)));
  EXPECT_EQ(element_as<float>(read_array("'<f2'", "()", "\0\xc0"s)), -2);
  EXPECT_TRUE(
      identical(read_array("'>c8'", "()", "abcdefgh"), read_array("'<c8'", "()", "dcbahgfe")));
  EXPECT_EQ(read_array("'<f4'", "(0, 3)", "", true).shape(), Shape({0, 3}));
}

TEST(Npy, ReadsText) {
  EXPECT_TRUE(identical(read_array("'>U2'", "()", "\0\0\x20\xac\0\0\0\0"s),
                        scalar_tensor<std::string>("€")));
  EXPECT_TRUE(identical(read_array("'|S2'", "(2,)", "a\0\0\0"s),
                        Tensor::from<std::string>({2}, {"a", ""})));
}

TEST(Npy, SaysWhatItCannotRead) {
  const auto error = [](std::string_view type, std::string_view shape) {
    return error_of([&] { read_array(type, shape, "\xff\xff\xff\xff"); });
  };
  EXPECT_THAT(error("'|O'", "()"), HasSubstr("pickled"));
  EXPECT_THAT(error("[('a', '<i4')]", "()"), HasSubstr("records"));
  EXPECT_THAT(error("'<M8[s]'", "()"), HasSubstr("<M8[s]"));
  EXPECT_THAT(error("'<U1'", "()"), HasSubstr("not Unicode"));
  EXPECT_THAT(error("'<f4'", "(1000000000000,)"), HasSubstr("cut off"));
  EXPECT_THAT(error("'<f4'", "(-1,)"), HasSubstr("damaged"));
  EXPECT_THAT(error_of([] { npy::read_npy(bytes_of("1,2,3\n")); }), HasSubstr("text file"));
}

TEST(Npy, WritesWhatNumPyWrites) {
  const std::string archive = from_hex(kStoredArchive);
  EXPECT_EQ(npy_of(Tensor::from<int16_t>({2}, {1, 2})),
            archive.substr(archive.find("\x93NUMPY"), 132));
}

TEST(Npy, WritesEveryKindOfTensor) {
  for (const Tensor& tensor :
       {random_tensor({2, 3}, 1), scalar_tensor(true), Tensor(DataType::String, {0}),
        Tensor::from<std::string>({3}, {"", "aé", "€𝄞"}), scalar_tensor<std::string>("\xc3(")}) {
    EXPECT_TRUE(identical(npy::read_npy(bytes_of(npy_of(tensor))), tensor));
  }
  const Tensor brain = converted(random_tensor({5}, 2), DataType::BFloat16);
  EXPECT_TRUE(
      identical(npy::read_npy(bytes_of(npy_of(brain))), converted(brain, DataType::Float32)));
}

TEST(Npz, ReadsStoredAndDeflatedArchives) {
  for (const std::string_view hex : {kStoredArchive, kDeflatedArchive64}) {
    const npy::Arrays arrays = npy::read_npz(bytes_of(from_hex(hex)));
    ASSERT_EQ(arrays.size(), hex == kStoredArchive ? 1 : 2);
    EXPECT_EQ(arrays[0].first, "x");
    EXPECT_TRUE(identical(arrays[0].second, Tensor::from<int16_t>({2}, {1, 2})));
  }
}

TEST(Npz, ReadsBackWhatItSaves) {
  const ScratchFolder folder;
  const npy::Arrays arrays{{"/block/é:0", random_tensor({300, 1000}, 1)},
                           {"none", Tensor(DataType::Int64, {0})}};
  npy::save_npz(arrays, folder.path("saved.npz"));
  const npy::Arrays read = npy::load_npz(folder.path("saved.npz"));
  ASSERT_EQ(read.size(), 2);
  for (size_t i = 0; i < 2; ++i) {
    EXPECT_EQ(read[i].first, arrays[i].first);
    EXPECT_TRUE(identical(read[i].second, arrays[i].second));
  }
  npy::save_npz({}, folder.path("saved.npz"));
  EXPECT_TRUE(npy::load_npz(folder.path("saved.npz")).empty());
}

TEST(Npz, DamageNeverChangesAnArray) {
  for (const std::string_view hex : {kStoredArchive, kDeflatedArchive64}) {
    const std::string whole = from_hex(hex);
    const npy::Arrays right = npy::read_npz(bytes_of(whole));
    size_t refused = 0;
    for (size_t i = 0; i < whole.size(); ++i) {
      EXPECT_THROW(npy::read_npz(bytes_of(whole).first(i)), Error);
      std::string damaged = whole;
      damaged[i] = static_cast<char>(~damaged[i]);
      try {
        const npy::Arrays arrays = npy::read_npz(bytes_of(damaged));
        EXPECT_TRUE(identical(arrays.back().second, right.back().second)) << i;
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, whole.size() / 2);
  }
}

}  // namespace
}  // namespace ferrule::testing
