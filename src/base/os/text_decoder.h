#pragma once

#include <memory>
#include <optional>
#include <string>

namespace ferrule::os {

/// Converts a stream of text to UTF-8, from any character encoding that the system knows.
class TextDecoder {
 public:
  /// `encoding` is a name such as "windows-1252" or "utf-16le". Empty if it is unknown.
  static std::optional<TextDecoder> open(const std::string& encoding);

  /// Removes the complete characters from the front of `bytes`, and appends them to `text`. Returns
  /// false at an invalid character, or at an incomplete one if `is_last` says that no more follow.
  bool decode(std::string& bytes, std::string& text, bool is_last);

 private:
  std::shared_ptr<void> state_;
};

}  // namespace ferrule::os
