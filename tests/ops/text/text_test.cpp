#include "ops/text/unicode.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ops::in_case;
using ops::LetterCase;

TEST(Unicode, ChangesCaseInEveryScriptAndWidth) {
  EXPECT_EQ(in_case("Aé ΣЖ Ẁ Ⱥ 𐐀 東", LetterCase::Lower), "aé σж ẁ ⱥ 𐐨 東");
  EXPECT_EQ(in_case("aé ςж ẁ ⱥ 𐐨 ß", LetterCase::Upper), "AÉ ΣЖ Ẁ Ⱥ 𐐀 ß");
  EXPECT_EQ(in_case("Iİ", LetterCase::Lower, /*turkic=*/true), "ıi");
  EXPECT_EQ(in_case("ıi", LetterCase::Upper, /*turkic=*/true), "Iİ");
}

TEST(Unicode, PassesInvalidBytesThrough) {
  EXPECT_EQ(in_case("\xFFz\xC3z\xE0\x81\xA1z\xE2\x82", LetterCase::Upper),
            "\xFFZ\xC3Z\xE0\x81\xA1Z\xE2\x82");
}

TEST(StringSplit, SplitsAtAnyWhiteSpaceAndTrimsTheRemainder) {
  const Tensor x = Tensor::from<std::string>({3}, {"\u3000à\tb  c d\n", " ", "Ġ"});
  const auto y = run_operator("StringSplit", {x}, {{"maxsplit", 2}}, 2);
  EXPECT_TRUE(close(y[0].tensor(),
                    Tensor::from<std::string>({3, 3}, {"à", "b", "c d", "", "", "", "Ġ", "", ""})));
  EXPECT_TRUE(close(y[1].tensor(), Tensor::from<int64_t>({3}, {3, 0, 1})));
}

TEST(StringSplit, RefusesNumbers) {
  EXPECT_THAT(error_of([] { run_operator("StringSplit", {random_tensor({2}, 1)}, {}, 2); }),
              ::testing::HasSubstr("it takes string elements, not float32"));
}

TEST(RegexFullMatch, ExplainsABadPattern) {
  const Tensor x(DataType::String, {1});
  EXPECT_THAT(
      error_of([&] { run_operator("RegexFullMatch", {x}, {{"pattern", std::string("(a")}}); }),
      ::testing::HasSubstr("the pattern \"(a\" is not valid"));
}

TEST(TfIdfVectorizer, RejectsAPoolThatItsCountsDoNotFit) {
  using List = std::vector<int64_t>;
  const auto error = [](const List& counts, const List& indexes) {
    return error_of([&] {
      run_operator("TfIdfVectorizer", {Tensor(DataType::Int64, {2})},
                   {{"min_gram_length", 1},
                    {"max_gram_length", 2},
                    {"max_skip_count", 0},
                    {"pool_int64s", List{1, 2, 3}},
                    {"ngram_counts", counts},
                    {"ngram_indexes", indexes}});
    });
  };
  EXPECT_THAT(error({0, 5}, {0, 1}), ::testing::HasSubstr("does not fit a pool of 3"));
  EXPECT_THAT(error({0, 1}, {0}), ::testing::HasSubstr("more n-grams than ngram_indexes"));
  EXPECT_THAT(error({0, 1}, {0, -1}), ::testing::HasSubstr("ngram_indexes holds -1"));
}

}  // namespace
}  // namespace ferrule::testing
