// A table's rows as a model's inputs, a batch at a time.
#pragma once

#include "ferrule/table.h"
#include "formats/csv/table.h"

namespace ferrule::tools {

/// The names in a JSON list or in a line of CSV.
std::vector<std::string> parse_names(const std::string& list);

class TableBatches {
 public:
  /// The table feeds `inputs`, each of which takes some columns.
  TableBatches(const std::string& path, const std::vector<const ValueInfo*>& inputs,
               const Metadata& metadata, const TableOptions& options, csv::Notice notice);

  /// What a row's line of predictions needs beside the model's outputs.
  struct Row {
    int64_t line;
    /// The number of empty rows just above this one. They are not run.
    int64_t empty_rows_before;
    std::vector<std::string> kept;
  };

  std::vector<std::string> kept_names() const { return table_->kept_names(); }

  /// Reads the next batch. False at the end.
  bool next();
  const std::vector<Row>& rows() const { return rows_; }

  /// Sets the inputs to `count` rows of the batch, and returns their batch size. If the model's
  /// minimum batch size is larger, the last row is repeated as padding.
  int64_t fill(int64_t first, int64_t count, Values& inputs) const;

 private:
  struct Feed {
    std::string name;
    /// The shape and number of columns of one row. A width of 0 takes all of the table's columns.
    Shape shape;
    int64_t width;
    bool has_batch_axis;
    DataType type;
    /// A batch of float64, int64 or strings.
    Tensor cells;
  };

  void add_feed(const ValueInfo& input);
  csv::Request request_for(const Metadata& metadata, const TableOptions& options) const;
  void read_cell(Feed& feed, int64_t element, size_t column);

  std::vector<Feed> feeds_;
  int64_t min_rows_ = 1;
  int64_t max_rows_ = 8192;
  std::optional<csv::Table> table_;
  std::vector<Row> rows_;
};

}  // namespace ferrule::tools
