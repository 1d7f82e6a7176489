// Matching the names of columns.
#pragma once

#include <span>

#include "formats/csv/records.h"

namespace ferrule::csv {

/// For each name, the positions of the cells that equal it. If none does, case, spaces and
/// punctuation are ignored, since model converters replace those with underscores.
std::vector<std::vector<size_t>> find_names(const Record& header,
                                            const std::vector<std::string>& names);
std::vector<std::string> missing_names(const Record& header, const std::vector<std::string>& names);

/// The first few names in quotes, for a message.
std::string quoted_list(std::span<const std::string> names);

}  // namespace ferrule::csv
