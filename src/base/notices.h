// Notices: messages for the user that are not errors.
#pragma once

#include <string>

#include "ferrule/options.h"

namespace ferrule {

/// Gives a notice to the callback, or else prints it.
void notify(const Callbacks& callbacks, const std::string& text);

/// The same for code that has no Callbacks at hand. It uses those of the thread's NoticeScope.
void notify(const std::string& text);

/// While it lives, notify(text) on this thread goes to these callbacks.
class NoticeScope {
 public:
  explicit NoticeScope(const Callbacks& callbacks);
  NoticeScope(const NoticeScope&) = delete;
  NoticeScope& operator=(const NoticeScope&) = delete;
  ~NoticeScope();

 private:
  const Callbacks* outer_;
};

}  // namespace ferrule
