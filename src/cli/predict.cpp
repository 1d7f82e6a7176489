#include "cli/predict.h"

#include <algorithm>
#include <cstdio>

#include "base/check.h"
#include "base/files.h"
#include "base/os/console.h"
#include "base/os/folders.h"
#include "cli/outputs.h"
#include "cli/text.h"
#include "ferrule/table.h"

namespace ferrule::cli {
namespace {

void print_predictions(std::string_view lines) {
  os::print(os::Stream::Output, lines);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail(ErrorKind::File, "cannot write to standard output");
  }
}

bool is_table(const std::string& path) {
  const std::string name = lower_case(path);
  return name == "-" || name.ends_with(".csv") || name.ends_with(".tsv") || name.ends_with(".txt");
}

}  // namespace

std::optional<InputFile> take_table(const Engine& engine, Arguments& arguments) {
  std::optional<InputFile> table;
  std::erase_if(arguments.inputs, [&](const std::string& argument) {
    InputFile file = parse_input_file(engine, argument);
    if (!is_table(file.path)) return false;
    if (table) throw UsageError("only one input may be a table: put their columns side by side");
    table = std::move(file);
    return true;
  });
  return table;
}

void predict_table(const Engine& engine, const InputFile& table, Values inputs,
                   const Arguments& arguments) {
  TableOptions options{.columns = parse_column_names(arguments.columns),
                       .header = arguments.has_header,
                       .decimal = arguments.decimal.empty() ? '\0' : arguments.decimal[0],
                       .separator = arguments.separator,
                       .skip_lines = arguments.skip_lines,
                       .encoding = arguments.encoding,
                       .input = table.input,
                       .inputs = std::move(inputs),
                       .notice = print_notice};
  for (const std::string& list : arguments.keep) {
    std::ranges::move(parse_column_names(list), std::back_inserter(options.keep));
  }
  if (arguments.output_dir.empty())
    return score_table(engine, table.path, options, print_predictions);

  const std::string output = os::joined_path(arguments.output_dir, "predictions.csv");
  Arguments reading = arguments;
  reading.inputs.push_back(table.path);
  refuse_to_overwrite(output, reading);
  refuse_other_type(output, Output::Text);
  make_folder(arguments.output_dir);
  score_table_to_file(engine, table.path, output, options);
}

}  // namespace ferrule::cli
