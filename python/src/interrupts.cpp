#include "interrupts.h"

#include "base/os/process.h"
#include "gil.h"

namespace ferrule::python {
namespace {

/// A busy Python thread keeps the GIL for 5 ms, so each poll may cost that much.
constexpr int64_t kMillisecondsBetweenPolls = 100;

}  // namespace

Interrupts::Interrupts(nb::handle event)
    : event_(event), next_poll_(os::coarse_milliseconds() + kMillisecondsBetweenPolls) {
  read_event();
}

void Interrupts::read_event() {
  if (event_.is_none()) return;
  if (!nb::hasattr(event_, "is_set")) throw nb::type_error("cancel must be a threading.Event");
  is_cancelled_ = static_cast<bool>(nb::bool_(call(event_.attr("is_set"), nb::tuple())));
}

bool Interrupts::should_end() {
  if (is_cancelled_ || os::coarse_milliseconds() < next_poll_) return is_cancelled_;
  // Python handles signals on the main thread alone.
  if (!event_.is_none() || os::is_main_thread()) {
    with_gil([&] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      read_event();
    });
  }
  next_poll_ = os::coarse_milliseconds() + kMillisecondsBetweenPolls;
  return is_cancelled_;
}

}  // namespace ferrule::python
