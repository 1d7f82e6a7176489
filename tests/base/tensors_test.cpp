#include "base/tensors.h"

#include <random>

#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

Tensor distinct_elements(DataType type, int64_t count) {
  Tensor tensor(type, {count});
  if (type == DataType::String) {
    for (int64_t i = 0; i < count; ++i) {
      tensor.data<std::string>()[i] = "too long to be stored in place " + std::to_string(i);
    }
  } else {
    auto* bytes = static_cast<uint8_t*>(tensor.raw_data());
    for (size_t i = 0; i < tensor.byte_size(); ++i) bytes[i] = 1 + i % 251;
  }
  return tensor;
}

/// Where a box lies in a flat tensor of `size` elements.
struct BoxLayout {
  int64_t offset = 0;
  Ints strides;
  int64_t size = 1;
};

BoxLayout random_layout(std::minstd_rand& random, const Shape& shape, bool may_repeat) {
  BoxLayout layout{.strides = filled(shape.size(), 0)};
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t step = Ints{1, 1, 1, 2, -1, may_repeat ? 0 : -2}[random() % 6];
    const int64_t reach = std::max<int64_t>(shape[axis] - 1, 0) * std::abs(step) * layout.size;
    layout.strides[axis] = step * layout.size;
    layout.offset += step < 0 ? reach : 0;
    layout.size += reach;
  }
  return layout;
}

TEST(CopyStrided, MatchesACopyOfEachElement) {
  std::minstd_rand random(1);
  for (const DataType type : {DataType::UInt8, DataType::Float16, DataType::Float32,
                              DataType::Int64, DataType::Complex128, DataType::String}) {
    for (int trial = 0; trial < 150; ++trial) {
      Shape shape = filled(trial % 5, 0);
      for (int64_t& size : shape) size = Ints{0, 1, 1, 2, 2, 3, 3, 4}[random() % 8];
      const BoxLayout from = random_layout(random, shape, true);
      const BoxLayout to = random_layout(random, shape, false);
      const Tensor source = distinct_elements(type, from.size);
      Tensor expected(type, {to.size});
      Ints index = filled(shape.size(), 0);
      for (int64_t i = 0; i < element_count(shape); ++i, next_index(index, shape)) {
        copy_elements(source, from.offset + offset_of(index, from.strides), expected,
                      to.offset + offset_of(index, to.strides), 1);
      }
      Tensor actual(type, {to.size});
      copy_strided(source, from.offset, from.strides, actual, to.offset, to.strides, shape);
      ASSERT_TRUE(identical(actual, expected))
          << fmt::format("{} {} from {} to {}", type, shape, from.strides, to.strides);
    }
  }
}

TEST(CopyStrided, RejectsDifferentTypes) {
  Tensor to(DataType::Int32, {1});
  EXPECT_EQ(error_of([&] { copy_strided(scalar_tensor(1.0F), 0, {}, to, 0, {}, {}); }),
            "tensors of types float32 and int32 cannot be combined");
}

TEST(Retained, CopiesOnlyWhatIsBorrowed) {
  float borrowed = 1;
  const Tensor owned = scalar_tensor(3.0F);
  EXPECT_EQ(retained(owned).tensor().raw_data(), owned.raw_data());
  const Value kept = retained(Value::sequence({owned, Tensor::view({}, &borrowed)}));
  borrowed = 2;
  EXPECT_EQ(*kept.items()[1].tensor().data<float>(), 1);
}

}  // namespace
}  // namespace ferrule::testing
