#include "cli/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "base/convert.h"
#include "base/data_type.h"
#include "engine/text.h"
#include "stream/addresses.h"

namespace ferrule::cli {

void print_line(std::string_view label, std::string_view text) {
  fmt::print("{}", engine::report_line(label, text));
}

void print_notice(std::string_view text) { fmt::print(stderr, "notice: {}\n", text); }

std::string without_secrets(std::string message, const std::string& value) {
  if (!stream::is_address(value) || stream::local_path(value) != value) return message;
  // From the scheme on, as a message may leave out a flag or a name before it.
  const size_t before = value.find_last_of("= ", value.find("://"));
  const std::string address = value.substr(before == std::string::npos ? 0 : before + 1);
  const std::string shown = stream::public_name(address);
  for (size_t at = 0; (at = message.find(address, at)) != std::string::npos;
       at += std::max<size_t>(shown.size(), 1)) {
    message.replace(at, address.size(), shown);
  }
  return message;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string opset_text(const std::string& domain, int version) {
  return fmt::format("{}{}{}", domain, domain.empty() ? "" : " ", version);
}

std::string element_text(const Tensor& tensor, int64_t index) {
  switch (tensor.type()) {
    case DataType::String:
      return tensor.data<std::string>()[index];
    case DataType::Float64:
      return fmt::to_string(tensor.data<double>()[index]);
    case DataType::UInt64:
      return fmt::to_string(tensor.data<uint64_t>()[index]);
    default:
      return is_floating(tensor.type()) ? fmt::to_string(element_as<float>(tensor, index))
                                        : fmt::to_string(element_as<int64_t>(tensor, index));
  }
}

}  // namespace ferrule::cli
