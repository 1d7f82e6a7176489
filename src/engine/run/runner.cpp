#include "engine/run/runner.h"

#include <algorithm>

#include "engine/caches.h"
#include "engine/run/checks.h"
#include "runtime/cache.h"

namespace ferrule::engine {
namespace {

void clear_values(std::vector<Value>& values) { std::fill(values.begin(), values.end(), Value()); }

}  // namespace

Runner::Runner(const Core& core)
    : core_(core),
      inputs_(core.signature().inputs.size() + core.signature().inputs_with_defaults.size()),
      buffers_(core.signature().outputs.size()),
      results_(buffers_.size()),
      states_(core.signature()) {}

void Runner::check_reachable(const Tensor& tensor, std::string_view role,
                             std::string_view name) const {
  if (!tensor.is_on_device()) return;
  const std::string_view fault = core_.program()->backend().fault_in_device_memory(tensor);
  require(fault.empty(), "{} \"{}\" {}", role, name, fault);
}

void Runner::set_input(std::string_view name, Value value) {
  const size_t index = find_input(core_.signature(), name);
  if (value.kind() != Value::Kind::None) {
    check_input(input_at(core_.signature(), index), value, core_.options(), core_.source().name());
  }
  if (value.is_tensor()) check_reachable(value.tensor(), "input", name);
  inputs_[index] = std::move(value);
}

void Runner::set_output(std::string_view name, Tensor buffer) {
  const size_t index = find_output(core_.signature(), name);
  const ValueInfo& output = core_.signature().outputs[index];
  if (buffer.type() != DataType::Undefined &&
      (output.type.kind == Value::Kind::Sequence || output.type.kind == Value::Kind::Map)) {
    fail("output \"{}\" is a {}, so it cannot have a buffer. Leave it unset.", name,
         to_string(output.type));
  }
  check_memory(buffer, "output", output.name);
  check_reachable(buffer, "output", name);
  require(buffer.type() == DataType::Undefined || !states_.keeps_output(index),
          "output \"{}\" is a state, so it cannot have a buffer. Leave it unset.", name);
  buffers_[index] = std::move(buffer);
}

void Runner::keep_state(std::string_view input, std::string_view output) {
  const size_t index = find_output(core_.signature(), output);
  states_.add({find_input(core_.signature(), input), index,
               sliding_window_of(core_.program()->graph(), index)});
  buffers_[index] = {};
}

Value Runner::state(std::string_view input) const {
  const size_t index = find_input(core_.signature(), input);
  require(states_.keeps_input(index), "input \"{}\" is not a state of this context", input);
  const Value& value = inputs_[index];
  // No run writes into a state on a device, so that one can be shared.
  if (!value.is_tensor() || value.tensor().is_on_device()) return value;
  return runtime::dense_copy(value.tensor());
}

void Runner::truncate_state(int64_t length) { states_.truncate(inputs_, length); }

void Runner::reset_state() {
  for (const States::Link& link : states_.links()) inputs_[link.input] = {};
  clear_values(arguments_);
}

void Runner::drop_executor() {
  if (std::exchange(is_captured_, false)) retired_.push_back({program_, std::move(executor_)});
  executor_.reset();
}

void Runner::choose_program() {
  const size_t required = core_.signature().inputs.size();
  const auto is_taken = [&](size_t i) {
    return i < required || inputs_[i].kind() != Value::Kind::None;
  };
  size_t count = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) count += is_taken(i) ? 1 : 0;
  if (executor_ && count == taken_.size() && std::all_of(taken_.begin(), taken_.end(), is_taken)) {
    return;
  }

  drop_executor();
  needs_.reset();
  taken_.clear();
  std::vector<std::string> fed;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!is_taken(i)) continue;
    taken_.push_back(i);
    if (i >= required) fed.push_back(input_at(core_.signature(), i).name);
  }
  arguments_.resize(count);
  program_ = fed.empty() ? core_.program() : core_.program_feeding(fed);
  executor_ = std::make_unique<runtime::Executor>(*program_, core_.pool(),
                                                  core_.options().workspace.value_or(SIZE_MAX));
}

void Runner::with_executor(FunctionRef<void(runtime::Executor&)> action) {
  choose_program();
  for (size_t i = 0; i < taken_.size(); ++i) arguments_[i] = inputs_[taken_[i]];
  // The required inputs come first, so they have the same numbers in both lists.
  states_.start(std::span(arguments_).first(core_.signature().inputs.size()));
  try {
    action(*executor_);
  } catch (const MissingInputs&) {
    throw;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Limit || error.kind() == ErrorKind::Cancelled) throw;
    const std::string hint = like_named_sizes_that_differ(core_.signature(), inputs_);
    if (hint.empty()) throw;
    const std::string_view message = error.what();
    fail(error.kind(), "{}{} {}", message, message.ends_with('.') ? "" : ".", hint);
  }
}

std::optional<Shape> Runner::output_shape(std::string_view name) {
  const size_t index = find_output(core_.signature(), name);
  std::optional<Shape> shape;
  with_executor([&](runtime::Executor& executor) {
    check_all_fed(core_.signature(), arguments_);
    shape = executor.output_shape(arguments_, index);
  });
  return shape;
}

bool Runner::continues_in_place(size_t input, size_t output) const {
  return input < core_.signature().inputs.size() && program_->uses()[input].present == output;
}

