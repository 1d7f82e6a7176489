#include "tools/tabular/batches.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/check.h"
#include "base/convert.h"
#include "base/data_type.h"
#include "base/tensors.h"

namespace ferrule::tools {
namespace {

/// The model's property "feature_names", which is a JSON list or a line of CSV.
std::vector<std::string> feature_names(const Metadata& metadata) {
  const auto found = metadata.properties.find("feature_names");
  return found == metadata.properties.end() ? std::vector<std::string>()
                                            : parse_names(found->second);
}

/// Whether `type` can hold the number. A floating-point type may round it.
template <class T>
bool type_holds(T number, DataType type) {
  if (type == data_type_of<T>() || (type == DataType::Float32 && std::abs(number) < 1e38))
    return true;
  int64_t stored = 0;
  T back = 0;
  convert(&number, data_type_of<T>(), &stored, type, 1);
  convert(&stored, type, &back, data_type_of<T>(), 1);
  if (is_floating(type)) return std::isfinite(back) == std::isfinite(number);
  return back == number && (number >= 0 || !is_unsigned(type));
}

}  // namespace

std::vector<std::string> parse_names(const std::string& list) {
  const auto json = nlohmann::json::parse(list, nullptr, /*allow_exceptions=*/false);
  if (json.is_array() && std::ranges::all_of(json, &nlohmann::json::is_string)) return json;
  return csv::split_names(list);
}

TableBatches::TableBatches(const std::string& path, const std::vector<const ValueInfo*>& inputs,
                           const Metadata& metadata, const TableOptions& options,
                           csv::Notice notice) {
  for (const ValueInfo* input : inputs) add_feed(*input);
  require(!feeds_.empty(), "the model has no input left for it to feed");
  table_.emplace(path, request_for(metadata, options), std::move(notice));
  const auto width = static_cast<int64_t>(table_->width());
  constexpr int64_t kMostCells = 1 << 20;
  max_rows_ = std::max(std::min(max_rows_, kMostCells / width), min_rows_);
  for (Feed& feed : feeds_) {
    if (feed.width == 0) feed.shape = {feed.width = width};
    const DataType parsed = feed.type == DataType::String ? feed.type
                            : is_floating(feed.type)      ? DataType::Float64
                                                          : DataType::Int64;
    feed.cells = Tensor(parsed, {max_rows_, feed.width});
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
  // A vector of a fixed size is one sample, not a batch.
  Feed feed{.name = input.name, .type = type};
  feed.has_batch_axis = axes.size() > 1 || (axes.size() == 1 && !axes[0].size);
  const Axis batch = feed.has_batch_axis ? axes[0] : Axis{1};
  min_rows_ = std::max(min_rows_, batch.size.value_or(batch.min.value_or(1)));
  max_rows_ = std::min(max_rows_, batch.size.value_or(batch.max.value_or(max_rows_)));
  for (const Axis& axis : std::span(axes).subspan(feed.has_batch_axis ? 1 : 0)) {
    feed.shape.push_back(axis.size.value_or(0));
  }
  feed.width = element_count(feed.shape);
  const bool shares_a_free_width = !feeds_.empty() && (feed.width == 0 || feeds_[0].width == 0);
  if (shares_a_free_width || (feed.width == 0 && feed.shape.size() > 1)) refuse();
  feeds_.push_back(std::move(feed));
}

csv::Request TableBatches::request_for(const Metadata& metadata,
                                       const TableOptions& options) const {
  csv::Request request{.decimal = options.decimal,
                       .has_header = options.header,
                       .kept = options.keep,
                       .encoding = options.encoding,
                       .separator = options.separator,
                       .skip_lines = options.skip_lines};
  for (const Feed& feed : feeds_) {
    request.count += feed.width;
    for (int64_t i = 0; i < feed.width; ++i) {
      request.names.push_back(feed.width == 1 ? feed.name : fmt::format("{}_{}", feed.name, i));
    }
    request.is_text.resize(std::max<size_t>(request.count, 1), feed.type == DataType::String);
  }
  if (feeds_.size() > 1) request.matching = csv::Request::IfHeader;
  const auto fits_model = [&](const std::vector<std::string>& names) {
    return !names.empty() && (request.count == 0 || names.size() == request.count);
  };
  if (!options.columns.empty()) {
    request.names = options.columns;
    request.matching = csv::Request::Required;
    require(fits_model(request.names), "--columns lists {}, but the model takes {}",
            request.names.size(), request.count);
  } else if (auto names = feature_names(metadata); fits_model(names)) {
    request.names = std::move(names);
    request.matching = csv::Request::IfHeader;
  }
  return request;
}

void TableBatches::read_cell(Feed& feed, int64_t element, size_t column) {
  const auto keep = [&]<class T>(T number) {
    if (!type_holds(number, feed.type)) {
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
  while (std::ssize(rows_) < max_rows_ && table_->next()) {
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
  const int64_t rows = std::max(count, min_rows_);
  for (const Feed& feed : feeds_) {
    Shape shape = feed.has_batch_axis ? Shape{rows} : Shape();
    for (const int64_t size : feed.shape) shape.push_back(size);
    Tensor batch = uninitialized(feed.cells.type(), shape);
    for (int64_t row = 0; row < batch.size() / feed.width; ++row) {
      copy_elements(feed.cells, (first + std::min(row, count - 1)) * feed.width, batch,
                    row * feed.width, feed.width);
    }
    inputs[feed.name] = batch.type() == feed.type ? batch : converted(batch, feed.type);
  }
  return rows;
}

}  // namespace ferrule::tools
