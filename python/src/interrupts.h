#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>

#include "ferrule/options.h"

namespace ferrule::python {

/// Lets Ctrl-C or an event cancel one run. Checking either needs the GIL, so they are polled only
/// once the run has gone on for a while.
class Interrupts {
 public:
  /// The caller holds the GIL. `event` is None, or has `is_set` as a threading.Event does.
  explicit Interrupts(nanobind::handle event);

  /// The options refer to this object, which must outlive the run.
  RunOptions options() {
    return {.cancel = [this] { return should_end(); }};
  }

 private:
  bool should_end();
  void read_event();

  nanobind::handle event_;
  bool is_cancelled_ = false;
  int64_t next_poll_;
};

}  // namespace ferrule::python
