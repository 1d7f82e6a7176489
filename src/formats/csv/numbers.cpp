#include "formats/csv/numbers.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/check.h"
#include "formats/csv/records.h"

namespace ferrule::csv {
namespace {

bool is_word(std::string_view cell, std::string_view lower) {
  return std::ranges::equal(cell, lower, {}, [](unsigned char c) { return std::tolower(c); });
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool take_prefix(std::string_view& text, std::initializer_list<std::string_view> prefixes) {
  for (const std::string_view prefix : prefixes) {
    if (!text.starts_with(prefix)) continue;
    text.remove_prefix(prefix.size());
    return true;
  }
  return false;
}

/// Writes the number to `plain` in C notation. False unless it is a number with this decimal mark,
/// whose thousands separator may be the other mark, a space or an apostrophe.
bool normalize(std::string_view text, char mark, std::string& plain) {
  const auto take_digits = [&] {
    const size_t count = std::ranges::find_if_not(text, is_digit) - text.begin();
    plain += text.substr(0, count);
    text.remove_prefix(count);
    return count;
  };
  const auto take_sign = [&] {
    if (take_prefix(text, {"-", "\u2212"})) return plain.push_back('-');
    take_prefix(text, {"+"});
  };
  plain.clear();
  text = trimmed(text);
  if (is_word(text, "true") || is_word(text, "false")) text = text.size() == 4 ? "1" : "0";
  take_sign();
  if (is_word(text, "inf") || is_word(text, "infinity")) {
    plain += "inf";
    return true;
  }
  const bool starts_with_zero = text.starts_with('0');
  size_t digits = take_digits();
  bool is_grouped = false;
  while (digits >= 1 && digits <= 3 && !starts_with_zero &&
         take_prefix(text, {mark == '.' ? "," : ".", " ", "'", "\u00A0", "\u202F", "\u2019"})) {
    if (take_digits() != 3) return false;
    is_grouped = true;
  }
  if (take_prefix(text, {std::string_view(&mark, 1)})) {
    plain += '.';
    digits += take_digits();
  }
  if (!is_grouped && take_prefix(text, {"e", "E"})) {
    plain += 'e';
    take_sign();
    if (take_digits() == 0) return false;
  }
  return digits > 0 && text.empty();
}

}  // namespace

bool is_missing(std::string_view cell) {
  constexpr std::string_view kWords[] = {"",    "na",   "n/a",  "#n/a", "<na>",
                                         "nan", "-nan", "null", "none", "?"};
  return std::ranges::any_of(
      kWords, [bare = trimmed(cell)](std::string_view word) { return is_word(bare, word); });
}

bool is_number(std::string_view cell) {
  std::string plain;
  return normalize(cell, '.', plain) || normalize(cell, ',', plain);
}

void NumberReader::learn(std::string_view cell) {
  if (mark_ != 0 || cell.find_first_of(".,") == std::string_view::npos) return;
  const bool takes_point = normalize(cell, '.', buffer_);
  if (takes_point != normalize(cell, ',', buffer_)) mark_ = takes_point ? '.' : ',';
}

const std::string& NumberReader::normalized(std::string_view cell) {
  learn(cell);
  if (mark_ == 0 && cell.find_first_of(".,") != std::string_view::npos && is_number(cell)) {
    require(likely_ != 0 && cell.find(likely_) != std::string_view::npos,
            "the mark in \"{}\" may be a decimal mark or a thousands separator. Give the decimal "
            "mark with --decimal . or --decimal ,",
            cell);
    mark_ = likely_;
  }
  if (normalize(cell, mark_ == ',' ? ',' : '.', buffer_)) return buffer_;
  require(!is_number(cell), "\"{}\" is not a number with the table's decimal {}. Correct it", cell,
          mark_ == ',' ? "comma" : "point");
  fail("\"{:.60}\" is not a number. Correct it, or empty the cell if the value is missing", cell);
}

double NumberReader::real(std::string_view cell) {
  double number = 0;
  const auto parse = [&](std::string_view text, char mark) {
    const char* const first = text.data();
    const char* const end = first + text.size();
    const fast_float::parse_options options(fast_float::chars_format::general, mark);
    return fast_float::from_chars_advanced(first, end, number, options).ptr == end;
  };
  // Most cells need no normalizing. While the mark is unknown, only those without one parse here.
  const bool ends_with_digit = !cell.empty() && is_digit(cell.back());
  if (ends_with_digit && parse(cell, mark_) && !std::isinf(number)) return number;
  if (is_missing(cell)) return NAN;
  const std::string& text = normalized(cell);
  require(parse(text, '.') && (!std::isinf(number) || text.ends_with("inf")),
          "\"{:.60}\" is beyond the range of float64", cell);
  return number;
}

int64_t NumberReader::integer(std::string_view cell) {
  require(!is_missing(cell), "the value is missing, which an integer cannot be. Fill it in");
  const std::string& text = normalized(cell);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && end == text.data() + text.size()) return number;
  const double near = real(cell);
  require(near == std::trunc(near) && std::abs(near) < 0x1p53,
          "\"{:.60}\" is not an integer that the model can take", cell);
  return static_cast<int64_t>(near);
}

}  // namespace ferrule::csv
