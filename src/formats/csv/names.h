// The names of columns.
#pragma once

#include <span>

#include "formats/csv/records.h"

namespace ferrule::csv {

/// Converters turn a name's spaces and signs into underscores, and people change its case.
std::string loosely(std::string_view name);

/// For each name, the cells that are it; or if there are none, those that loosely are.
std::vector<std::vector<size_t>> find_names(const Record& header,
                                            const std::vector<std::string>& names);
std::vector<std::string> missing_names(const Record& header, const std::vector<std::string>& names);

/// The first few, for a message.
std::string quoted_list(std::span<const std::string> names);

}  // namespace ferrule::csv
