#include "cuda/notices.h"

#include <fmt/format.h>

namespace ferrule::cuda {

void Notices::say_once(const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (said_.insert(text).second) fmt::print(stderr, "ferrule: {}\n", text);
}

}  // namespace ferrule::cuda