void Runner::choose_demands(const std::optional<std::vector<std::string>>& wanted) {
  using runtime::Demand;
  demands_.assign(results_.size(), wanted ? Demand::None : Demand::Value);
  for (size_t i = 0; wanted && i < wanted->size(); ++i) {
    demands_[find_output(core_.signature(), (*wanted)[i])] = Demand::Value;
  }
  for (const auto [input, output, window] : states_.links()) {
    demands_[output] = continues_in_place(input, output) ? Demand::Cache : Demand::Value;
    // A cache may have grown past the build's limits.
    if (!inputs_[input].is_tensor()) continue;
    check_input(input_at(core_.signature(), input), inputs_[input], core_.options(),
                core_.source().name());
    if (demands_[output] == Demand::Value && runtime::has_capacity(inputs_[input])) {
      arguments_[input] = runtime::dense_copy(inputs_[input].tensor());
    }
  }
  check_all_fed(core_.signature(), arguments_, [&](size_t i) { return !wanted || is_needed(i); });
  if (std::ranges::count(demands_, Demand::Value) == std::ssize(demands_)) demands_.clear();
}

bool Runner::is_needed(size_t input) {
  if (!needs_ || needs_->outputs != demands_) needs_ = {demands_, {*program_, demands_}};
  // The program's inputs have the first slots.
  return needs_->slots.of(static_cast<runtime::Program::Slot>(input)) != runtime::Demand::None;
}

bool Runner::is_filled_afterwards(size_t output) const {
  for (size_t i = 0; buffers_[output].is_tensor() && i < inputs_.size(); ++i) {
    if (is_same_memory(buffers_[output].tensor(), inputs_[i]) && !continues_in_place(i, output)) {
      return true;
    }
  }
  return false;
}

void Runner::fill_buffers() {
  const auto is_due = [&](size_t i) {
    return results_[i].kind() != Value::Kind::None && is_filled_afterwards(i);
  };
  // All are checked first, so that an error changes none.
  for (size_t i = 0; i < results_.size(); ++i) {
    if (is_due(i))
      runtime::check_buffer(core_.signature().outputs[i].name, buffers_[i].tensor(), results_[i]);
  }
  for (size_t i = 0; i < results_.size(); ++i) {
    if (!is_due(i)) continue;
    require(!results_[i].tensor().is_on_device(),
            "output \"{}\" is made on the GPU, so its buffer cannot be an input. Give it its own",
            core_.signature().outputs[i].name);
    copy_elements(results_[i].tensor(), 0, buffers_[i].tensor(), 0, buffers_[i].tensor().size());
    results_[i] = buffers_[i];
  }
}

void Runner::execute(runtime::RunMode mode, const std::optional<std::vector<std::string>>& wanted) {
  has_results_ = false;
  check_no_overlap(core_.signature(), inputs_, buffers_,
                   core_.program()->backend().has_opaque_memory());
  bool fills_buffers = false;
  with_executor([&](runtime::Executor& executor) {
    choose_demands(wanted);
    for (size_t i = 0; i < results_.size(); ++i) {
      const bool waits = is_filled_afterwards(i);
      require(!waits || !mode.stream,
              "the buffer for output \"{}\" is also an input, so the run cannot be queued. Give "
              "each its own memory",
              core_.signature().outputs[i].name);
      results_[i] = waits ? Value() : buffers_[i];
      fills_buffers |= waits;
    }
    mode.demands = demands_;
    executor.run(arguments_, results_, mode);
  });
  if (fills_buffers) fill_buffers();
  for (const auto [input, output, window] : states_.links()) {
    inputs_[input] = results_[output];
    if (runtime::has_capacity(results_[output])) results_[output] = {};
  }
  // A cache that has moved would otherwise keep its old memory until the next run.
  if (!states_.links().empty()) clear_values(arguments_);
  has_results_ = true;
}

void Runner::run(const RunOptions& options) {
  execute({.cancel = options.cancel ? &options.cancel : nullptr}, options.outputs);
}

void Runner::enqueue(void* stream) {
  const runtime::Backend& backend = core_.program()->backend();
  require(backend.has_device() && !backend.has_opaque_memory(),
          "enqueue needs an engine for a GPU that has CUDA's streams. Use run, or build for the "
          "device \"cuda\"");
  for (const ValueInfo& output : core_.signature().outputs) {
    require(buffers_[find_output(core_.signature(), output.name)].is_tensor(),
            "enqueue needs a buffer for output \"{}\". Set one, or use run", output.name);
  }
  execute({stream});
  is_captured_ = is_captured_ || backend.is_captured(stream);
}

void Runner::wait() {
  for (const Retired& each : retired_) each.executor->wait();
  if (executor_) executor_->wait();
}

std::vector<runtime::StepReport> Runner::profile() {
  std::vector<runtime::StepReport> steps;
  execute({.profile = &steps});
  return steps;
}

void Runner::watch(const runtime::Watcher& watcher) { execute({.watcher = &watcher}); }

const Value& Runner::output(std::string_view name) const {
  const size_t index = find_output(core_.signature(), name);
  require(has_results_, "output \"{}\" has no value until a run succeeds", name);
  if (!demands_.empty()) {
    require(demands_[index] != runtime::Demand::None,
            "the last run did not compute output \"{}\". Add it to the outputs that you ask for",
            name);
    require(demands_[index] != runtime::Demand::Cache,
            "output \"{}\" is a KV cache that stays in the context. Read it as a state", name);
  }
  return results_[index];
}

void Runner::clear() {
  states_.clear();
  has_results_ = false;
  for (auto* values : {&inputs_, &arguments_, &buffers_, &results_}) clear_values(*values);
}

size_t Runner::held_bytes() const { return executor_ ? executor_->held_bytes() : 0; }

void Runner::release_memory() {
  if (is_captured_) drop_executor();
  if (executor_) executor_->release_memory();
}

}  // namespace ferrule::engine
