#include "base/utf8.h"

namespace ferrule {
namespace {

size_t utf8_size(int32_t code) {
  return code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
}

}  // namespace

bool is_code_point(int32_t code) {
  return code >= 0 && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
}

Utf8Character decode_utf8(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t bytes = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC0 || lead > 0xF4 || text.size() < bytes) return {};
  int32_t code = lead & (0x7F >> bytes);
  for (size_t i = 1; i < bytes; ++i) {
    const auto next = static_cast<uint8_t>(text[i]);
    if ((next & 0xC0) != 0x80) return {};
    code = code << 6 | (next & 0x3F);
  }
  if (!is_code_point(code) || utf8_size(code) != bytes) return {};
  return {code, bytes};
}

void append_utf8(int32_t code, std::string& text) {
  const size_t more = utf8_size(code) - 1;
  const int marker = more == 0 ? 0 : 0xFF80 >> more;
  text += static_cast<char>(marker | code >> (6 * more));
  for (size_t i = more; i-- > 0;) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const auto [code, bytes] = decode_utf8(text);
    if (code < 0) return false;
    text.remove_prefix(bytes);
  }
  return true;
}

}  // namespace ferrule
