#include "ops/text/unicode.h"

#include <algorithm>
#include <span>

#include "ops/text/case_tables.h"

namespace ferrule::ops {
namespace {

struct Character {
  int32_t code = -1;  ///< -1 for a byte that starts no valid character.
  size_t bytes = 1;
};

Character decode_utf8(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t bytes = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < bytes) return {};
  int32_t code = lead & (0x7F >> bytes);
  for (size_t i = 1; i < bytes; ++i) {
    const auto next = static_cast<uint8_t>(text[i]);
    if ((next & 0xC0) != 0x80) return {};
    code = code << 6 | (next & 0x3F);
  }
  const bool is_overlong = (bytes == 3 && code < 0x800) || (bytes == 4 && code < 0x10000);
  return is_overlong ? Character() : Character{code, bytes};
}

void append_utf8(int32_t code, std::string& text) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const int marker = more == 0 ? 0 : 0xFF80 >> more;
  text += static_cast<char>(marker | code >> (6 * more));
  for (int i = more; i-- > 0;) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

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
    const Character character = decode_utf8(text);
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
