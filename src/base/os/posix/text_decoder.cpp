#include "base/os/text_decoder.h"

#include <iconv.h>

#include <cerrno>
#include <cstdint>

namespace ferrule::os {

std::optional<TextDecoder> TextDecoder::open(const std::string& encoding) {
  // After a slash, iconv takes options such as IGNORE, which would drop text.
  if (encoding.find('/') != std::string::npos) return std::nullopt;
  iconv_t state = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(state) == -1) return std::nullopt;
  TextDecoder decoder;
  decoder.state_.reset(state, iconv_close);
  return decoder;
}

bool TextDecoder::decode(std::string& bytes, std::string& text, bool is_last) {
  char* from = bytes.data();
  size_t left = bytes.size();
  const auto convert = [&](char** source) {
    int cause = 0;
    do {
      constexpr size_t kLongestCharacter = 64;
      size_t room = left + kLongestCharacter;
      text.resize(text.size() + room);
      char* to = text.data() + text.size() - room;
      cause = iconv(state_.get(), source, &left, &to, &room) == SIZE_MAX ? errno : 0;
      text.resize(text.size() - room);
    } while (cause == E2BIG);
    return cause;
  };
  const int cause = convert(&from);
  bytes.erase(0, bytes.size() - left);
  // EINVAL means an incomplete character, whose rest may come with the next call.
  if (!is_last) return cause == 0 || cause == EINVAL;
  // Flush the decoder: some hold a letter back in case a combining accent follows it.
  return cause == 0 && convert(nullptr) == 0;
}

}  // namespace ferrule::os
