#include "cli/predict.h"

#include <fmt/format.h>

#include <cstdio>
#include <filesystem>

#include "base/files.h"
#include "cli/table_batches.h"
#include "cli/text.h"
#include "engine/access.h"

namespace ferrule::cli {
namespace {

/// Turns batches of outputs into lines of CSV, under one header.
class PredictionWriter {
 public:
  PredictionWriter(const Engine& engine, const std::string& folder) : outputs_(engine.outputs()) {
    if (folder.empty()) return;
    make_folder(folder);
    file_.emplace(std::filesystem::path(folder) / "predictions.csv");
  }

  /// The results are of `rows` rows, of which the first are those of `lines`.
  void write(const Values& results, int64_t rows, std::span<const int64_t> lines) {
    std::vector<const Value*> values;
    std::string header;
    for (const ValueInfo& output : outputs_) {
      add_names(output.name, *values.emplace_back(&results.at(output.name)), rows, header);
    }
    require(!header.empty(), "the model gives nothing to write");
    header.back() = '\n';
    std::string text = header_.empty() ? header_ = header : "";
    require(header == header_, "from line {} on, the model's outputs have other columns", lines[0]);
    for (int64_t row = 0; row < std::ssize(lines); ++row) {
      bool has_nan = false;
      for (const Value* value : values) {
        const Tensor& tensor = value->is_tensor() ? value->tensor() : value->items()[row].values();
        const int64_t width = value->is_tensor() ? tensor.size() / rows : tensor.size();
        for (int64_t i = 0, first = value->is_tensor() ? row * width : 0; i < width; ++i) {
          const std::string cell = element_text(tensor, first + i);
          const bool is_text = tensor.type() == DataType::String;
          const bool is_nan = !is_text && cell.ends_with("nan");
          has_nan |= is_nan;
          text += is_text ? csv::as_cell(cell) : is_nan ? "nan" : cell;
          text += ',';
        }
      }
      text.back() = '\n';
      if (has_nan && nan_rows_++ == 0) first_nan_line_ = lines[row];
    }
    if (file_) return file_->write(bytes_of(text));
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() ||
        std::fflush(stdout) != 0) {
      fail(ErrorKind::File, "cannot write to standard output");
    }
  }

  void finish() {
    require(!header_.empty(), "it has a header, but no rows");
    if (file_) file_->commit();
    if (nan_rows_ == 0) return;
    print_notice(
        fmt::format("the results of {} hold NaN, first at line {}, and a label beside that means "
                    "nothing. The model may not take missing values.",
                    counted(nan_rows_, "row"), first_nan_line_));
  }

 private:
  static void add_names(const std::string& name, const Value& value, int64_t rows,
                        std::string& header) {
    const auto add = [&](const std::string& part) {
      header += csv::as_cell(part.empty() ? name : name + "_" + part) + ',';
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
  std::string header_;
  int64_t nan_rows_ = 0;
  int64_t first_nan_line_ = 0;
};

/// After a batch has failed: throws the error of the first row that fails alone, if any does.
void blame_row(const Engine& engine, const TableBatches& batches, Values inputs) {
  for (int64_t row = 0; row < std::ssize(batches.lines()); ++row) {
    batches.fill(row, 1, inputs);
    try {
      engine.run(inputs);
    } catch (const Error& error) {
      rethrow_with_context(error, fmt::format("line {}", batches.lines()[row]));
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
  PredictionWriter writer(engine, arguments.output_dir);
  try {
    TableBatches batches(table.path, fed, engine.metadata(), arguments);
    while (batches.next()) {
      const int64_t rows = batches.fill(0, std::ssize(batches.lines()), inputs);
      Values results;
      try {
        results = engine.run(inputs);
      } catch (const Error&) {
        blame_row(engine, batches, inputs);
        throw;
      }
      writer.write(results, rows, batches.lines());
    }
    writer.finish();
  } catch (const Error& error) {
    rethrow_with_context(error, table.path == "-" ? "standard input" : table.path);
  }
}

}  // namespace ferrule::cli
