// A table's rows as a model's inputs, a batch at a time.
#pragma once

#include "cli/arguments.h"
#include "ferrule/engine.h"
#include "formats/csv/table.h"

namespace ferrule::cli {

class TableBatches {
 public:
  /// The table feeds `inputs`, each of which takes some columns.
  TableBatches(const std::string& path, const std::vector<const ValueInfo*>& inputs,
               const Metadata& metadata, const Arguments& arguments);

  /// What a row's line of predictions needs beside the model's outputs.
  struct Row {
    int64_t line;
    /// The rows without values just above it, which the model does not see.
    int64_t empty_rows_before;
    std::vector<std::string> kept;
  };

  std::vector<std::string> kept_names() const { return table_->kept_names(); }

  /// Reads the next batch. False at the end.
  bool next();
  const std::vector<Row>& rows() const { return rows_; }

  /// Sets the inputs to so many of its rows. Returns the rows that they have, which for a model
  /// with a least batch size may be more: the last is then repeated.
  int64_t fill(int64_t first, int64_t count, Values& inputs) const;

 private:
  struct Feed {
    std::string name;
    /// Of one row. A width of 0 is whatever the table has.
    Shape shape;
    int64_t width;
    bool has_batch_axis;
    DataType type;
    /// A batch of float64, int64 or strings.
    Tensor cells;
  };

  void add_feed(const ValueInfo& input);
  csv::Wanted wanted_columns(const Metadata& metadata, const Arguments& arguments) const;
  void read_cell(Feed& feed, int64_t element, size_t column);

  std::vector<Feed> feeds_;
  int64_t fewest_rows_ = 1;
  int64_t most_rows_ = 8192;
  std::optional<csv::Table> table_;
  std::vector<Row> rows_;
};

}  // namespace ferrule::cli
