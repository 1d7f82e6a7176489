#include "formats/csv/text_stream.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/check.h"
#include "base/limits.h"

namespace ferrule::csv {
namespace {

/// UTF-32's little-endian mark starts with UTF-16's, so it comes first.
constexpr std::pair<std::string_view, const char*> kByteOrderMarks[] = {
    {"\xEF\xBB\xBF", "UTF-8"},
    {{"\xFF\xFE\0\0", 4}, "UTF-32LE"},
    {{"\0\0\xFE\xFF", 4}, "UTF-32BE"},
    {"\xFF\xFE", "UTF-16LE"},
    {"\xFE\xFF", "UTF-16BE"}};

[[noreturn]] void fail_with_errno() {
  fail(ErrorKind::File, "cannot read it: {}", std::generic_category().message(errno));
}

iconv_t open_decoder(const std::string& encoding) {
  // After a slash, iconv takes options such as IGNORE, which would drop text.
  if (encoding.find('/') == std::string::npos) {
    iconv_t decoder = iconv_open("UTF-8", encoding.c_str());
    if (reinterpret_cast<intptr_t>(decoder) != -1) return decoder;
  }
  fail(
      "there is no encoding \"{}\". Give one that `iconv -l` lists, such as windows-1252, latin1, "
      "shift_jis or utf-16le",
      encoding);
}

}  // namespace

TextStream::TextStream(const std::string& path, const std::string& encoding) {
  use_encoding(encoding.empty() ? "UTF-8" : encoding);
  descriptor_ = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) fail_with_errno();
}

TextStream::~TextStream() { close(descriptor_); }

void TextStream::use_encoding(const std::string& encoding) {
  decoder_.reset(open_decoder(encoding));
  encoding_ = encoding;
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

void TextStream::read_start() {
  while (bytes_.size() < 4 && read_bytes()) continue;
  require(!bytes_.starts_with("PK\3\4") && !bytes_.starts_with("\xD0\xCF\x11\xE0"),
          "it is a workbook or an archive, not text. Save the sheet as CSV");
  for (const auto& [mark, encoding] : kByteOrderMarks) {
    if (!bytes_.starts_with(mark)) continue;
    bytes_.erase(0, mark.size());
    use_encoding(encoding);
    has_mark_ = true;
    return;
  }
}

bool TextStream::decode(std::string& text, bool is_last) {
  char* from = bytes_.data();
  size_t left = bytes_.size();
  const auto convert = [&](char** source) {
    int cause = 0;
    do {
      constexpr size_t kLongestCharacter = 64;
      size_t room = left + kLongestCharacter;
      text.resize(text.size() + room);
      char* to = text.data() + text.size() - room;
      cause = iconv(decoder_.get(), source, &left, &to, &room) == SIZE_MAX ? errno : 0;
      text.resize(text.size() - room);
    } while (cause == E2BIG);
    return cause;
  };
  const int cause = convert(&from);
  bytes_.erase(0, bytes_.size() - left);
  // The rest of a character may come with the next piece.
  if (!is_last) return cause == 0 || cause == EINVAL;
  // Some decoders hold a letter back in case an accent follows it.
  return cause == 0 && convert(nullptr) == 0;
}

void TextStream::count_lines(std::string_view text) {
  int returns = returns_;
  int64_t ends = 0;
  for (const char c : text) {
    // A line feed makes one line end with up to two carriage returns before it.
    ends += c == '\r' ? 1 : c == '\n' ? 1 - returns : 0;
    returns = c == '\r' ? std::min(returns + 1, 2) : 0;
  }
  line_ += ends;
  returns_ = returns;
}

bool TextStream::read(std::string& text) {
  const bool has_more = read_bytes();
  if (!std::exchange(has_begun_, true)) read_start();
  const size_t before = text.size();
  const bool is_valid = decode(text, /*is_last=*/!has_more);
  const std::string_view added = std::string_view(text).substr(before);
  const size_t zero = added.find('\0');
  count_lines(added.substr(0, zero));
  if (is_valid && zero == std::string_view::npos) return has_more;

  const bool has_zero = zero != std::string_view::npos;
  const std::string_view cause = has_zero ? ", as it has zero bytes" : "";
  require(!has_mark_,
          "line {}: the text is not {}{}. Its byte-order mark says that it is, which --encoding "
          "does not override. Correct the line, or save the file again",
          line_, encoding_, cause);
  fail("line {}: the text is not {}{}. Name its encoding, as in --encoding {}, or save it as UTF-8",
       line_, encoding_, cause, has_zero ? "utf-16le" : "windows-1252");
}

void check_encoding(const std::string& encoding) { iconv_close(open_decoder(encoding)); }

std::string read_text(const std::string& path, const std::string& encoding, uint64_t limit,
                      std::string_view what) {
  TextStream stream(path, encoding);
  // A pipe has no size, and is refused once it has given too much.
  std::error_code no_size;
  const uintmax_t size = std::filesystem::file_size(path, no_size);
  if (!no_size) limits::check_size(size, limit, what);
  std::string text;
  while (stream.read(text)) {
    limits::check_size(text.size(), limit, what);
  }
  return text;
}

}  // namespace ferrule::csv
