// swapcontext() makes a system call each time, and a shuffle switches once for each lane. So only a
// fiber's start goes through ucontext, and the compiler's own setjmp does the rest. Unlike the C
// library's, sanitizers and _FORTIFY_SOURCE let it jump between stacks.
#include "fiber.h"

namespace standin {

// The stack is not cleared, as a block may have a thousand and touches little of each.
Fiber::Fiber(void (*body)())
    : stack_(std::make_unique_for_overwrite<Stack>()), start_(std::make_unique<ucontext_t>()) {
  getcontext(start_.get());
  start_->uc_stack = {stack_->data(), 0, stack_->size()};
  makecontext(start_.get(), body, 0);
}

// These two are weak so that the compiler neither inlines them nor assumes that they spare a
// register. AddressSanitizer would take the jump for the end of the stack's frames.
[[gnu::weak, gnu::no_sanitize_address]] void Fiber::resume() {
  if (has_left_) __builtin_longjmp(place_, 1);
  setcontext(start_.get());
}

[[gnu::weak]] void Fiber::switch_to(Fiber& next) {
  has_left_ = true;
  if (__builtin_setjmp(place_) == 0) next.resume();
}

}  // namespace standin
