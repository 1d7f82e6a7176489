// Wording that reports, errors and the command line share.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/notices.h"
#include "ferrule/engine.h"

namespace ferrule::engine {

/// Such as "image:1x3x224x224,mask:1x128", as the command line takes them.
std::string format_shapes(const Shapes& shapes);

/// A line of a report: the label in a column of its own, and the text.
std::string report_line(std::string_view label, std::string_view text);

/// A report line for each value, with its name and type.
std::string report_lines(std::string_view label, const std::vector<ValueInfo>& values);

/// The report's lines on what a lower precision cost and gained.
std::string precision_lines(const std::optional<Measurement>& measurement,
                            const std::vector<WideLayer>& wide_layers);

}  // namespace ferrule::engine
