#include "graph/constant.h"

#include <cstring>

#include "base/tensors.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ir::Constant;

/// The bytes, `offset` past an aligned address.
Constant::Stored stored_at(size_t offset, const std::vector<uint8_t>& bytes) {
  Tensor memory(DataType::UInt8, {static_cast<int64_t>(offset + bytes.size())});
  auto* start = static_cast<std::byte*>(memory.raw_data()) + offset;
  std::memcpy(start, bytes.data(), bytes.size());
  return {{start, bytes.size()}, TensorAccess::owner(memory)};
}

std::vector<uint8_t> bytes_in(const Tensor& tensor) {
  const auto* bytes = static_cast<const uint8_t*>(tensor.raw_data());
  return {bytes, bytes + tensor.byte_size()};
}

TEST(Constant, CopiesStoredElementsOnlyIfTheyAreUnaligned) {
  for (const size_t offset : {0, 1, 2, 4}) {
    const Constant::Stored stored = stored_at(offset, {1, 0, 0, 0, 0, 1, 0, 0});
    const Constant constant(DataType::Int32, {2}, stored);
    EXPECT_EQ(constant.bytes().data(), stored.bytes.data());
    EXPECT_TRUE(identical(constant.tensor(), Tensor::from<int32_t>({2}, {1, 256})));
    EXPECT_EQ(constant.tensor().raw_data() == stored.bytes.data(), offset % 4 == 0);
  }
}

TEST(Constant, GivesSubByteElementsAByteEach) {
  EXPECT_THAT(bytes_in(Constant(DataType::UInt4, {3}, stored_at(0, {0x21, 0x0F})).tensor()),
              ::testing::ElementsAre(1, 2, 15));
  EXPECT_THAT(bytes_in(Constant(DataType::UInt2, {5}, stored_at(0, {0xE4, 0x02})).tensor()),
              ::testing::ElementsAre(0, 1, 2, 3, 2));
  EXPECT_THAT(bytes_in(Constant(DataType::Bool, {3}, stored_at(0, {0, 1, 7})).tensor()),
              ::testing::ElementsAre(0, 1, 1));
}

TEST(Constant, GivesOnlyZeroAndOneAsTheBytesOfBools) {
  EXPECT_EQ(Constant(DataType::Bool, {1}, stored_at(0, {7})).bytes()[0], std::byte{1});
}

TEST(Constant, RejectsTheWrongNumberOfBytes) {
  EXPECT_EQ(error_of([] { Constant(DataType::Float32, {2}, stored_at(0, {1, 2, 3})); }),
            "a float32 tensor of shape 2 takes 8 bytes, but has 3");
}

TEST(Constant, VerifiesItsBytesOnlyWhenTheyAreUsed) {
  Constant::Stored stored = stored_at(0, {1});
  stored.verify = [] { fail("damaged"); };
  const auto constant = std::make_shared<const Constant>(DataType::UInt8, Shape{1}, stored);
  EXPECT_EQ(to_string(ir::Fact::of(constant)), "uint8[1]");
  EXPECT_EQ(error_of([&] { constant->tensor(); }), "damaged");
  EXPECT_EQ(error_of([&] { constant->tensor(); }), "damaged");
  EXPECT_EQ(error_of([&] { constant->bytes(); }), "damaged");
}

TEST(Constant, CopiesBorrowedMemory) {
  float borrowed = 1;
  const ir::ConstantPtr constant = ir::make_constant(Tensor::view({}, &borrowed));
  borrowed = 2;
  EXPECT_EQ(*constant->tensor().data<float>(), 1);
}

}  // namespace
}  // namespace ferrule::testing
