#include "runtime/frame.h"

#include <utility>

#include "base/data_type.h"
#include "base/tensors.h"

namespace ferrule::runtime {
namespace {

/// Memory runs out before any step runs, so the node with the largest result takes the blame.
[[noreturn]] void blame_largest(const Error& error, const Plan& plan) {
  const ir::Node* node = nullptr;
  const Value* largest = nullptr;
  for (const Plan::Entry& entry : plan.entries) {
    for (const Value* output : entry.outputs) {
      if (output == nullptr || bytes_of(*output) <= (node == nullptr ? 0 : bytes_of(*largest))) {
        continue;
      }
      node = entry.instruction->node;
      largest = output;
    }
  }
  if (node == nullptr) throw Error(error);
  fail(error.kind(), "{}. The largest tensor is {} {}, from {}. Use smaller inputs", error.what(),
       largest->tensor().type(), largest->tensor().shape(), node->describe());
}

}  // namespace

void Workspace::check_not_cancelled() const {
  if (mode.cancel != nullptr && (*mode.cancel)()) {
    fail(ErrorKind::Cancelled, "the run was cancelled");
  }
}

std::byte* Workspace::take_cache_blocks(uint64_t bytes) {
  if (bytes > cache_block_bytes) {
    cache_block_bytes = 0;
    cache_blocks.reset();
    cache_blocks = allocate_lasting(bytes);
    cache_block_bytes = bytes;
  }
  return static_cast<std::byte*>(cache_blocks.get());
}

void Workspace::check_room(size_t more) const {
  if (more > limit || in_use > limit - more) {
    fail(ErrorKind::Limit,
         "this run needs a workspace of at least {} bytes, but the limit is {}. Raise the "
         "workspace limit, or use smaller inputs",
         in_use + more, limit);
  }
}

Frame::Frame(const Program& program, Workspace& shared)
    : program_(program),
      shared_(shared),
      plans_(program, shared.pool.size(), shared.is_memory_free()),
      offload_(program.backend().make_offload(shared.pool)) {}

void Frame::wait() {
  if (offload_) offload_->wait();
}

void Frame::run(std::span<const Value> inputs, std::span<const Value* const> captures,
                std::span<Value> outputs, std::span<const Demand> demands) {
  shared_.check_not_cancelled();  // A loop's body may have no steps.
  Plan& plan = plan_for(inputs, captures, demands);
  results_ = outputs;
  try {
    attach(plan);
    if (offload_) {
      // Only the outermost frame may be left on a stream: the host needs a subgraph's results.
      offload_->begin(plan, parameters_,
                      {.stream = std::exchange(shared_.mode.stream, {}),
                       .checked_steps = shared_.mode.checked_steps,
                       .watcher = shared_.mode.watcher});
    }
    run_entries(plan);
    collect(plan);
    if (offload_) offload_->finish();
  } catch (...) {
    detach(plan);
    throw;
  }
  detach(plan);
}

std::vector<Value> Frame::run_body(const ir::Graph& body, std::span<const Value> inputs,
                                   std::span<const Value* const> captures) {
  std::unique_ptr<Frame>& frame = bodies_[&body];
  if (!frame) frame = std::make_unique<Frame>(program_.body(body), shared_);
  std::vector<Value> outputs(body.outputs().size());
  shared_.mode.profile = body_report_ == nullptr ? nullptr : &body_report_->body_steps;
  frame->run(inputs, captures, outputs, body_demands_);
  return outputs;
}

Plan& Frame::plan_for(std::span<const Value> inputs, std::span<const Value* const> captures,
                      std::span<const Demand> demands) {
  parameters_.clear();
  for (const Value& input : inputs) parameters_.push_back(&input);
  parameters_.insert(parameters_.end(), captures.begin(), captures.end());
  return plans_.find(parameters_, demands);
}

void Frame::grow_arena(const Plan& plan) {
  const uint64_t bytes = plan.arena_bytes;
  if (arena_ && bytes <= arena_bytes_) return;
  shared_.in_use -= std::exchange(arena_bytes_, 0);
  arena_.reset();
  shared_.check_room(bytes);
  try {
    arena_ = allocate_lasting(bytes);
  } catch (const Error& error) {
    blame_largest(error, plan);
  }
  arena_bytes_ = bytes;
  shared_.in_use += bytes;
}

void Frame::check_buffer(size_t output, const Tensor& buffer, const Value& result) const {
  runtime::check_buffer(program_.graph().outputs()[output]->name(), buffer, result);
}

/// Points the plan's values at this run's memory.
void Frame::attach(Plan& plan) {
  const auto point = [&](const Plan::Place& place, const void* memory) {
    TensorAccess::repoint(plan.values[place.slot].tensor(), const_cast<void*>(memory));
  };
  grow_arena(plan);
  if (plan.arena != arena_.get()) {
    plan.arena = static_cast<const std::byte*>(arena_.get());
    for (const Plan::Place& place : plan.in_arena) point(place, plan.arena + place.where);
  }
  mirrors_.reset();
  gives_on_device_ = false;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    gives_on_device_ |= is_on_device(*parameters_[i]);
    plan.values[i] = on_host(*parameters_[i]);
  }
  gives_on_device_ = gives_on_device_ && !program_.backend().has_opaque_memory();
  for (const Plan::Place& place : plan.in_parameter) {
    point(place, plan.values[place.where].tensor().raw_data());
  }
  for (size_t i = 0; i < results_.size(); ++i) {
    if (!plan.written_in_place[i]) continue;
    const Value& result = plan.values[program_.outputs()[i]];
    if (results_[i].is_tensor()) {
      check_buffer(i, results_[i].tensor(), result);
      continue;
    }
    try {
      results_[i] = new_output(result.tensor().type(), result.tensor().shape());
    } catch (const Error& error) {
      blame_largest(error, plan);
    }
  }
  for (const Plan::Place& place : plan.in_output) {
    point(place, results_[place.where].tensor().raw_data());
  }
  if (offload_) mirror_outputs(plan);
}

