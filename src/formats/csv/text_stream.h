// Decoding the text files that people write: tables, labels and pipeline files.
#pragma once

#include <iconv.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

namespace ferrule::csv {

/// A file or standard input ("-") as UTF-8, block by block. Errors do not name the file.
class TextStream {
 public:
  /// `encoding` is a name that iconv knows, or empty for UTF-8. A file that starts with a
  /// byte-order mark is in the encoding that the mark states.
  TextStream(const std::string& path, const std::string& encoding);
  TextStream(const TextStream&) = delete;
  TextStream& operator=(const TextStream&) = delete;
  ~TextStream();

  /// Appends the next block. False at the end. Throws, naming the line, on bytes that do not
  /// decode.
  bool read(std::string& text);

 private:
  void use_encoding(const std::string& encoding);
  bool read_bytes();
  void read_start();
  /// Moves the whole characters of `bytes_` to `text`. False if one is not valid.
  bool decode(std::string& text, bool is_last);
  void count_lines(std::string_view text);

  std::string encoding_;
  std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> decoder_{nullptr, iconv_close};
  int descriptor_ = -1;
  bool has_begun_ = false;
  bool has_mark_ = false;
  /// The bytes that are read but not yet decoded.
  std::string bytes_;
  /// The line where the decoded text ends, and the carriage returns at that end, up to two.
  int64_t line_ = 1;
  int returns_ = 0;
};

/// Throws unless TextStream knows the encoding.
void check_encoding(const std::string& encoding);

/// Reads a whole file. `limit` and `what` are as for limits::check_size.
std::string read_text(const std::string& path, const std::string& encoding, uint64_t limit,
                      std::string_view what);

}  // namespace ferrule::csv
