#include "ops/text/unicode.h"

#include <algorithm>
#include <span>

#include "base/utf8.h"
#include "ops/text/case_tables.h"

namespace ferrule::ops {
namespace {

int32_t mapped_case(int32_t code, std::span<const CaseRun> runs) {
  const auto run = std::partition_point(runs.begin(), runs.end(),
                                        [&](const CaseRun& r) { return r.last < code; });
  const bool is_mapped =
      run != runs.end() && run->first <= code && (code - run->first) % run->step == 0;
  return is_mapped ? code + run->shift : code;
}

}  // namespace

std::string in_case(std::string_view text, LetterCase target, bool turkic) {
  constexpr int32_t kDottedCapitalI = 0x130;
  constexpr int32_t kDotlessSmallI = 0x131;
  const bool lower = target == LetterCase::Lower;
  const auto runs = lower ? std::span<const CaseRun>(kToLower) : std::span<const CaseRun>(kToUpper);
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const Utf8Character character = decode_utf8(text);
    if (character.code < 0) {
      result += text[0];
    } else if (turkic && character.code == (lower ? 'I' : 'i')) {
      append_utf8(lower ? kDotlessSmallI : kDottedCapitalI, result);
    } else {
      append_utf8(mapped_case(character.code, runs), result);
    }
    text.remove_prefix(character.bytes);
  }
  return result;
}

size_t leading_space(std::string_view text) {
  if (text.empty()) return 0;
  const auto [code, bytes] = decode_utf8(text);
  // Unicode's White_Space property.
  const bool is_space = (code >= '\t' && code <= '\r') || code == ' ' || code == 0x85 ||
                        code == 0xA0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200A) ||
                        code == 0x2028 || code == 0x2029 || code == 0x202F || code == 0x205F ||
                        code == 0x3000;
  return is_space ? bytes : 0;
}

}  // namespace ferrule::ops