/// Returns the value, or for a device tensor a host tensor of the same type and shape. Its pages
/// stay untouched until the data is fetched.
Value Frame::on_host(const Value& value) {
  if (!is_on_device(value)) return value;
  const Tensor& tensor = value.tensor();
  return Tensor::view(tensor.type(), tensor.shape(), mirrors_.take(tensor.byte_size()));
}

void Frame::mirror_outputs(Plan& plan) {
  for (size_t i = 0; i < results_.size(); ++i) {
    if (!plan.written_in_place[i] || !is_on_device(results_[i])) continue;
    void* memory = mirrors_.take(results_[i].tensor().byte_size());
    for (const Plan::Place& place : plan.in_output) {
      if (place.where == i) TensorAccess::repoint(plan.values[place.slot].tensor(), memory);
    }
  }
}

Tensor Frame::new_output(DataType type, const Shape& shape) {
  if (gives_on_device_) return offload_->allocate(type, shape);
  if (type == DataType::String) return uninitialized(type, shape);
  const std::shared_ptr<void> memory =
      shared_.output_memory.take(element_count(shape) * uint64_t{element_size(type)});
  return Tensor::view(type, shape, memory.get(), memory);
}

void Frame::collect(const Plan& plan) {
  for (size_t i = 0; i < results_.size(); ++i) {
    if (plan.demand(i) == Demand::None) continue;
    const Plan::Slot slot = program_.outputs()[i];
    const Value& result = plan.values[slot];
    Value& output = results_[i];
    if (offload_ && is_numbers(result)) {
      if (!output.is_tensor()) output = new_output(result.tensor().type(), result.tensor().shape());
      check_buffer(i, output.tensor(), result);
      offload_->deliver(slot, output.tensor());
      continue;
    }
    if (plan.written_in_place[i]) continue;
    if (!output.is_tensor()) {
      output = retained(result);
      continue;
    }
    check_buffer(i, output.tensor(), result);
    // An elastic step writes straight into the buffer.
    if (output.tensor().raw_data() == result.tensor().raw_data()) continue;
    copy_elements(result.tensor(), 0, output.tensor(), 0, result.tensor().size());
  }
}

void Frame::detach(Plan& plan) {
  if (offload_) offload_->end();
  for (size_t i = 0; i < parameters_.size(); ++i) plan.values[i] = {};
  for (const Plan::Slot slot : plan.dynamic_slots) plan.values[slot] = {};
  shared_.in_use -= std::exchange(dynamic_bytes_, 0);
}

}  // namespace ferrule::runtime
