#include "cli/text.h"

#include <fmt/format.h>

#include <cstdio>

#include "base/convert.h"
#include "base/data_type.h"
#include "engine/text.h"

namespace ferrule::cli {

void print_line(std::string_view label, std::string_view text) {
  fmt::print("{}", engine::report_line(label, text));
}

void print_notice(std::string_view text) { fmt::print(stderr, "notice: {}\n", text); }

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
