#include "base/os/abort.h"

#include <csetjmp>
#include <csignal>
#include <mutex>

namespace ferrule::os {
namespace {

thread_local sigjmp_buf* way_out_of_abort = nullptr;
/// The program's own action, which is replaced only while some thread is within a call.
struct sigaction own_abort_action;
std::mutex abort_mutex;
int calls_that_may_abort = 0;

// C allows a handler of SIGABRT not to return.
void on_abort(int number) {
  if (way_out_of_abort != nullptr) siglongjmp(*way_out_of_abort, 1);
  sigaction(number, &own_abort_action, nullptr);
  static_cast<void>(raise(number));
}

}  // namespace

bool survives_abort(FunctionRef<void()> call) {
  {
    const std::lock_guard lock(abort_mutex);
    struct sigaction action = {};
    action.sa_handler = on_abort;
    action.sa_flags = SA_NODEFER;
    if (calls_that_may_abort++ == 0) sigaction(SIGABRT, &action, &own_abort_action);
  }
  sigjmp_buf here;
  way_out_of_abort = &here;
  volatile bool has_returned = false;
  if (sigsetjmp(here, 0) == 0) {
    call();
    has_returned = true;
  }
  way_out_of_abort = nullptr;
  const std::lock_guard lock(abort_mutex);
  if (--calls_that_may_abort == 0) sigaction(SIGABRT, &own_abort_action, nullptr);
  return has_returned;
}

}  // namespace ferrule::os
