#include "base/utf8.h"

#include <gtest/gtest.h>

namespace ferrule::testing {
namespace {

TEST(Utf8, WritesWhatTheCompilerDoes) {
  std::string text;
  for (const int32_t code : {0x41, 0xDF, 0x20AC, 0x1F600}) append_utf8(code, text);
  EXPECT_EQ(text, "A\u00DF\u20AC\U0001F600");
  EXPECT_TRUE(is_utf8(text));
}

TEST(Utf8, ReadsBackTheCharactersAtEachEdge) {
  for (const int32_t code :
       {0, 0x7F, 0x80, 0x7FF, 0x800, 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x10FFFF}) {
    std::string text;
    append_utf8(code, text);
    EXPECT_EQ(decode_utf8(text).code, code);
    EXPECT_EQ(decode_utf8(text).bytes, text.size());
  }
}

TEST(Utf8, RefusesWhatIsCutShortOverlongOrNoCharacter) {
  for (const char* text : {"\x80", "\xC3", "\xC3(", "\xC0\x80", "\xE0\x9F\xBF", "\xF0\x8F\xBF\xBF",
                           "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xF8\x88\x80\x80\x80"}) {
    EXPECT_FALSE(is_utf8(text)) << text;
  }
}

}  // namespace
}  // namespace ferrule::testing
