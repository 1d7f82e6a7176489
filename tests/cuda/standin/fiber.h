#pragma once

#include <ucontext.h>

#include <array>
#include <memory>

namespace standin {

/// A stack of calls that can be left and taken up again.
class Fiber {
 public:
  /// For the stack of whoever switches away from it.
  Fiber() = default;
  /// `body` starts at the first switch to the fiber, and must never return.
  explicit Fiber(void (*body)());

  /// Leaves this fiber, which is the running one, until another switches back to it.
  void switch_to(Fiber& next);

 private:
  using Stack = std::array<char, size_t{256} << 10>;

  void resume();

  std::unique_ptr<Stack> stack_;
  std::unique_ptr<ucontext_t> start_;
  bool has_left_ = false;
  void* place_[5]{};
};

}  // namespace standin
