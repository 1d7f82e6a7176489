#pragma once

#include <iconv.h>

#include <string>

namespace ferrule::csv {

/// A file or standard input ("-") as UTF-8, piece by piece. A byte-order mark is dropped, and may
/// say that it is UTF-16.
class TextStream {
 public:
  explicit TextStream(const std::string& path);
  TextStream(const TextStream&) = delete;
  TextStream& operator=(const TextStream&) = delete;
  ~TextStream();

  /// Appends what comes next. False at the end.
  bool read(std::string& text);

 private:
  bool read_bytes();

  int descriptor_;
  bool has_begun_ = false;
  iconv_t from_utf16_ = nullptr;
  /// Read, and not yet handed on.
  std::string bytes_;
};

}  // namespace ferrule::csv
