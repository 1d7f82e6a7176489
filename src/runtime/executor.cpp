#include "runtime/executor.h"

#include <algorithm>

#include "runtime/cache.h"
#include "runtime/frame.h"

namespace ferrule::runtime {

void check_buffer(const std::string& name, const Tensor& buffer, const Value& result) {
  require(result.is_tensor(), "output \"{}\" is not a tensor, so it cannot be given a buffer",
          name);
  const Tensor& tensor = result.tensor();
  require(buffer.type() == tensor.type() && buffer.shape() == tensor.shape(),
          "the buffer for output \"{}\" is {} {}, but the result is {} {}", name, buffer.type(),
          buffer.shape(), tensor.type(), tensor.shape());
}

Executor::Executor(const Program& program, ThreadPool& pool, size_t workspace_limit)
    : shared_(std::make_unique<Workspace>(Workspace{pool, workspace_limit})),
      frame_(std::make_unique<Frame>(program, *shared_)) {}

Executor::~Executor() = default;

void Executor::run(std::span<const Value> inputs, std::span<Value> outputs, const RunMode& mode) {
  require(outputs.size() == frame_->program().outputs().size(),
          "the graph has {} outputs, but there is room for {}", frame_->program().outputs().size(),
          outputs.size());
  is_buffer_.clear();
  for (const Value& output : outputs) is_buffer_.push_back(output.is_tensor());
  Team team(shared_->pool);
  shared_->team = &team;
  shared_->mode = mode;
  try {
    frame_->run(inputs, {}, outputs, mode.demands);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (is_buffer_[i] || is_on_device(outputs[i]) || has_capacity(outputs[i])) continue;
      if (!outputs[i].is_tensor() || TensorAccess::owner(outputs[i].tensor()).use_count() > 1) {
        outputs[i] = deep_copy(outputs[i]);
      }
    }
  } catch (...) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!is_buffer_[i]) outputs[i] = {};
    }
    throw;
  }
  shared_->dynamic_memory.trim();
  shared_->output_memory.finish_run();
}

void Executor::wait() { frame_->wait(); }

std::vector<StepReport> Executor::profile(std::span<const Value> inputs, std::span<Value> outputs) {
  std::vector<StepReport> steps;
  run(inputs, outputs, {.profile = &steps});
  return steps;
}

PlanReport Executor::plan(std::span<const ir::Fact> inputs) const {
  PlanReport report;
  const Plan plan(frame_->program(), inputs, shared_->pool.size(), &report,
                  shared_->is_memory_free());
  return report;
}

std::optional<Shape> Executor::output_shape(std::span<const Value> inputs, size_t output) {
  const auto infer = [&] {
    std::vector<ir::Fact> facts;
    for (const Value& input : inputs) facts.push_back(ir::Fact::of(input));
    std::vector<std::optional<Shape>> shapes;
    for (const ir::Fact& fact : plan(facts).outputs)
      shapes.push_back(fact.is_concrete() ? std::optional(fact.sizes()) : std::nullopt);
    return shapes;
  };
  // One cached plan serves strings and sequences of every shape, so it cannot answer for these.
  if (!std::ranges::all_of(inputs, is_numbers)) return infer()[output];
  Plan& cached = frame_->plan_for(inputs, {}, {});
  // Nor can one that serves caches of every length.
  if (cached.has_free_sizes && !cached.output_shapes[output]) return infer()[output];
  if (!cached.output_shapes[output] && !cached.has_all_output_shapes) {
    cached.output_shapes = infer();
    cached.has_all_output_shapes = true;
  }
  return cached.output_shapes[output];
}

size_t Executor::held_bytes() const {
  return shared_->in_use + shared_->dynamic_memory.held_bytes() +
         shared_->output_memory.held_bytes() + shared_->cache_block_bytes;
}

void Executor::release_memory() {
  frame_ = std::make_unique<Frame>(frame_->program(), *shared_);
  shared_->in_use = 0;
  shared_->dynamic_memory.clear();
  shared_->output_memory.clear();
  shared_->cache_blocks.reset();
  shared_->cache_block_bytes = 0;
}

}  // namespace ferrule::runtime
