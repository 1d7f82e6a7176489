// Writing a model's outputs as lines of CSV.
#pragma once

#include "tools/tabular/batches.h"

namespace ferrule::tools {

/// A string as it is, or a number with the fewest digits that round-trip.
std::string element_text(const Tensor& tensor, int64_t index);

/// Turns batches of outputs into lines of CSV, under one header.
class PredictionWriter {
 public:
  PredictionWriter(const std::vector<ValueInfo>& outputs, const TableSink& sink)
      : outputs_(outputs), sink_(sink) {}

  /// The results have `rows` rows: those of the batch, and then any padding.
  void write(const Values& results, int64_t rows, const TableBatches& batch);
  /// Throws if there were no rows, and reports results that hold NaN.
  void finish(const csv::Notice& notice) const;

 private:
  /// Adds the header.
  void start(const std::vector<std::string>& names, std::vector<std::string> kept);
  void add_empty_lines(int64_t count);
  /// Adds one of an output's `rows` rows. Returns whether it holds NaN.
  bool add_cells(const Value& value, int64_t row, int64_t rows);
  void flush();

  const std::vector<ValueInfo>& outputs_;
  const TableSink& sink_;
  /// The names of the outputs' columns; empty before the first batch.
  std::vector<std::string> names_;
  std::string empty_line_;
  /// The lines that have not been passed to the sink yet.
  std::string text_;
  int64_t nan_rows_ = 0;
  int64_t first_nan_line_ = 0;
};

}  // namespace ferrule::tools
