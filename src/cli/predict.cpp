#include "cli/predict.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "base/check.h"
#include "base/files.h"
#include "cli/outputs.h"
#include "cli/text.h"
#include "ferrule/table.h"
#include "tools/tabular/batches.h"

namespace ferrule::cli {
namespace {

void print_predictions(std::string_view lines) {
  if (std::fwrite(lines.data(), 1, lines.size(), stdout) != lines.size() ||
      std::fflush(stdout) != 0) {
    fail(ErrorKind::File, "cannot write to standard output");
  }
}

}  // namespace

void predict_table(const Engine& engine, const InputFile& table, Values inputs,
                   const Arguments& arguments) {
  TableOptions options{.columns = tools::parse_names(arguments.columns),
                       .header = arguments.has_header,
                       .decimal = arguments.decimal.empty() ? '\0' : arguments.decimal[0],
                       .separator = arguments.separator,
                       .skip_lines = arguments.skip_lines,
                       .encoding = arguments.encoding,
                       .input = table.input != nullptr ? table.input->name : "",
                       .inputs = std::move(inputs),
                       .notice = print_notice};
  for (const std::string& list : arguments.keep) {
    std::ranges::move(tools::parse_names(list), std::back_inserter(options.keep));
  }
  if (arguments.output_dir.empty())
    return score_table(engine, table.path, options, print_predictions);

  const std::string output = std::filesystem::path(arguments.output_dir) / "predictions.csv";
  Arguments reading = arguments;
  reading.inputs.push_back(table.path);
  refuse_to_overwrite(output, reading);
  refuse_other_kind(output, Output::Text);
  make_folder(arguments.output_dir);
  score_table_to_file(engine, table.path, output, options);
}

}  // namespace ferrule::cli
