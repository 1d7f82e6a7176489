// Removes the secret parts of a URL from a message that quotes it.
#include <algorithm>

#include "base/names.h"
#include "base/os/system.h"
#include "pipeline/sources/addresses.h"

namespace ferrule::stream {
namespace {

/// An error about a list or a shape quotes only the item that could not be parsed.
void hide_quoted_parts(std::string& message, const std::string& address, const std::string& shown) {
  const std::string whole = lower_case(address);
  for (size_t at = 0; (at = message.find('"', at)) != std::string::npos;) {
    ++at;
    const std::string part = lower_case(message.substr(at, message.find('"', at) - at));
    if (part.empty() || lower_case(shown).starts_with(part)) continue;
    if (whole.starts_with(part)) {
      message.replace(at, part.size(), shown);
    } else if (whole.find("," + part) != std::string::npos) {
      message.replace(at, part.size(), "...");
    }
  }
}

}  // namespace

std::string without_secrets(std::string message, const std::string& value) {
  // Match from the scheme on, since the message may omit a flag or a NAME= before the URL.
  // The same goes for a drive.
  const size_t scheme_end =
      std::min(value.find(":/"), os::kIsWindows ? value.find(":\\") : std::string::npos);
  const size_t before =
      scheme_end == std::string::npos ? scheme_end : value.find_last_of("=, ", scheme_end);
  const std::string address = value.substr(before == std::string::npos ? 0 : before + 1);
  const std::string shown = public_name(address);
  if (shown == address || local_path(address) != address) return message;
  for (size_t at = 0; (at = message.find(address, at)) != std::string::npos;
       at += std::max<size_t>(shown.size(), 1)) {
    message.replace(at, address.size(), shown);
  }
  hide_quoted_parts(message, address, shown);
  return message;
}

}  // namespace ferrule::stream
