#include "formats/csv/text_stream.h"

#include <system_error>
#include <utility>

#include "base/check.h"
#include "base/limits.h"
#include "base/os/system.h"

namespace ferrule::csv {
namespace {

/// UTF-32's little-endian mark starts with UTF-16's, so it comes first.
constexpr std::pair<std::string_view, const char*> kByteOrderMarks[] = {
    {"\xEF\xBB\xBF", "UTF-8"},
    {{"\xFF\xFE\0\0", 4}, "UTF-32LE"},
    {{"\0\0\xFE\xFF", 4}, "UTF-32BE"},
    {"\xFF\xFE", "UTF-16LE"},
    {"\xFE\xFF", "UTF-16BE"}};

[[noreturn]] void cannot_read_text(const std::system_error& error) {
  fail(ErrorKind::File, "cannot read it: {}", error.code().message());
}

os::TextDecoder open_decoder(const std::string& encoding) {
  if (auto decoder = os::TextDecoder::open(encoding)) return *std::move(decoder);
  fail("there is no encoding \"{}\". Give {}, such as windows-1252, latin1, shift_jis or utf-16le",
       encoding, os::kIsWindows ? "a code page's name" : "one that `iconv -l` lists");
}

}  // namespace

TextStream::TextStream(const std::string& path, const std::string& encoding) {
  use_encoding(encoding.empty() ? "UTF-8" : encoding);
  try {
    file_ = path == "-" ? os::File::standard_input() : os::File::open_and_wait(path);
  } catch (const std::system_error& error) {
    cannot_read_text(error);
  }
}

void TextStream::use_encoding(const std::string& encoding) {
  decoder_ = open_decoder(encoding);
  encoding_ = encoding;
}

bool TextStream::read_bytes() {
  constexpr size_t kPiece = size_t{1} << 18;
  const size_t before = bytes_.size();
  bytes_.resize(before + kPiece);
  size_t count = 0;
  try {
    count = file_.read(std::as_writable_bytes(std::span(bytes_)).subspan(before));
  } catch (const std::system_error& error) {
    cannot_read_text(error);
  }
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
  const bool is_valid = decoder_.decode(bytes_, text, /*is_last=*/!has_more);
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

void check_encoding(const std::string& encoding) { open_decoder(encoding); }

std::string read_text(const std::string& path, const std::string& encoding, uint64_t limit,
                      std::string_view what) {
  TextStream stream(path, encoding);
  // A pipe has no size, and is refused once it has given too much.
  if (const auto status = os::regular_file_status(path)) {
    limits::check_size(status->version.size, limit, what);
  }
  std::string text;
  while (stream.read(text)) {
    limits::check_size(text.size(), limit, what);
  }
  return text;
}

}  // namespace ferrule::csv
