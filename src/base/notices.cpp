#include "base/notices.h"

#include <fmt/format.h>

#include <utility>

namespace ferrule {
namespace {

thread_local const Callbacks* scoped_callbacks = nullptr;

}  // namespace

void notify(const Callbacks& callbacks, const std::string& text) {
  if (callbacks.notice) {
    callbacks.notice(text);
  } else {
    fmt::print(stderr, "ferrule: {}\n", text);
  }
}

void notify(const std::string& text) {
  notify(scoped_callbacks != nullptr ? *scoped_callbacks : Callbacks(), text);
}

NoticeScope::NoticeScope(const Callbacks& callbacks)
    : outer_(std::exchange(scoped_callbacks, &callbacks)) {}

NoticeScope::~NoticeScope() { scoped_callbacks = outer_; }

}  // namespace ferrule
