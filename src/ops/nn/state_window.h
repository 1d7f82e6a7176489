// com.microsoft's state_window, which lets a speculative decoder go back a few tokens.
#pragma once

#include <algorithm>

#include "ops/operator.h"

namespace ferrule::ops {

/// With a window, a recurrent state gains a leading axis of slots. The last slot is the state after
/// the last token, and the only one that the next call reads. Each slot before it is one token
/// older, or zeros if the call had too few tokens. Without a window there is just that last slot.
class StateWindow {
 public:
  explicit StateWindow(const Node& node) : size_(node.attributes.integer("state_window", 0)) {
    require(size_ >= 0 && size_ <= 8, "state_window must be from 0 to 8, but is {}", size_);
  }

  int64_t last_slot() const { return std::max<int64_t>(size_ - 1, 0); }

  Dims shape_of(Dims state) const {
    if (size_ > 0) state.insert(state.begin(), size_);
    return state;
  }

 private:
  int64_t size_;
};

}  // namespace ferrule::ops
