#include "formats/csv/text_stream.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/check.h"

namespace ferrule::csv {
namespace {

[[noreturn]] void fail_with_errno() {
  fail(ErrorKind::File, "cannot read it: {}", std::generic_category().message(errno));
}

iconv_t converter_from(const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) fail_with_errno();
  return converter;
}

/// Moves as much of `bytes` as is whole characters to `text`. False if some are not valid.
bool convert_text(iconv_t converter, std::string& bytes, std::string& text) {
  char* from = bytes.data();
  size_t left = bytes.size();
  size_t room = 2 * left;
  text.resize(text.size() + room);
  char* to = text.data() + text.size() - room;
  const bool is_valid = iconv(converter, &from, &left, &to, &room) != SIZE_MAX || errno == EINVAL;
  text.resize(text.size() - room);
  bytes.erase(0, bytes.size() - left);
  return is_valid;
}

}  // namespace

TextStream::TextStream(const std::string& path)
    : descriptor_(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail_with_errno();
}

TextStream::~TextStream() {
  if (from_utf16_ != nullptr) iconv_close(from_utf16_);
  close(descriptor_);
}

bool TextStream::read_bytes() {
  constexpr size_t kPiece = size_t{1} << 18;
  const size_t before = bytes_.size();
  bytes_.resize(before + kPiece);
  ssize_t count = 0;
  do {
    count = ::read(descriptor_, bytes_.data() + before, kPiece);
  } while (count < 0 && errno == EINTR);
  if (count < 0) fail_with_errno();
  bytes_.resize(before + count);
  return count > 0;
}

bool TextStream::read(std::string& text) {
  bool has_more = read_bytes();
  if (!std::exchange(has_begun_, true)) {
    while (bytes_.size() < 4 && read_bytes()) continue;
    require(!bytes_.starts_with("PK\3\4") && !bytes_.starts_with("\xD0\xCF\x11\xE0"),
            "it is a workbook or an archive, not text. Save the sheet as CSV");
    if (bytes_.starts_with("\xEF\xBB\xBF")) bytes_.erase(0, 3);
    if (bytes_.starts_with("\xFF\xFE") || bytes_.starts_with("\xFE\xFF")) {
      from_utf16_ = converter_from("UTF-16");
    }
  }
  if (from_utf16_ == nullptr) {
    require(bytes_.find('\0') == std::string::npos,
            "it has zero bytes, so it is not UTF-8 text. Save it as CSV in UTF-8");
    text += bytes_;
    bytes_.clear();
  } else {
    require(convert_text(from_utf16_, bytes_, text) && (has_more || bytes_.empty()),
            "it starts as UTF-16, but is damaged. Save it as CSV in UTF-8");
  }
  return has_more;
}

}  // namespace ferrule::csv
