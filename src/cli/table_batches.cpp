#include "cli/table_batches.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/tensors.h"
#include "cli/json.h"
#include "cli/text.h"

namespace ferrule::cli {
namespace {

/// A JSON list, or a line of CSV.
std::vector<std::string> list_of_names(const std::string& text) {
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (json.is_array() && std::ranges::all_of(json, &Json::is_string)) return json;
  csv::Cursor start;
  csv::Record record;
  csv::read_record(text, /*is_whole=*/true, ',', start, record);
  return record.cells;
}

/// Whether a number comes back from `type`, but for a float's rounding.
template <class T>
bool fits(T number, DataType type) {
  if (type == data_type_of<T>() || (type == DataType::Float32 && std::abs(number) < 1e38))
    return true;
  int64_t narrow = 0;
  T back = 0;
  convert(&number, data_type_of<T>(), &narrow, type, 1);
  convert(&narrow, type, &back, data_type_of<T>(), 1);
  if (is_floating(type)) return std::isfinite(back) == std::isfinite(number);
  return back == number && (number >= 0 || !is_unsigned(type));
}

}  // namespace

TableBatches::TableBatches(const std::string& path, const std::vector<const ValueInfo*>& inputs,
                           const Metadata& metadata, const Arguments& arguments) {
  for (const ValueInfo* input : inputs) add_feed(*input);
  require(!feeds_.empty(), "the model has no input left for it to feed");
  table_.emplace(path, wanted_columns(metadata, arguments), [path](const std::string& text) {
    print_notice(fmt::format("{}: {}.", path, text));
  });
  const auto width = static_cast<int64_t>(table_->width());
  constexpr int64_t kMostCells = 1 << 20;
  most_rows_ = std::max(std::min(most_rows_, kMostCells / width), fewest_rows_);
  for (Feed& feed : feeds_) {
    if (feed.width == 0) feed.shape = {feed.width = width};
    const DataType wide = feed.type == DataType::String ? feed.type
                          : is_floating(feed.type)      ? DataType::Float64
                                                        : DataType::Int64;
    feed.cells = Tensor(wide, {most_rows_, feed.width});
  }
}

void TableBatches::add_feed(const ValueInfo& input) {
  const DataType type = input.type.element_type;
  const auto refuse = [&] {
    fail(R"(a table cannot feed the input "{}", which is {}. Give it in a .npy or .pb file)",
         input.name, to_string(input.type));
  };
  if (input.type.kind != Value::Kind::Tensor ||
      !(is_floating(type) || is_integer(type) || type == DataType::Bool ||
        type == DataType::String)) {
    refuse();
  }
  const std::vector<Axis> axes = input.type.shape.value_or(std::vector<Axis>(2));
  // A list of a fixed size is one sample.
  Feed feed{.name = input.name, .type = type};
  feed.has_batch_axis = axes.size() > 1 || (axes.size() == 1 && !axes[0].size);
  const Axis batch = feed.has_batch_axis ? axes[0] : Axis{1};
  fewest_rows_ = std::max(fewest_rows_, batch.size.value_or(batch.min.value_or(1)));
  most_rows_ = std::min(most_rows_, batch.size.value_or(batch.max.value_or(most_rows_)));
  for (const Axis& axis : std::span(axes).subspan(feed.has_batch_axis ? 1 : 0)) {
    feed.shape.push_back(axis.size.value_or(0));
  }
  feed.width = element_count(feed.shape);
  const bool shares_a_free_width = !feeds_.empty() && (feed.width == 0 || feeds_[0].width == 0);
  if (shares_a_free_width || (feed.width == 0 && feed.shape.size() > 1)) refuse();
  feeds_.push_back(std::move(feed));
}

csv::Wanted TableBatches::wanted_columns(const Metadata& metadata,
                                         const Arguments& arguments) const {
  csv::Wanted wanted{.decimal = arguments.decimal.empty() ? '\0' : arguments.decimal[0],
                     .has_header = arguments.has_header,
                     .encoding = arguments.encoding};
  for (const std::string& list : arguments.keep) {
    std::ranges::move(list_of_names(list), std::back_inserter(wanted.kept));
  }
  for (const Feed& feed : feeds_) {
    wanted.count += feed.width;
    for (int64_t i = 0; i < feed.width; ++i) {
      wanted.names.push_back(feed.width == 1 ? feed.name : fmt::format("{}_{}", feed.name, i));
    }
    wanted.is_text.resize(std::max<size_t>(wanted.count, 1), feed.type == DataType::String);
  }
  if (feeds_.size() > 1) wanted.naming = csv::Wanted::Known;
  const auto fits_model = [&](const std::vector<std::string>& names) {
    return !names.empty() && (wanted.count == 0 || names.size() == wanted.count);
  };
  if (!arguments.columns.empty()) {
    wanted.names = list_of_names(arguments.columns);
    wanted.naming = csv::Wanted::Demanded;
    require(fits_model(wanted.names), "--columns lists {}, but the model takes {}",
            wanted.names.size(), wanted.count);
  } else if (const auto found = metadata.properties.find("feature_names");
             found != metadata.properties.end() && fits_model(list_of_names(found->second))) {
    wanted.names = list_of_names(found->second);
    wanted.naming = csv::Wanted::Known;
  }
  return wanted;
}

void TableBatches::read_cell(Feed& feed, int64_t element, size_t column) {
  const auto keep = [&]<class T>(T number) {
    if (!fits(number, feed.type)) {
      fail("{}: {} is beyond the range of {}", table_->describe(column), number, feed.type);
    }
    feed.cells.data<T>()[element] = number;
  };
  if (feed.type == DataType::String) {
    feed.cells.data<std::string>()[element] = table_->text(column);
  } else if (feed.cells.type() == DataType::Float64) {
    keep(table_->real(column));
  } else {
    keep(table_->integer(column));
  }
}

bool TableBatches::next() {
  rows_.clear();
  while (std::ssize(rows_) < most_rows_ && table_->next()) {
    size_t column = 0;
    for (Feed& feed : feeds_) {
      for (int64_t i = 0; i < feed.width; ++i)
        read_cell(feed, std::ssize(rows_) * feed.width + i, column++);
    }
    rows_.push_back({table_->line(), table_->empty_rows_before(), table_->kept_cells()});
  }
  return !rows_.empty();
}

int64_t TableBatches::fill(int64_t first, int64_t count, Values& inputs) const {
  const int64_t rows = std::max(count, fewest_rows_);
  for (const Feed& feed : feeds_) {
    Shape shape = feed.has_batch_axis ? Shape{rows} : Shape();
    for (const int64_t size : feed.shape) shape.push_back(size);
    Tensor wide = uninitialized(feed.cells.type(), shape);
    for (int64_t row = 0; row < wide.size() / feed.width; ++row) {
      copy_elements(feed.cells, (first + std::min(row, count - 1)) * feed.width, wide,
                    row * feed.width, feed.width);
    }
    inputs[feed.name] = wide.type() == feed.type ? wide : converted(wide, feed.type);
  }
  return rows;
}

}  // namespace ferrule::cli
