#include "interrupts.h"

#include <unistd.h>

#include <ctime>

#include "gil.h"

namespace ferrule::python {
namespace {

/// A busy Python thread keeps the lock for 5 ms, so each look may cost that much.
constexpr int64_t kMillisecondsBetweenLooks = 100;

/// Cheap enough to read before every step.
int64_t rough_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

}  // namespace

Interrupts::Interrupts(nb::handle event)
    : event_(event), next_look_(rough_milliseconds() + kMillisecondsBetweenLooks) {
  read_event();
}

void Interrupts::read_event() {
  if (event_.is_none()) return;
  if (!nb::hasattr(event_, "is_set")) throw nb::type_error("cancel must be a threading.Event");
  is_cancelled_ = static_cast<bool>(nb::bool_(call(event_.attr("is_set"), nb::tuple())));
}

bool Interrupts::should_end() {
  if (is_cancelled_ || rough_milliseconds() < next_look_) return is_cancelled_;
  // Python handles signals on the main thread alone.
  if (!event_.is_none() || gettid() == getpid()) {
    with_gil([&] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      read_event();
    });
  }
  next_look_ = rough_milliseconds() + kMillisecondsBetweenLooks;
  return is_cancelled_;
}

}  // namespace ferrule::python
