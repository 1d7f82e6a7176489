#include "backends/gpu/notices.h"

#include "base/notices.h"

namespace ferrule::gpu {

void Notices::say_once(const std::string& text) {
  if (const std::lock_guard lock(mutex_); !said_.insert(text).second) return;
  notify(text);
}

}  // namespace ferrule::gpu
