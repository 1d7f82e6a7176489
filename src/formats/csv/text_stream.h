// Decoding the text files that people write: tables, labels and pipeline files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include "base/os/file.h"
#include "base/os/text_decoder.h"

namespace ferrule::csv {

/// A file or standard input ("-") as UTF-8, block by block. Errors do not name the file.
class TextStream {
 public:
  /// `encoding` is a name that iconv knows, or empty for UTF-8. A file that starts with a
  /// byte-order mark is in the encoding that the mark states.
  TextStream(const std::string& path, const std::string& encoding);
  TextStream(const TextStream&) = delete;
  TextStream& operator=(const TextStream&) = delete;

  /// Appends the next block. False at the end. Throws, naming the line, on bytes that do not
  /// decode.
  bool read(std::string& text);

 private:
  void use_encoding(const std::string& encoding);
  bool read_bytes();
  void read_start();
  void count_lines(std::string_view text);

  std::string encoding_;
  os::TextDecoder decoder_;
  os::File file_;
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
