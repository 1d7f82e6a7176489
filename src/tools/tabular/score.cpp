#include <fmt/format.h>

#include <cstdio>

#include "base/check.h"
#include "base/files.h"
#include "base/os/console.h"
#include "base/os/folders.h"
#include "engine/access.h"
#include "engine/run/checks.h"
#include "ferrule/table.h"
#include "tools/files/outputs.h"
#include "tools/tabular/predictions.h"

namespace ferrule {
namespace {

void check_table_options(const TableOptions& options) {
  require(options.decimal == 0 || options.decimal == '.' || options.decimal == ',',
          "--decimal must be a point or a comma");
  const char separator = options.separator;
  require(separator == 0 || separator == '\t' ||
              (separator >= ' ' && separator <= '~' && separator != '"'),
          "--separator must be a tab, or a printable ASCII character other than a quote");
  require(options.skip_lines >= 0, "--skip-lines is {}, but must be 0 or more", options.skip_lines);
  require(options.header.value_or(true) || (options.columns.empty() && options.keep.empty()),
          "--no-header excludes --columns and --keep, which name columns of the header");
}

std::vector<const ValueInfo*> inputs_to_feed(const Engine& engine, const TableOptions& options) {
  const engine::Signature& signature = EngineAccess::core(engine).signature();
  // These throw for a name that the model lacks.
  for (const auto& [name, value] : options.inputs) engine::find_input(signature, name);
  if (!options.input.empty()) engine::find_input(signature, options.input);
  std::vector<const ValueInfo*> fed;
  for (const auto* list : {&engine.inputs(), &engine.inputs_with_defaults()}) {
    for (const ValueInfo& input : *list) {
      const bool is_needed =
          list == &engine.inputs() && !input.type.optional && !options.inputs.contains(input.name);
      if (options.input.empty() ? is_needed : input.name == options.input) fed.push_back(&input);
    }
  }
  return fed;
}

/// After a batch has failed, throws the error of the first row that fails alone, if any does.
void blame_row(const Engine& engine, const tools::TableBatches& batches, Values inputs,
               const RunOptions& run) {
  for (int64_t row = 0; row < std::ssize(batches.rows()); ++row) {
    batches.fill(row, 1, inputs);
    try {
      engine.run(inputs, run);
    } catch (const Error& error) {
      rethrow_with_context(error, fmt::format("line {}", batches.rows()[row].line));
    }
  }
}

}  // namespace

std::vector<std::string> parse_column_names(const std::string& list) {
  return tools::parse_names(list);
}

void score_table(const Engine& engine, const std::string& path, const TableOptions& options,
                 const TableSink& sink) {
  check_table_options(options);
  const std::vector<const ValueInfo*> fed = inputs_to_feed(engine, options);
  const csv::Notice notice = [&](const std::string& text) {
    if (options.notice) return options.notice(text);
    os::print(os::Stream::Error, fmt::format("notice: {}\n", text));
  };
  const RunOptions run{.cancel = options.cancel};
  Values inputs = options.inputs;
  tools::PredictionWriter writer(engine.outputs(), sink);
  try {
    tools::TableBatches batches(
        path, fed, engine.metadata(), options,
        [&](const std::string& text) { notice(fmt::format("{}: {}.", path, text)); });
    while (batches.next()) {
      // A model with no steps never polls for cancellation itself.
      if (run.cancel && run.cancel()) fail(ErrorKind::Cancelled, "the scoring was cancelled");
      const int64_t rows = batches.fill(0, std::ssize(batches.rows()), inputs);
      Values results;
      try {
        results = engine.run(inputs, run);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::Cancelled) blame_row(engine, batches, inputs, run);
        throw;
      }
      writer.write(results, rows, batches);
    }
    writer.finish(notice);
  } catch (const Error& error) {
    rethrow_with_context(error, path == "-" ? "standard input" : path);
  }
}

void score_table_to_file(const Engine& engine, const std::string& path, const std::string& output,
                         const TableOptions& options) {
  require(!os::is_same_file(path, output),
          "{} is the table itself. Choose another path for the predictions", output);
  tools::guard_output(output, OutputType::Text,
                      {.models = {EngineAccess::core(engine).source().name()}});
  AtomicFile file(output);
  score_table(engine, path, options, [&](std::string_view lines) { file.write(bytes_of(lines)); });
  file.commit();
}

}  // namespace ferrule
