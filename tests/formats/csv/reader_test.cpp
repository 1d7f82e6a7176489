#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "ferrule/error.h"
#include "formats/csv/numbers.h"
#include "formats/csv/records.h"

namespace ferrule::csv {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Record first_record(std::string_view text, char separator) {
  Cursor cursor;
  Record record;
  EXPECT_TRUE(RecordReader(separator).read(text, /*is_whole=*/true, cursor, record));
  return record;
}

TEST(CsvRecords, KeepSpacesOnlyInsideQuotes) {
  EXPECT_THAT(first_record(" a\u00A0, \" b,\"\"\r\n\" ,5\" disk,", ',').cells,
              ElementsAre("a", " b,\"\n", "5\" disk", ""));
  EXPECT_THAT(first_record("  1   \"\" \"a b\" \n2", ' ').cells, ElementsAre("1", "", "a b"));
  EXPECT_THAT(first_record("\ta\t\n", '\t').cells, ElementsAre("", "a", ""));
}

TEST(CsvRecords, ReportBrokenQuotes) {
  EXPECT_THAT(std::string(first_record("\"a\"b,c\n", ',').fault), HasSubstr("text follows"));
  EXPECT_THAT(std::string(first_record("a,\"b\nc\n", ',').fault), HasSubstr("never closed"));
}

TEST(CsvRecords, DoNotDependOnWhereABlockEnds) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 500; ++trial) {
    std::string text;
    for (int i = 0; i < 24; ++i) text += "ab,, \"\r\n"[random() % 8];
    RecordReader reader(trial % 2 == 0 ? ',' : ' ');
    Cursor whole;
    Cursor growing;
    Record expected;
    Record actual;
    size_t size = 0;
    while (reader.read(text, /*is_whole=*/true, whole, expected)) {
      while (!reader.read(std::string_view(text).substr(0, size), size == text.size(), growing,
                          actual)) {
        ASSERT_LT(size++, text.size());
      }
      ASSERT_EQ(actual.cells, expected.cells) << text;
      ASSERT_EQ(actual.fault, expected.fault) << text;
      ASSERT_EQ(growing.at, whole.at) << text;
      ASSERT_EQ(growing.line, whole.line) << text;
    }
  }
}

TEST(CsvNumbers, FollowTheDecimalMark) {
  NumberReader comma(',', 0);
  EXPECT_EQ(comma.real("1,5e2"), 150);
  EXPECT_EQ(comma.real("1.234"), 1234);
  EXPECT_THROW(comma.real("1.5"), Error);
  NumberReader unknown(0, 0);
  EXPECT_EQ(unknown.real("12"), 12);
  EXPECT_THROW(unknown.real("1.234"), Error);
  EXPECT_EQ(unknown.real("0.1"), 0.1);
  EXPECT_EQ(unknown.real("1,234"), 1234);
}

TEST(CsvNumbers, OverflowIsAnErrorButInfinityIsNot) {
  NumberReader numbers('.', 0);
  EXPECT_THROW(numbers.real("1e999"), Error);
  EXPECT_THROW(numbers.real("1e5e5"), Error);
  EXPECT_EQ(numbers.real("-Infinity"), -INFINITY);
  EXPECT_EQ(numbers.real("1e-999"), 0);
}

}  // namespace
}  // namespace ferrule::csv
