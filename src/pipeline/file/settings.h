// The syntax of the values in a pipeline file, which set_option() and the command's flags share.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace ferrule::stream {

/// The names that set_option() takes.
std::vector<std::string_view> option_names();

/// A number, or a fraction such as 1/255.
double parse_number(std::string_view text);
int parse_count(std::string_view text, int least, int most = INT32_MAX);

}  // namespace ferrule::stream
