// Notices: news for the user that is not an error.
#pragma once

#include <string>

#include "ferrule/options.h"

namespace ferrule {

/// Gives a notice to the callback, or else prints it.
void notify(const Callbacks& callbacks, const std::string& text);

/// The same for code that is handed no callbacks. It uses those of the thread's NoticeScope.
void notify(const std::string& text);

/// Lends a call's callbacks to all that runs on this thread until the call returns.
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
