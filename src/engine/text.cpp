#include "engine/text.h"

#include <algorithm>
#include <cctype>

#include "base/byte_size.h"
#include "base/check.h"

namespace ferrule {
namespace engine {

std::string format_shapes(const Shapes& shapes) {
  std::string text;
  // A decoder has two caches of one shape for each of dozens of layers.
  std::vector<Shape> cache_shapes;
  size_t left_out = 0;
  for (const auto& [name, shape] : shapes) {
    if (name.starts_with("past")) {
      if (std::ranges::count(cache_shapes, shape) >= 2) {
        ++left_out;
        continue;
      }
      cache_shapes.push_back(shape);
    }
    text += fmt::format("{}{}:{}", text.empty() ? "" : ",", name, shape);
  }
  if (left_out > 0) text += fmt::format(" and {} more like those caches", left_out);
  return text.empty() ? "no inputs" : text;
}

std::string report_line(std::string_view label, std::string_view text) {
  return fmt::format("{:<13} {}\n", label, text);
}

std::string report_lines(std::string_view label, const std::vector<ValueInfo>& values) {
  std::string text;
  for (const ValueInfo& value : values) {
    text += report_line(label, value.name + ": " + to_string(value.type));
  }
  return text;
}

std::string precision_lines(const std::optional<Measurement>& measurement,
                            const std::vector<WideLayer>& wide_layers) {
  std::string text;
  if (measurement) {
    const Measurement& m = *measurement;
    text += report_line("error",
                        fmt::format("{:.3g} against fp32{}, the worst of {} sample{}{}", m.error,
                                    m.max_error ? fmt::format(" (budget {:g})", *m.max_error) : "",
                                    m.samples, m.samples == 1 ? "" : "s",
                                    m.held_out_samples < m.samples
                                        ? fmt::format(", {} of them held out", m.held_out_samples)
                                        : ""));
    text +=
        report_line("speed", fmt::format("{:.3f} ms, {:.2f}x as fast as fp32 ({:.3f} ms), on {}",
                                         m.seconds * 1e3, m.float32_seconds / m.seconds,
                                         m.float32_seconds * 1e3, m.target));
    text += report_line("low precision",
                        fmt::format("{:.1f}% of the multiply-adds", m.narrow_share * 100));
  }
  std::map<std::string, std::string> by_reason;
  for (const WideLayer& layer : wide_layers) {
    std::string& names = by_reason[layer.reason];
    names += (names.empty() ? "" : ", ") + layer.name;
  }
  for (const auto& [reason, names] : by_reason) {
    text += report_line("kept in fp32", fmt::format("({}) {}", reason, names));
  }
  return text;
}

}  // namespace engine

std::string to_string(const std::vector<Axis>& shape) {
  if (shape.empty()) return "scalar";
  std::vector<std::string> parts;
  bool is_compact = true;
  for (const Axis& axis : shape) {
    std::string part = axis.size ? std::to_string(*axis.size) : axis.name.empty() ? "?" : axis.name;
    if (axis.min && axis.max) {
      part += fmt::format(" ({}..{})", *axis.min, *axis.max);
    } else if (axis.min || axis.max) {
      part += fmt::format(" ({} {})", axis.min ? "at least" : "at most",
                          axis.min ? *axis.min : *axis.max);
    }
    // An "x" with no spaces would run into a name in lower case.
    is_compact &= axis.size || (part.size() == 1 && std::islower(part[0] & 0x7f) == 0);
    parts.push_back(std::move(part));
  }
  std::string text = parts[0];
  for (size_t i = 1; i < parts.size(); ++i) text += (is_compact ? "x" : " x ") + parts[i];
  return text;
}

std::string to_string(const ValueType& type) {
  const std::string prefix = type.optional ? "optional " : "";
  const std::string elements =
      type.element_type == DataType::Undefined ? "tensor" : to_string(type.element_type);
  const std::string item = type.item ? to_string(*type.item) : "anything";
  switch (type.kind) {
    case Value::Kind::Tensor:
      return prefix + elements + (type.shape ? "[" + to_string(*type.shape) + "]" : "");
    case Value::Kind::Sequence:
      return prefix + "sequence of " + item;
    case Value::Kind::Map:
      return prefix + "map from " + elements + " to " + item;
    default:
      return prefix + "value";
  }
}

std::string to_string(const Report& report) {
  using engine::report_line;
  std::string workspace = "depends on the input shapes";
  if (report.workspace_bytes) {
    workspace = fmt::format("{} for {}{}", format_bytes(*report.workspace_bytes),
                            engine::format_shapes(report.workspace_shapes),
                            report.workspace_grows ? ", and more that depends on the data" : "");
  }
  return engine::report_lines("input", report.inputs) +
         engine::report_lines("output", report.outputs) +
         report_line("target", report.target + ", " + report.precision) +
         engine::precision_lines(report.measurement, report.wide_layers) +
         report_line("layers", fmt::format("{} in the model, {} in the engine",
                                           report.layers_before, report.layers_after)) +
         report_line("weights", format_bytes(report.weight_bytes)) +
         report_line("workspace", workspace) +
         report_line("build time", fmt::format("{:.3f} s", report.build_seconds));
}

}  // namespace ferrule
