#include "cli/predict.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "base/files.h"
#include "cli/outputs.h"
#include "cli/table_batches.h"
#include "cli/text.h"
#include "engine/access.h"

namespace ferrule::cli {
namespace {

std::string predictions_path(const std::string& folder) {
  return std::filesystem::path(folder) / "predictions.csv";
}

/// Turns batches of outputs into lines of CSV, under one header.
class PredictionWriter {
 public:
  PredictionWriter(const Engine& engine, const std::string& folder) : outputs_(engine.outputs()) {
    if (folder.empty()) return;
    make_folder(folder);
    file_.emplace(predictions_path(folder));
  }

  /// The results are of `rows` rows, of which the first are those of the batch.
  void write(const Values& results, int64_t rows, const TableBatches& batch) {
    std::vector<const Value*> values;
    std::vector<std::string> names;
    for (const ValueInfo& output : outputs_) {
      add_names(output.name, *values.emplace_back(&results.at(output.name)), rows, names);
    }
    require(!names.empty(), "the model gives nothing to write");
    if (names_.empty()) start(names, batch.kept_names());
    require(names == names_, "from line {} on, the model's outputs have other columns",
            batch.rows()[0].line);
    for (int64_t i = 0; i < std::ssize(batch.rows()); ++i) {
      const TableBatches::Row& row = batch.rows()[i];
      add_empty_lines(row.empty_rows_before);
      for (const std::string& cell : row.kept) text_ += csv::as_copied_cell(cell) + ',';
      bool has_nan = false;
      for (const Value* value : values) has_nan |= add_cells(*value, i, rows);
      text_.back() = '\n';
      if (has_nan && nan_rows_++ == 0) first_nan_line_ = row.line;
    }
    flush();
  }

  void finish() {
    require(!names_.empty(), "it has a header, but no rows");
    if (file_) file_->commit();
    if (nan_rows_ == 0) return;
    print_notice(
        fmt::format("the results of {} hold NaN, first at line {}, and a label beside that means "
                    "nothing. The model may not take missing values.",
                    counted(nan_rows_, "row"), first_nan_line_));
  }

 private:
  void start(const std::vector<std::string>& names, std::vector<std::string> kept) {
    names_ = names;
    for (std::string& name : kept) {
      // Most readers would lose one of two columns that have the same name.
      const auto is_taken = [&] {
        return std::ranges::count(names, name) > 0 || std::ranges::count(kept, name) > 1;
      };
      while (is_taken()) name.insert(0, "input_");
      text_ += csv::as_copied_cell(name) + ',';
    }
    for (const std::string& name : names) text_ += csv::as_cell(name) + ',';
    text_.back() = '\n';
    // Most readers skip an empty line, so a lone empty cell has quotes.
    const size_t columns = kept.size() + names.size();
    empty_line_ = (columns == 1 ? "\"\"" : std::string(columns - 1, ',')) + '\n';
  }

  void add_empty_lines(int64_t count) {
    constexpr size_t kMostHeld = size_t{1} << 20;
    for (; count > 0; --count) {
      text_ += empty_line_;
      if (text_.size() > kMostHeld) flush();
    }
  }

  /// Adds one of an output's `rows` rows. Returns whether it holds NaN.
  bool add_cells(const Value& value, int64_t row, int64_t rows) {
    const Tensor& tensor = value.is_tensor() ? value.tensor() : value.items()[row].values();
    const int64_t width = value.is_tensor() ? tensor.size() / rows : tensor.size();
    const bool is_text = tensor.type() == DataType::String;
    bool has_nan = false;
    for (int64_t i = 0, first = value.is_tensor() ? row * width : 0; i < width; ++i) {
      const std::string cell = element_text(tensor, first + i);
      const bool is_nan = !is_text && cell.ends_with("nan");
      has_nan |= is_nan;
      text_ += is_text ? csv::as_cell(cell) : is_nan ? "nan" : cell;
      text_ += ',';
    }
    return has_nan;
  }

  void flush() {
    if (file_) {
      file_->write(bytes_of(text_));
    } else if (std::fwrite(text_.data(), 1, text_.size(), stdout) != text_.size() ||
               std::fflush(stdout) != 0) {
      fail(ErrorKind::File, "cannot write to standard output");
    }
    text_.clear();
  }

  static void add_names(const std::string& name, const Value& value, int64_t rows,
                        std::vector<std::string>& names) {
    const auto add = [&](const std::string& part) {
      names.push_back(part.empty() ? name : name + "_" + part);
    };
    if (value.is_tensor()) {
      const Tensor& tensor = value.tensor();
      if (rows == 1 || (tensor.rank() > 0 && tensor.shape()[0] == rows)) {
        const int64_t width = tensor.size() / rows;
        for (int64_t i = 0; i < width; ++i) add(width == 1 ? "" : std::to_string(i));
        return;
      }
    } else if (value.kind() == Value::Kind::Sequence && std::ssize(value.items()) == rows &&
               value.items()[0].kind() == Value::Kind::Map) {
      const Tensor& keys = value.items()[0].keys();
      for (int64_t i = 0; i < keys.size(); ++i) add(element_text(keys, i));
      return;
    }
    fail(R"(the output "{}" has no part for each row, so it cannot be written as CSV)", name);
  }

  const std::vector<ValueInfo>& outputs_;
  std::optional<AtomicFile> file_;
  /// Of the outputs' columns; empty before the first batch.
  std::vector<std::string> names_;
  std::string empty_line_;
  /// Not yet written.
  std::string text_;
  int64_t nan_rows_ = 0;
  int64_t first_nan_line_ = 0;
};

/// After a batch has failed: throws the error of the first row that fails alone, if any does.
void blame_row(const Engine& engine, const TableBatches& batches, Values inputs) {
  for (int64_t row = 0; row < std::ssize(batches.rows()); ++row) {
    batches.fill(row, 1, inputs);
    try {
      engine.run(inputs);
    } catch (const Error& error) {
      rethrow_with_context(error, fmt::format("line {}", batches.rows()[row].line));
    }
  }
}

}  // namespace

void predict_table(const Engine& engine, const InputFile& table, const Arguments& arguments) {
  Values inputs = read_inputs(EngineAccess::core(engine).signature(), arguments);
  std::vector<const ValueInfo*> fed;
  for (const ValueInfo& input : engine.inputs()) {
    if (!input.type.optional && !inputs.contains(input.name)) fed.push_back(&input);
  }
  if (table.input != nullptr) fed = {table.input};
  if (!arguments.output_dir.empty()) {
    Arguments reading = arguments;
    reading.inputs.push_back(table.path);
    refuse_to_overwrite(predictions_path(arguments.output_dir), reading);
    refuse_other_kind(predictions_path(arguments.output_dir), Output::Text);
  }
  PredictionWriter writer(engine, arguments.output_dir);
  try {
    TableBatches batches(table.path, fed, engine.metadata(), arguments);
    while (batches.next()) {
      const int64_t rows = batches.fill(0, std::ssize(batches.rows()), inputs);
      Values results;
      try {
        results = engine.run(inputs);
      } catch (const Error&) {
        blame_row(engine, batches, inputs);
        throw;
      }
      writer.write(results, rows, batches);
    }
    writer.finish();
  } catch (const Error& error) {
    rethrow_with_context(error, table.path == "-" ? "standard input" : table.path);
  }
}

}  // namespace ferrule::cli
