// The commands that look at a run's tensors: dump and compare.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/byte_size.h"
#include "base/convert.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "cli/text.h"
#include "engine/access.h"
#include "tools/compare/compare.h"
#include "tools/models.h"

namespace ferrule::cli {
namespace {

using tools::Comparison;

/// A run, and the limits on its inputs.
struct Subject {
  std::unique_ptr<tools::Run> run;
  engine::Signature signature;
  BuildOptions options;
};

/// A model runs plainly, unless it is to be built.
Subject open_subject(const std::string& path, const Arguments& arguments, bool builds) {
  engine::Source source(path);
  if (source.engine_file() == nullptr && !builds) {
    auto run = std::make_unique<tools::ReferenceRun>(tools::model_in(source), path);
    const engine::Signature signature = run->signature();
    return {std::move(run), signature};
  }
  const Engine engine = open_engine(std::move(source), arguments);
  const engine::Core& core = EngineAccess::core(engine);
  return {std::make_unique<tools::EngineRun>(engine), core.signature(), core.options()};
}

/// From files, else from a dump, else made up.
Values inputs_for(const Subject& subject, const Arguments& arguments,
                  const tools::Dump* dump = nullptr) {
  Values values = read_inputs(subject.signature, arguments);
  for (const auto* list : {&subject.signature.inputs, &subject.signature.inputs_with_defaults}) {
    for (const auto& [name, type] : *list) {
      if (dump == nullptr || values.contains(name)) continue;
      const Value value = dump->find(name);
      if (!value.is_tensor()) {
        require(list != &subject.signature.inputs || type.optional,
                "the dump lacks the input \"{}\". Give it with --input", name);
        continue;
      }
      // An .npy file holds the types that NumPy lacks in wider ones.
      const bool was_widened = type.element_type >= DataType::BFloat16;
      values[name] = was_widened ? converted(value.tensor(), type.element_type) : value.tensor();
    }
  }
  if (dump == nullptr)
    fill_inputs(subject.signature, subject.options, subject.run->name(), arguments, values);
  return values;
}

/// So that made-up inputs suit both.
void take_fixed_sizes(const engine::Signature& from, engine::Signature& to) {
  for (ValueInfo& input : to.inputs) {
    const auto other = std::ranges::find(from.inputs, input.name, &ValueInfo::name);
    if (other == from.inputs.end() || !other->type.shape) continue;
    auto& axes = input.type.shape;
    if (!axes) axes = other->type.shape;
    for (size_t i = 0; axes->size() == other->type.shape->size() && i < axes->size(); ++i) {
      if (!(*axes)[i].size) (*axes)[i].size = (*other->type.shape)[i].size;
    }
  }
}

std::string maker_of(const ir::Variable& tensor) {
  return tensor.producer() == nullptr ? "no node" : tensor.producer()->describe();
}

Json node_json(const ir::Node* node) {
  return node == nullptr ? Json() : Json{{"name", node->name}, {"operator", node->op_type}};
}

Json row_json(const Comparison::Row& row) {
  const bool is_number = row.difference.reason.empty();
  return {{"tensor", row.tensor->name()},
          {"node", node_json(row.tensor->producer())},
          {"type", row.type},
          {"absolute_error", is_number ? Json(row.difference.absolute) : Json()},
          {"relative_error", is_number ? Json(row.difference.relative) : Json()},
          {"reason", is_number ? Json() : Json(row.difference.reason)},
          {"differs", row.parts}};
}

void print_comparison_json(const Comparison& comparison) {
  Json json{
      {"first", Json()}, {"tensors", Json::array()}, {"unmatched_outputs", comparison.unmatched()}};
  for (const Comparison::Row& row : comparison.rows()) json["tensors"].push_back(row_json(row));
  if (const Comparison::Row* first = comparison.first_to_diverge()) {
    json["first"] = row_json(*first);
    for (const ir::Node* node : comparison.suspects())
      json["first"]["suspects"].push_back(node_json(node));
    json["first"]["clues"] = comparison.clues();
  }
  print_json(json);
}

/// Without `all`, a long list keeps only the outputs and the neighbours of the first to part.
void print_rows(const Comparison& comparison, bool all) {
  constexpr ptrdiff_t kLong = 40;
  constexpr ptrdiff_t kNear = 5;
  const auto& rows = comparison.rows();
  const Comparison::Row* first = comparison.first_to_diverge();
  fmt::print("  {:>9} {:>9}  tensor\n", "relative", "absolute");
  size_t skipped = 0;
  const auto end_gap = [&] {
    if (skipped > 0) fmt::print("  {:19}  ({} more, which --all lists)\n", "", skipped);
    skipped = 0;
  };
  for (const Comparison::Row& row : rows) {
    if (!all && std::ssize(rows) > kLong && !row.tensor->is_output() &&
        (first == nullptr || std::abs(&row - first) > kNear)) {
      ++skipped;
      continue;
    }
    end_gap();
    const ir::Node* node = row.tensor->producer();
    fmt::print("{} {:9.2e} {:9.2e}  {}: {}{}\n", row.parts ? '!' : ' ', row.difference.relative,
               row.difference.absolute, row.tensor->name(), row.type,
               node == nullptr ? "" : ", from " + node->op_type);
  }
  end_gap();
}

void print_comparison(const Comparison& comparison, bool all) {
  constexpr size_t kMostNamed = 12;
  print_rows(comparison, all);
  const Comparison::Row* first = comparison.first_to_diverge();
  if (first == nullptr) {
    const auto worst = std::ranges::max(comparison.rows(), {},
                                        [](const auto& row) { return row.difference.relative; });
    fmt::print("\nAll {} tensors agree. The largest error is {:.2g}, in \"{}\".\n",
               comparison.rows().size(), worst.difference.relative, worst.tensor->name());
    return;
  }
  fmt::print("\nThe first to part is \"{}\", from {}. It differs{}.\n", first->tensor->name(),
             maker_of(*first->tensor), first->difference.text());
  const std::vector<const ir::Node*> suspects = comparison.suspects();
  if (suspects.size() > 1) {
    fmt::print("The cause is in these {} nodes, between which nothing can be compared:\n",
               suspects.size());
    for (size_t i = 0; i < suspects.size(); ++i) {
      if (all || i <= kMostNamed)
        fmt::print("  {}\n", !all && i == kMostNamed ? "..." : suspects[i]->describe());
    }
  }
  for (const std::string& clue : comparison.clues()) fmt::print("Note that {}.\n", clue);
}

void report_comparison(const Comparison& comparison, const Arguments& arguments) {
  for (const std::string& name : comparison.unmatched()) {
    print_notice(fmt::format("the output \"{}\" is on one side only, and is not compared.", name));
  }
  arguments.json ? print_comparison_json(comparison) : print_comparison(comparison, arguments.all);
  const Comparison::Row* first = comparison.first_to_diverge();
  if (first == nullptr) return;
  std::string saved;
  if (!arguments.output.empty()) {
    const std::string tensors = std::filesystem::path(arguments.output).replace_extension(".npz");
    comparison.save_suspects(arguments.output, tensors);
    saved = fmt::format(" That part is saved as {}, with its inputs and the expected result in {}.",
                        arguments.output, tensors);
  }
  throw FoundDifference(
      fmt::format("The two differ from {} on.{}", maker_of(*first->tensor), saved));
}

void refuse_to_overwrite_subjects(const Arguments& arguments) {
  if (arguments.output.empty()) return;
  std::filesystem::path output = arguments.output;
  if (output.extension() == ".npz")
    throw UsageError("-o names an ONNX file; the .npz goes beside it");
  refuse_to_overwrite(output, arguments);
  refuse_to_overwrite(output.replace_extension(".npz"), arguments);
  refuse_other_kind(output, Output::Arrays);
}

}  // namespace

void dump_command(const Arguments& arguments) {
  refuse_other_kind(arguments.output_dir + "/index.json", Output::Text);
  const Subject subject = open_subject(arguments.model, arguments, !arguments.device.empty());
  const Values inputs = inputs_for(subject, arguments);
  tools::DumpSize size;
  run_with_advice(inputs, arguments.inputs.empty(),
                  [&] { size = tools::dump(*subject.run, inputs, arguments.output_dir); });
  if (arguments.json) {
    print_json({{"tensors", size.tensors}, {"bytes", size.bytes}});
  } else {
    fmt::print("{} tensors ({}) are in {}, and listed in its index.json.\n", size.tensors,
               format_bytes(size.bytes), arguments.output_dir);
  }
}

void compare_command(const Arguments& arguments) {
  refuse_to_overwrite_subjects(arguments);
  const tools::CompareOptions options{arguments.tolerance, arguments.only_outputs};
  std::string first = arguments.model;
  std::string second = arguments.other;
  if (tools::Dump::is_at(second)) std::swap(first, second);
  if (second.empty() ? tools::Dump::is_at(first) : tools::Dump::is_at(second)) {
    throw UsageError("a dump is compared with a model or an engine");
  }
  Subject actual = open_subject(second.empty() ? first : second, arguments,
                                second.empty() || !arguments.device.empty());
  if (tools::Dump::is_at(first)) {
    const tools::Dump dump(first);
    report_comparison({dump, *actual.run, inputs_for(actual, arguments, &dump), options},
                      arguments);
    return;
  }
  Arguments for_first = arguments;
  for_first.device.clear();
  const std::unique_ptr<tools::Run> expected =
      second.empty() ? std::make_unique<tools::ReferenceRun>(actual.run->model(), first)
                     : open_subject(first, for_first, /*builds=*/false).run;
  take_fixed_sizes(expected->signature(), actual.signature);
  const Values inputs = inputs_for(actual, arguments);
  std::optional<Comparison> comparison;
  run_with_advice(inputs, arguments.inputs.empty(),
                  [&] { comparison.emplace(*expected, *actual.run, inputs, options); });
  if (comparison) report_comparison(*comparison, arguments);
}

}  // namespace ferrule::cli
