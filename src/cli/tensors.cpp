// The commands that look at a run's tensors: dump and compare.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/byte_size.h"
#include "base/os/folders.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/progress.h"
#include "cli/text.h"

namespace ferrule::cli {
namespace {

const ComparedTensor* first_to_diverge(const Comparison& comparison) {
  return comparison.first ? &comparison.tensors[*comparison.first] : nullptr;
}

Json node_json(const ComparedNode& node) {
  return node.op_type.empty() ? Json() : Json{{"name", node.name}, {"operator", node.op_type}};
}

Json row_json(const ComparedTensor& row) {
  const bool is_number = row.reason.empty();
  return {{"tensor", row.name},
          {"node", node_json(row.producer)},
          {"type", row.type},
          {"absolute_error", is_number ? Json(row.absolute_error) : Json()},
          {"relative_error", is_number ? Json(row.relative_error) : Json()},
          {"reason", is_number ? Json() : Json(row.reason)},
          {"differs", row.diverges}};
}

void print_comparison_json(const Comparison& comparison) {
  Json json{{"first", Json()},
            {"tensors", Json::array()},
            {"unmatched_outputs", comparison.unmatched_outputs}};
  for (const ComparedTensor& row : comparison.tensors) json["tensors"].push_back(row_json(row));
  if (const ComparedTensor* first = first_to_diverge(comparison)) {
    json["first"] = row_json(*first);
    for (const ComparedNode& node : comparison.suspects)
      json["first"]["suspects"].push_back(node_json(node));
    json["first"]["clues"] = comparison.clues;
  }
  print_json(json);
}

/// Without `all`, a long list keeps only the outputs and the neighbours of the first to diverge.
void print_rows(const Comparison& comparison, bool all) {
  constexpr ptrdiff_t kLong = 40;
  constexpr ptrdiff_t kNear = 5;
  const auto& rows = comparison.tensors;
  const ComparedTensor* first = first_to_diverge(comparison);
  print_to_stdout("  {:>9} {:>9}  tensor\n", "relative", "absolute");
  size_t skipped = 0;
  const auto end_gap = [&] {
    if (skipped > 0) print_to_stdout("  {:19}  ({} more, which --all lists)\n", "", skipped);
    skipped = 0;
  };
  for (const ComparedTensor& row : rows) {
    if (!all && std::ssize(rows) > kLong && !row.is_output &&
        (first == nullptr || std::abs(&row - first) > kNear)) {
      ++skipped;
      continue;
    }
    end_gap();
    print_to_stdout("{} {:9.2e} {:9.2e}  {}: {}{}\n", row.diverges ? '!' : ' ', row.relative_error,
                    row.absolute_error, row.name, row.type,
                    row.producer.op_type.empty() ? "" : ", from " + row.producer.op_type);
  }
  end_gap();
}

void print_comparison(const Comparison& comparison, bool all) {
  constexpr size_t kMostNamed = 12;
  print_rows(comparison, all);
  const ComparedTensor* first = first_to_diverge(comparison);
  if (first == nullptr) {
    const auto worst = std::ranges::max(comparison.tensors, {},
                                        [](const auto& row) { return row.relative_error; });
    print_to_stdout("\nAll {} tensors agree. The largest error is {:.2g}, in \"{}\".\n",
                    comparison.tensors.size(), worst.relative_error, worst.name);
    return;
  }
  print_to_stdout("\nThe first to diverge is \"{}\", from {}. It differs{}.\n", first->name,
                  first->producer.description, comparison.difference);
  const std::vector<ComparedNode>& suspects = comparison.suspects;
  if (suspects.size() > 1) {
    print_to_stdout("The cause is in these {} nodes, between which nothing can be compared:\n",
                    suspects.size());
    for (size_t i = 0; i < suspects.size(); ++i) {
      if (all || i <= kMostNamed)
        print_to_stdout("  {}\n", !all && i == kMostNamed ? "..." : suspects[i].description);
    }
  }
  for (const std::string& clue : comparison.clues) print_to_stdout("Note that {}.\n", clue);
}

void report_comparison(const Comparison& comparison, const Arguments& arguments) {
  for (const std::string& name : comparison.unmatched_outputs) {
    print_notice(fmt::format("the output \"{}\" is on one side only, and is not compared.", name));
  }
  arguments.json ? print_comparison_json(comparison) : print_comparison(comparison, arguments.all);
  const ComparedTensor* first = first_to_diverge(comparison);
  if (first == nullptr) return;
  if (comparison.save_error) throw Error(*comparison.save_error);
  std::string saved;
  if (!arguments.output.empty()) {
    const std::string tensors = os::parse_path(arguments.output).replace_extension(".npz").string();
    saved =
        fmt::format(" That subgraph is saved as {}, with its inputs and the expected result in {}.",
                    arguments.output, tensors);
  }
  throw FoundDifference(
      fmt::format("The two differ from {} on.{}", first->producer.description, saved));
}

}  // namespace

void dump_command(const Arguments& arguments) {
  const DumpSize size =
      dump(arguments.model, arguments.output_dir, tool_options(arguments, Progress()));
  if (arguments.json) {
    print_json({{"tensors", size.tensors}, {"bytes", size.bytes}});
  } else {
    print_to_stdout("{} tensors ({}) are in {}, and listed in its index.json.\n", size.tensors,
                    format_bytes(size.bytes), arguments.output_dir);
  }
}

void compare_command(const Arguments& arguments) {
  const Comparison comparison =
      compare(arguments.model, arguments.other, {arguments.only_outputs, arguments.output},
              tool_options(arguments, Progress()));
  report_comparison(comparison, arguments);
}

}  // namespace ferrule::cli
