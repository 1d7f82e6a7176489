#include "engine/build/batched_samples.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/names.h"
#include "base/tensors.h"
#include "engine/run/checks.h"

namespace ferrule::engine {
namespace {

/// An input's value, seen as `count` samples of one shape.
struct Batch {
  int64_t count = 1;
  Shape shape;
};

/// How a value that is too large for one sample must be split.
std::optional<Batch> forced_batch(const Shape& shape, const std::vector<Axis>& axes) {
  if (shape.empty() || fits(shape, axes)) return std::nullopt;
  if (const Shape inner = std::span(shape).subspan(1); fits(inner, axes)) {
    return Batch{shape[0], inner};
  }
  if (shape.size() != axes.size()) return std::nullopt;
  Shape one = shape;
  one[0] = std::max<int64_t>(axes[0].size.value_or(axes[0].min.value_or(1)), 1);
  if (shape[0] % one[0] != 0 || !fits(one, axes)) return std::nullopt;
  return Batch{shape[0] / one[0], one};
}

/// A split into one sample for each index along axis 0, if the model allows that.
std::optional<Batch> possible_batch(const Shape& shape, const std::vector<Axis>& axes) {
  if (shape.empty()) return std::nullopt;
  Shape one = shape;
  one[0] = 1;
  return fits(one, axes) ? std::optional(Batch{shape[0], one}) : std::nullopt;
}

bool is_called_batch(const Axis& axis) {
  const std::string name = lower_case(axis.name);
  return name == "n" || name == "b" || name.find("batch") != std::string::npos;
}

/// The inputs that hold several samples, and how they split. The other inputs go with every sample.
std::map<std::string, Batch> find_batches(const Values& entry, bool is_batch,
                                          const Signature& signature) {
  std::map<std::string, Batch> forced;
  std::map<std::string, Batch> possible;
  bool has_rows = false;
  for (const ValueInfo& input : signature.inputs) {
    const auto found = entry.find(input.name);
    if (found == entry.end() || !found->second.is_tensor() || !input.type.shape) continue;
    const Shape& shape = found->second.tensor().shape();
    const std::vector<Axis>& axes = *input.type.shape;
    if (const auto batch = forced_batch(shape, axes)) {
      forced[input.name] = *batch;
    } else if (const auto rows = possible_batch(shape, axes); rows && !axes[0].size) {
      possible[input.name] = *rows;
      has_rows |= shape.size() > 1 || is_called_batch(axes[0]);
      is_batch |= is_called_batch(axes[0]);
    }
  }
  if (forced.empty()) {
    const auto is_as_first = [&](const auto& each) {
      return each.second.count == possible.begin()->second.count;
    };
    return is_batch && has_rows && std::ranges::all_of(possible, is_as_first) ? possible : forced;
  }
  const auto [first, batch] = *forced.begin();
  for (const auto& [name, other] : forced) {
    require(other.count == batch.count, R"(input "{}" holds {} samples, but input "{}" holds {})",
            first, batch.count, name, other.count);
  }
  for (const auto& each : possible) {
    if (each.second.count == batch.count) forced.insert(each);
  }
  return forced;
}

Tensor sample_of(const Tensor& whole, const Batch& batch, int64_t index) {
  const int64_t offset = index * element_count(batch.shape);
  const auto* start = static_cast<const std::byte*>(whole.raw_data());
  return Tensor::view(whole.type(), batch.shape,
                      const_cast<std::byte*>(start) + offset * element_size(whole.type()),
                      TensorAccess::owner(whole));
}

void check_finite(const std::string& name, const Value& value) {
  if (value.kind() == Value::Kind::Sequence) {
    for (const Value& item : value.items()) check_finite(name, item);
  }
  if (!value.is_tensor() || !is_floating(value.tensor().type())) return;
  const Tensor doubles = converted(value.tensor(), DataType::Float64);
  const std::span numbers(doubles.data<double>(), doubles.size());
  const auto bad = std::ranges::find_if(numbers, [](double x) { return !std::isfinite(x); });
  if (bad == numbers.end()) return;
  fail("input \"{}\" is not finite: its element {} is {}. Mend the sample, or leave it out", name,
       bad - numbers.begin(), *bad);
}

void check_sample(const Values& sample, const Signature& signature, const BuildOptions& options) {
  std::vector<Value> fed(signature.inputs.size());
  for (const auto& [name, value] : sample) {
    const size_t index = find_input(signature, name);
    require(index < fed.size(),
            "input \"{}\" has a default, which the engine is built with. Leave it out", name);
    if (value.kind() == Value::Kind::None) continue;
    check_input(signature.inputs[index], value, options, "the model");
    check_finite(name, value);
    fed[index] = value;
  }
  check_all_fed(signature, fed);
}

}  // namespace

std::vector<Values> samples_in(const Values& entry, bool is_alone, const Signature& signature,
                               const BuildOptions& options) {
  require(!entry.empty() || signature.inputs.empty(), "it is empty");
  const auto is_empty = [](const auto& each) {
    return each.second.is_tensor() && each.second.tensor().size() == 0;
  };
  for (const auto& [name, value] : entry) {
    if (!value.is_tensor()) continue;
    const Tensor& tensor = value.tensor();
    require(!tensor.is_on_device(), "input \"{}\" is on a GPU. Copy it to the host", name);
    // An empty tensor is allowed beside others, since it may be a decoder's KV cache at its first
    // step.
    require(tensor.size() > 0 || (tensor.shape()[0] > 0 && !std::ranges::all_of(entry, is_empty)),
            "input \"{}\" is empty: its shape is {}", name, tensor.shape());
  }
  const auto batches = find_batches(entry, is_alone || options.max_batch, signature);
  const int64_t count = batches.empty() ? 1 : batches.begin()->second.count;
  std::vector<Values> samples;
  for (int64_t i = 0; i < count; ++i) {
    Values& sample = samples.emplace_back(entry);
    for (const auto& [name, batch] : batches) {
      sample[name] = sample_of(entry.at(name).tensor(), batch, i);
    }
    try {
      check_sample(sample, signature, options);
    } catch (const Error& error) {
      if (count == 1) throw;
      rethrow_with_context(error, fmt::format("sample {} of its {}", i, count));
    }
  }
  return samples;
}

std::vector<Values> unbatched_samples(std::span<const Values> entries, const Signature& signature,
                                      const BuildOptions& options) {
  std::vector<Values> samples;
  for (size_t i = 0; i < entries.size(); ++i) {
    try {
      const auto more = samples_in(entries[i], entries.size() == 1, signature, options);
      samples.insert(samples.end(), more.begin(), more.end());
    } catch (const Error& error) {
      rethrow_with_context(error, fmt::format("calibrate[{}]", i));
    }
  }
  return samples;
}

}  // namespace ferrule::engine
