#include "base/os/text_decoder.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/os/windows/win32.h"
#include "base/utf8.h"

namespace ferrule::os {
namespace {

// Code pages that MultiByteToWideChar lacks, or converts without checking.
constexpr UINT kUtf16Le = 1200;
constexpr UINT kUtf16Be = 1201;
constexpr UINT kUtf32Le = 12000;
constexpr UINT kUtf32Be = 12001;
constexpr UINT kAscii = 20127;

/// In every encoding here. One with shift states, such as ISO-2022, is left out.
constexpr size_t kLongestCharacter = 4;

constexpr std::pair<std::string_view, UINT> kNamedCodePages[] = {
    {"utf8", CP_UTF8},   {"utf16", kUtf16Le},   {"utf16le", kUtf16Le}, {"utf16be", kUtf16Be},
    {"utf32", kUtf32Le}, {"utf32le", kUtf32Le}, {"utf32be", kUtf32Be}, {"ascii", kAscii},
    {"usascii", kAscii}, {"latin1", 28591},     {"latin2", 28592},     {"latin5", 28599},
    {"latin9", 28605},   {"shiftjis", 932},     {"sjis", 932},         {"gbk", 936},
    {"gb2312", 936},     {"gb18030", 54936},    {"euckr", 949},        {"big5", 950},
    {"koi8r", 20866},    {"koi8u", 21866},      {"macintosh", 10000},  {"tis620", 874}};

/// 0 if the encoding is unknown.
UINT code_page_of(const std::string& encoding) {
  std::string name;
  for (const unsigned char c : encoding) {
    if (c != '-' && c != '_') name += static_cast<char>(std::tolower(c));
  }
  for (const auto& [known, page] : kNamedCodePages) {
    if (name == known) return page;
  }
  const auto number_after = [&](std::string_view prefix) {
    UINT number = 0;
    const char* end = name.data() + name.size();
    return name.starts_with(prefix) &&
                   std::from_chars(name.data() + prefix.size(), end, number).ptr == end
               ? number
               : 0;
  };
  constexpr UINT kIso8859 = 28590;
  if (const UINT part = number_after("iso8859"); part > 0 && part <= 16) return kIso8859 + part;
  const UINT page = std::max({number_after("windows"), number_after("cp"), number_after("ibm")});
  // Below these are aliases of the user's own code page, and above them are stateful ones.
  return page >= 37 && page <= 1258 ? page : 0;
}

bool is_decoded_here(UINT page) {
  return page == CP_UTF8 || page == kAscii || page == kUtf16Le || page == kUtf16Be ||
         page == kUtf32Le || page == kUtf32Be;
}

/// The first character of a text in ASCII or a UTF. Its code is -1 if it is invalid or incomplete.
Utf8Character first_character(UINT page, std::string_view bytes) {
  if (page == CP_UTF8) return decode_utf8(bytes);
  if (page == kAscii) return {static_cast<signed char>(bytes[0]) < 0 ? -1 : bytes[0], 1};
  const size_t width = page == kUtf16Le || page == kUtf16Be ? 2 : 4;
  const auto unit = [&](size_t index) {
    if (bytes.size() < (index + 1) * width) return -1;
    uint32_t value = 0;
    for (size_t i = 0; i < width; ++i) {
      const size_t at = page == kUtf16Be || page == kUtf32Be ? i : width - 1 - i;
      value = value << 8 | static_cast<uint8_t>(bytes[index * width + at]);
    }
    return static_cast<int32_t>(value);
  };
  if (width == 2 && IS_SURROGATE_PAIR(unit(0), unit(1))) {
    return {0x10000 + ((unit(0) & 0x3FF) << 10 | (unit(1) & 0x3FF)), 4};
  }
  return {is_code_point(unit(0)) ? unit(0) : -1, width};
}

/// Appends all of the bytes to the text, or nothing.
bool convert_whole(UINT page, std::string_view bytes, std::string& text) {
  std::wstring wide(bytes.size(), L'\0');
  wide.resize(MultiByteToWideChar(page, MB_ERR_INVALID_CHARS, bytes.data(), bytes.size(),
                                  wide.data(), wide.size()));
  text += to_utf8(wide);
  return !wide.empty();
}

/// Appends the first character to the text, and returns its length; 0 if it has none.
size_t convert_first(UINT page, std::string_view bytes, std::string& text) {
  if (is_decoded_here(page)) {
    const Utf8Character character = first_character(page, bytes);
    if (character.code < 0) return 0;
    append_utf8(character.code, text);
    return character.bytes;
  }
  for (size_t length = 1; length <= std::min(bytes.size(), kLongestCharacter); ++length) {
    if (convert_whole(page, bytes.substr(0, length), text)) return length;
  }
  return 0;
}

}  // namespace

std::optional<TextDecoder> TextDecoder::open(const std::string& encoding) {
  const UINT page = code_page_of(encoding);
  if (page == 0 || !(is_decoded_here(page) || IsValidCodePage(page) != 0)) return std::nullopt;
  TextDecoder decoder;
  decoder.state_ = std::make_shared<UINT>(page);
  return decoder;
}

bool TextDecoder::decode(std::string& bytes, std::string& text, bool is_last) {
  const UINT page = *static_cast<const UINT*>(state_.get());
  std::string_view left = bytes;
  if ((page == CP_UTF8 || !is_decoded_here(page)) && convert_whole(page, left, text)) left = {};
  while (!left.empty()) {
    const size_t length = convert_first(page, left, text);
    if (length == 0) break;
    left.remove_prefix(length);
  }
  bytes.erase(0, bytes.size() - left.size());
  // A short rest may be an incomplete character. If it is invalid, the next call will tell.
  return bytes.empty() || (!is_last && bytes.size() < kLongestCharacter);
}

}  // namespace ferrule::os
