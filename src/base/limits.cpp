#include "base/limits.h"

#include "base/byte_size.h"
#include "base/check.h"

namespace ferrule::limits {

void check_nesting(size_t depth, std::string_view what) {
  if (depth > kNesting) {
    fail(ErrorKind::Limit, "{} are nested more than {} deep, which is the limit", what, kNesting);
  }
}

void check_rank(uint64_t rank) {
  if (rank > kRank) {
    fail(ErrorKind::Limit, "a tensor would have {} axes, and the limit is {}", rank, kRank);
  }
}

void check_size(uint64_t bytes, uint64_t limit, std::string_view what) {
  if (bytes > limit) {
    fail(ErrorKind::Limit, "it is larger than {}, the limit for {}. Is it the right file?",
         format_bytes(limit), what);
  }
}

void check_json(std::string_view text) {
  check_size(text.size(), kTextBytes, "JSON");
  size_t depth = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      is_in_string = !is_in_string;
    } else if (is_in_string) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      check_nesting(++depth, "its lists and objects");
    } else if ((c == ']' || c == '}') && depth > 0) {
      --depth;
    }
  }
}

}  // namespace ferrule::limits
