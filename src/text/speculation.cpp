#include "text/speculation.h"

#include <algorithm>

namespace ferrule::text {

std::span<const int64_t> guess_next(std::span<const int64_t> tokens, int64_t most) {
  if (most <= 0) return {};
  const int64_t size = std::ssize(tokens);
  int64_t longest = 1;
  int64_t next = size;
  for (int64_t end = size - 1; end > 0 && longest <= most; --end) {
    int64_t length = 0;
    while (length <= most && length < end &&
           tokens[end - 1 - length] == tokens[size - 1 - length]) {
      ++length;
    }
    if (length <= longest) continue;
    longest = length;
    next = end;
  }
  return tokens.subspan(next, std::min(longest - 1, size - next));
}

}  // namespace ferrule::text
