#include "base/notices.h"

#include <utility>

#include "base/os/console.h"

namespace ferrule {
namespace {

#ifdef __wasm__
// The module without threads is linked from objects compiled for threads. There the linker adds the
// base of thread-local data twice, so a thread_local variable would lie in the heap. Only one
// thread calls into a module, so a plain variable serves.
const Callbacks* scoped_callbacks = nullptr;
#else
thread_local const Callbacks* scoped_callbacks = nullptr;
#endif

}  // namespace

void notify(const Callbacks& callbacks, const std::string& text) {
  if (callbacks.notice) {
    callbacks.notice(text);
  } else {
    os::print(os::Stream::Error, "ferrule: " + text + "\n");
  }
}

void notify(const std::string& text) {
  notify(scoped_callbacks != nullptr ? *scoped_callbacks : Callbacks(), text);
}

NoticeScope::NoticeScope(const Callbacks& callbacks)
    : outer_(std::exchange(scoped_callbacks, &callbacks)) {}

NoticeScope::~NoticeScope() { scoped_callbacks = outer_; }

}  // namespace ferrule
