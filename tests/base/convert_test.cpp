#include "base/convert.h"

#include <array>
#include <cmath>

#include "base/data_type.h"
#include "base/tensors.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

double decoded(uint16_t code, DataType type) {
  double value = 0;
  convert(&code, type, &value, DataType::Float64, 1);
  return value;
}

template <class T>
int encoded(T value, DataType type, bool saturate = true) {
  uint16_t code = 0;
  convert(&value, data_type_of<T>(), &code, type, 1, saturate);
  return code;
}

struct SmallFloat {
  DataType type;
  double smallest;
  double largest;
};

constexpr std::array<SmallFloat, 9> kSmallFloats{{
    {DataType::Float16, 0x1p-24, 65504},
    {DataType::BFloat16, 0x1p-133, 0x1.FEp127},
    {DataType::Float8E4M3FN, 0x1p-9, 448},
    {DataType::Float8E4M3FNUZ, 0x1p-10, 240},
    {DataType::Float8E5M2, 0x1p-16, 57344},
    {DataType::Float8E5M2FNUZ, 0x1p-17, 57344},
    {DataType::Float6E2M3, 0.125, 7.5},
    {DataType::Float6E3M2, 0.0625, 28},
    {DataType::Float4E2M1, 0.5, 6},
}};

TEST(Convert, RoundsBetweenEveryPairOfSmallFloatsToNearestEven) {
  for (const auto& [type, smallest, largest] : kSmallFloats) {
    SCOPED_TRACE(to_string(type));
    const int sign = 1 << (bit_width(type) - 1);
    ASSERT_EQ(decoded(1, type), smallest);
    for (int code = 0; decoded(code, type) != largest; ++code) {
      const double above = decoded(code + 1, type);
      const double middle = (decoded(code, type) + above) / 2;
      ASSERT_LT(middle, above);
      ASSERT_EQ(encoded(above, type), code + 1);
      ASSERT_EQ(encoded(-above, type), sign + code + 1);
      ASSERT_EQ(encoded(middle, type), code + code % 2);
      ASSERT_EQ(encoded(std::nextafter(middle, 0), type), code);
      ASSERT_EQ(encoded(std::nextafter(middle, above), type), code + 1);
    }
  }
}

TEST(Convert, SaturatesOnlyWhereTheTypeAllowsIt) {
  for (const auto& [type, smallest, largest] : kSmallFloats) {
    SCOPED_TRACE(to_string(type));
    for (const double huge : {2 * largest, HUGE_VAL}) {
      EXPECT_EQ(decoded(encoded(-huge, type), type), bit_width(type) == 16 ? -HUGE_VAL : -largest);
      EXPECT_EQ(std::isfinite(decoded(encoded(huge, type, false), type)), bit_width(type) < 8);
    }
  }
}

TEST(Convert, WidensEvery16BitFloatToFloatAsToDouble) {
  for (const DataType type : {DataType::Float16, DataType::BFloat16}) {
    for (int i = 0; i <= UINT16_MAX; ++i) {
      const auto code = static_cast<uint16_t>(i);
      float value = 0;
      convert(&code, type, &value, DataType::Float32, 1);
      const double expected = decoded(code, type);
      ASSERT_TRUE(value == expected || (std::isnan(value) && std::isnan(expected))) << i;
      ASSERT_EQ(std::signbit(value), std::signbit(expected)) << i;
    }
  }
}

TEST(Convert, RoundsALargeIntegerOnce) {
  const int64_t tie = (int64_t{1} << 60) + (int64_t{1} << 52);
  for (const int sign : {1, -1}) {
    EXPECT_EQ(decoded(encoded(sign * tie, DataType::BFloat16), DataType::BFloat16), sign * 0x1p60);
    EXPECT_EQ(decoded(encoded(sign * (tie + 1), DataType::BFloat16), DataType::BFloat16),
              sign * 0x1.02p60);
  }
}

TEST(Convert, KeepsAndWrapsIntegersExactly) {
  EXPECT_EQ(element_as<int64_t>(scalar_tensor(UINT64_MAX - 1)), -2);
  EXPECT_EQ(encoded(int64_t{-9}, DataType::Int4), 7);
  EXPECT_EQ(decoded(0xF, DataType::Int4), -1);
  EXPECT_EQ(decoded(0x3, DataType::UInt2), 3);
}

TEST(Convert, GivesEveryFloatAnIntegerValue) {
  EXPECT_EQ(element_as<int64_t>(scalar_tensor(-2.9)), -2);
  EXPECT_EQ(element_as<int64_t>(scalar_tensor(NAN)), 0);
  EXPECT_EQ(element_as<int64_t>(scalar_tensor(1e30)), INT64_MAX);
  EXPECT_EQ(element_as<int64_t>(scalar_tensor(-HUGE_VAL)), INT64_MIN);
  EXPECT_EQ(encoded(-8.5, DataType::Int4), 8);
  EXPECT_EQ(encoded(8.0, DataType::Int4), 0);
  EXPECT_TRUE(element_as<bool>(scalar_tensor(NAN)));
}

TEST(DataTypes, AreFoundByNameAndByNumber) {
  for (int number = 1; number <= static_cast<int>(DataType::Float6E3M2); ++number) {
    const DataType type = data_type_from_number(number);
    EXPECT_EQ(data_type_from_name(to_string(type)), type);
  }
  EXPECT_EQ(error_of([] { data_type_from_number(99); }),
            "99 is not an element type that Ferrule knows");
}

}  // namespace
}  // namespace ferrule::testing
