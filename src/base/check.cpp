#include "base/check.h"

#include <new>
#include <stdexcept>

namespace ferrule {

void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

void rethrow_with_context(const Error& error, const std::string& context) {
  throw Error(error.kind(), context + ": " + error.what());
}

void rethrow_with_context(const std::string& context) {
  try {
    throw;
  } catch (const Error& error) {
    rethrow_with_context(error, context);
  } catch (const std::bad_alloc&) {
    throw Error(ErrorKind::Limit, context + ": out of memory");
  } catch (const std::length_error&) {
    throw Error(ErrorKind::Limit, context + ": out of memory");
  }
}

}  // namespace ferrule
