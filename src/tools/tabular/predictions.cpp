#include "tools/tabular/predictions.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/check.h"
#include "base/convert.h"
#include "base/data_type.h"

namespace ferrule::tools {
namespace {

/// Appends the names of an output's columns.
void add_column_names(const std::string& name, const Value& value, int64_t rows,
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

}  // namespace

std::string element_text(const Tensor& tensor, int64_t index) {
  switch (tensor.type()) {
    case DataType::String:
      return tensor.data<std::string>()[index];
    case DataType::Float64:
      return fmt::to_string(tensor.data<double>()[index]);
    case DataType::UInt64:
      return fmt::to_string(tensor.data<uint64_t>()[index]);
    default:
      return is_floating(tensor.type()) ? fmt::to_string(element_as<float>(tensor, index))
                                        : fmt::to_string(element_as<int64_t>(tensor, index));
  }
}

void PredictionWriter::write(const Values& results, int64_t rows, const TableBatches& batch) {
  std::vector<const Value*> values;
  std::vector<std::string> names;
  for (const ValueInfo& output : outputs_) {
    add_column_names(output.name, *values.emplace_back(&results.at(output.name)), rows, names);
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

void PredictionWriter::finish(const csv::Notice& notice) const {
  require(!names_.empty(), "it has a header, but no rows");
  if (nan_rows_ == 0) return;
  notice(
      fmt::format("the results of {} row{} hold NaN, first at line {}, and a label beside that "
                  "means nothing. The model may not take missing values.",
                  nan_rows_, nan_rows_ == 1 ? "" : "s", first_nan_line_));
}

void PredictionWriter::start(const std::vector<std::string>& names, std::vector<std::string> kept) {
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
  // Most readers skip an empty line, so a single empty cell is quoted.
  const size_t columns = kept.size() + names.size();
  empty_line_ = (columns == 1 ? "\"\"" : std::string(columns - 1, ',')) + '\n';
}

void PredictionWriter::add_empty_lines(int64_t count) {
  constexpr size_t kMostHeld = size_t{1} << 20;
  for (; count > 0; --count) {
    text_ += empty_line_;
    if (text_.size() > kMostHeld) flush();
  }
}

bool PredictionWriter::add_cells(const Value& value, int64_t row, int64_t rows) {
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

void PredictionWriter::flush() {
  sink_(text_);
  text_.clear();
}

}  // namespace ferrule::tools
