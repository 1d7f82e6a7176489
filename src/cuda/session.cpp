// One executor's runs on a device.
//
// The device's arena has the layout of the plan's, followed by room for the inputs and outputs. So
// no step sees a caller's address, and each stretch of steps can be replayed as one CUDA graph. A
// value crosses between the host and the device at most once, when a step on the other side needs
// it.
#include <algorithm>
#include <cstring>

#include "base/tensors.h"
#include "cuda/steps/steps.h"
#include "cuda/transfers.h"
#include "runtime/offload.h"

namespace ferrule::cuda {
namespace {

using runtime::Plan;
using Slot = Plan::Slot;
constexpr Slot kNoSlot = runtime::Program::kNoSlot;

/// What is kept of a plan from run to run.
struct PlanOnDevice {
  static constexpr size_t kNowhere = SIZE_MAX;

  struct Stretch {
    bool has_run = false;
    std::unique_ptr<Recording> recording;
  };

  PlanOnDevice(const Plan& plan, std::span<const Value* const> parameters)
      : offsets(plan.values.size(), kNowhere), bytes(plan.arena_bytes) {
    const auto append = [&](Slot slot) {
      offsets[slot] = static_cast<size_t>(round_up(static_cast<int64_t>(bytes), kAlignment));
      bytes = offsets[slot] + plan.values[slot].tensor().byte_size();
    };
    for (const Plan::Place& place : plan.in_arena) offsets[place.slot] = place.where;
    for (const Plan::Place& place : plan.in_output) {
      if (plan.sources[place.slot].origin == place.slot) append(place.slot);
    }
    for (Slot slot = 0; slot < std::ssize(parameters); ++slot) {
      if (parameters[slot]->is_tensor()) append(slot);
    }
  }

  /// Of each placed value that is not a view.
  std::vector<size_t> offsets;
  size_t bytes;
  /// By their first entry. They hold addresses in `arena`.
  std::map<size_t, Stretch> stretches;
  const void* arena = nullptr;
};

class Session final : public runtime::Offload {
 public:
  Session(const Gpu& gpu, ThreadPool& pool) : gpu_(gpu), pool_(pool) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() override { wait_quietly(); }

  void begin(Plan& plan, std::span<const Value* const> parameters,
             const runtime::RunMode& mode) override {
    // Not before, since many executors only plan.
    if (!transfers_) open();
    if (has_fault()) wait();
    plan_ = &plan;
    parameters_ = parameters;
    mode_ = mode;
    is_finished_ = false;
    stream_->begin(mode.stream);
    transfers_->begin(/*waits=*/!mode.stream);

    if (!plan.offloaded) plan.offloaded = std::make_shared<PlanOnDevice>(plan, parameters);
    kept_ = static_cast<PlanOnDevice*>(plan.offloaded.get());
    grow_arena(kept_->bytes);
    if (std::exchange(kept_->arena, arena_.get()) != arena_.get()) kept_->stretches.clear();
    states_.assign(plan.values.size(), {});
    for (Slot slot = 0; slot < std::ssize(parameters); ++slot) {
      if (!parameters[slot]->is_tensor() || !parameters[slot]->tensor().is_on_device()) continue;
      upload(slot);
      states_[slot].is_on_host = false;
    }
  }

  size_t run_placed(size_t first, runtime::StepReport* report) override {
    const std::span<const Plan::Entry> rest = std::span(plan_->entries).subspan(first);
    if (report != nullptr || mode_.checked_steps != nullptr || mode_.watcher != nullptr) {
      prepare(rest[0]);
      run_alone(rest[0], scratch_of(rest[0]), report);
      return 1;
    }
    const auto entries =
        rest.first(std::ranges::find_if_not(rest, &Plan::Entry::is_on_device) - rest.begin());
    for (const Plan::Entry& entry : entries) prepare(entry);
    const auto launch_all = [&] {
      for (const Plan::Entry& entry : entries) launch(entry, scratch_of(entry));
    };
    // The first run uploads weights and loads kernels, which a recording may not do. It also spares
    // a shape that comes only once the cost of a graph.
    PlanOnDevice::Stretch& stretch = kept_->stretches[first];
    if (stretch.has_run && !stretch.recording) stretch.recording = stream_->record(launch_all);
    stretch.recording ? stream_->replay(*stretch.recording) : launch_all();
    stretch.has_run = true;
    return entries.size();
  }

  void run_late(const Plan::Entry& entry, runtime::StepReport* report) override {
    const runtime::Step& step = *entry.late->step();
    for (const Slot slot : entry.instruction->outputs) {
      if (slot == kNoSlot) continue;
      const Tensor& like = plan_->values[slot].tensor();
      take_block(slot, step.stored_type(like.type()));
    }
    prepare(entry);
    run_alone(entry, static_cast<std::byte*>(transfers_->take(step.scratch_bytes).get()), report);
  }

  void share(Slot from, Slot to) override {
    const State& source = states_[origin(from)];
    if (source.block) {
      states_[to] = source;
    } else if (source.is_on_device) {
      // Its place in the arena is not kept for a late reader.
      const Ref ref = ref_of(from);
      take_block(to, ref.type);
      stream_->copy(states_[to].block.get(), ref.data,
                    plan_->values[to].tensor().size() * element_size(ref.type));
      states_[to].is_on_host = source.is_on_host;
      states_[to].is_on_device = true;
    }
  }

  void release(Slot slot) override { states_[slot].block.reset(); }

  runtime::Residence residence(Slot slot) const override {
    const Value& value = plan_->values[slot];
    if (!value.is_tensor()) return {};
    if (plan_->sources[slot].constant) return {.type = value.tensor().type(), .is_constant = true};
    const State& state = states_[origin(slot)];
    if (state.is_on_device) return {ref_of(slot).type};
    return {value.tensor().type(), origin(slot) >= std::ssize(parameters_)};
  }

  bool may_run(const ir::Node& node) const override { return has_device_step(node); }

  void fetch(Slot slot) override {
    State& state = states_[origin(slot)];
    if (state.is_on_host) return;
    transfers_->download(ref_of(slot), plan_->values[slot].tensor());
    wait();
    state.is_on_host = true;
  }

  Tensor allocate(DataType type, const Shape& shape) override {
    if (!transfers_) open();
    const std::shared_ptr<void> block = transfers_->take(element_count(shape) * element_size(type));
    return Tensor::device_view(type, shape, block.get(), block);
  }

  void deliver(Slot slot, Tensor& to) override {
    const Tensor& on_host = plan_->values[slot].tensor();
    const State& state = states_[origin(slot)];
    if (to.size() == 0) return;
    if (!state.is_on_host || (to.is_on_device() && state.is_on_device)) {
      transfers_->give_output(ref_of(slot), to);
    } else if (to.is_on_device()) {
      stream_->copy(to.raw_data(), on_host.raw_data(), to.byte_size());
    } else if (to.raw_data() != on_host.raw_data()) {
      std::memcpy(to.raw_data(), on_host.raw_data(), to.byte_size());
    }
  }

  void finish() override {
    if (!mode_.stream) {
      wait();
      transfers_->complete();
    }
    is_finished_ = true;
  }

  void end() noexcept override {
    if (!stream_) return;
    // After an error the caller may free what the device is still using.
    if (!std::exchange(is_finished_, true)) wait_quietly();
    stream_->end();
    states_.clear();
  }

  void wait() override {
    if (!transfers_) return;
    stream_->wait();
    if (!has_fault()) return;
    const Fault fault = std::exchange(*fault_, {});
    fail("{}: index {} is out of range for an axis of size {}",
         static_cast<const ir::Node*>(fault.node)->describe(), fault.index, fault.size);
  }

 private:
  /// Of a value that is not a placed view, in this run.
  struct State {
    bool is_on_host = true;
    bool is_on_device = false;
    // For a late value.
    std::shared_ptr<void> block;
    DataType type = DataType::Undefined;
  };

  void open() {
    stream_ = gpu_.device->make_stream();
    fault_ = std::static_pointer_cast<Fault>(gpu_.device->allocate_pinned(sizeof(Fault)));
    *fault_ = {};
    transfers_.emplace(*gpu_.device, *stream_);
  }

  bool has_fault() const { return static_cast<const volatile Fault&>(*fault_).node != nullptr; }

  void wait_quietly() noexcept {
    try {
      wait();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): one error is enough.
    }
  }

  void grow_arena(size_t bytes) {
    if (arena_ && bytes <= arena_bytes_) return;
    arena_.reset();
    arena_ = gpu_.device->allocate(std::max(bytes, kAlignment));
    arena_bytes_ = bytes;
  }

  Slot origin(Slot slot) const { return plan_->sources[slot].origin; }
  std::byte* arena_at(size_t offset) const {
    return static_cast<std::byte*>(arena_.get()) + offset;
  }
  std::byte* scratch_of(const Plan::Entry& entry) const { return arena_at(entry.scratch_offset); }
  bool is_placed(Slot slot) const { return kept_->offsets[origin(slot)] != PlanOnDevice::kNowhere; }

  Ref ref_of(Slot slot) const {
    if (is_placed(slot)) return {arena_at(kept_->offsets[origin(slot)]), plan_->sources[slot].type};
    return {states_[slot].block.get(), states_[slot].type};
  }

  void take_block(Slot slot, DataType type) {
    states_[slot].block =
        transfers_->take(plan_->values[slot].tensor().size() * element_size(type));
    states_[slot].type = type;
  }

  void upload(Slot view) {
    const Slot slot = origin(view);
    if (plan_->sources[slot].constant || std::exchange(states_[slot].is_on_device, true)) return;
    const Tensor& tensor = plan_->values[slot].tensor();
    if (!is_placed(slot)) take_block(slot, tensor.type());
    if (tensor.size() == 0) return;
    if (slot < std::ssize(parameters_)) {
      transfers_->take_input(parameters_[slot]->tensor(), ref_of(slot).data);
    } else {
      stream_->copy(ref_of(slot).data, tensor.raw_data(), tensor.byte_size());
    }
  }

  /// Brings a step's operands to the device, and notes that its results will be there.
  void prepare(const Plan::Entry& entry) {
    for (const Slot slot : entry.instruction->operands) {
      if (slot != kNoSlot) upload(slot);
    }
    for (const Slot slot : entry.instruction->outputs) {
      if (slot == kNoSlot) continue;
      states_[slot].is_on_host = false;
      states_[slot].is_on_device = true;
    }
  }

  static const DeviceStep& step_of(const Plan::Entry& entry) {
    return static_cast<const DeviceStep&>(entry.late ? *entry.late->step() : *entry.step);
  }

  void launch(const Plan::Entry& entry, std::byte* scratch) {
    const DeviceStep& step = step_of(entry);
    const auto resident = [&](const ir::ConstantPtr& constant, const Form* form) {
      return gpu_.weights.get(constant, form, *gpu_.device, *stream_);
    };
    inputs_.clear();
    tables_.clear();
    outputs_.clear();
    try {
      for (const Slot slot : entry.instruction->operands) {
        const ir::ConstantPtr constant = slot == kNoSlot ? nullptr : plan_->sources[slot].constant;
        inputs_.push_back(constant          ? resident(constant, step.form_of(inputs_.size()))
                          : slot == kNoSlot ? Ref()
                                            : ref_of(slot));
      }
      for (const ir::ConstantPtr& table : step.tables) tables_.push_back(resident(table, nullptr));
      for (const Slot slot : entry.instruction->outputs) {
        outputs_.push_back(slot == kNoSlot ? Ref() : ref_of(slot));
      }
      step.enqueue({*stream_, inputs_, tables_, outputs_, scratch, fault_.get()});
    } catch (const Error& error) {
      rethrow_with_context(error, entry.instruction->node->describe());
    }
  }

  void run_alone(const Plan::Entry& entry, std::byte* scratch, runtime::StepReport* report) {
    launch(entry, scratch);
    if (report != nullptr) {
      // No step writes over its operands, so it can run again, with its weights in place.
      report->duration = std::chrono::duration_cast<decltype(report->duration)>(
          std::chrono::duration<double>(stream_->time([&] { launch(entry, scratch); })));
    }
    if (mode_.checked_steps != nullptr) check(entry);
  }

  void check(const Plan::Entry& entry) {
    const auto copy_of = [&](Slot slot) -> Value {
      if (slot == kNoSlot || plan_->sources[slot].constant) return {};
      const Tensor& like = plan_->values[slot].tensor();
      Tensor copy = uninitialized(like.type(), like.shape());
      transfers_->download(ref_of(slot), copy);
      stream_->wait();
      return copy;
    };
    wait();
    std::vector<Value> operands;
    std::vector<ir::ConstantPtr> constants;
    std::vector<Value> results;
    for (const Slot slot : entry.instruction->operands) {
      operands.push_back(copy_of(slot));
      constants.push_back(slot == kNoSlot ? nullptr : plan_->sources[slot].constant);
    }
    for (const Slot slot : entry.instruction->outputs) results.push_back(copy_of(slot));
    check_step(*entry.instruction->node, operands, constants, results, gpu_, pool_);
    ++*mode_.checked_steps;
  }

  const Gpu& gpu_;
  ThreadPool& pool_;
  std::unique_ptr<Stream> stream_;
  std::shared_ptr<Fault> fault_;
  std::optional<Transfers> transfers_;
  std::shared_ptr<void> arena_;
  size_t arena_bytes_ = 0;

  // For the length of a run.
  Plan* plan_ = nullptr;
  PlanOnDevice* kept_ = nullptr;
  std::span<const Value* const> parameters_;
  runtime::RunMode mode_;
  bool is_finished_ = true;
  std::vector<State> states_;
  // Kept between launches for their capacity.
  std::vector<Ref> inputs_;
  std::vector<Ref> tables_;
  std::vector<Ref> outputs_;
};

}  // namespace

std::shared_ptr<runtime::Offload> make_session(const Gpu& gpu, ThreadPool& pool) {
  return std::make_shared<Session>(gpu, pool);
}

}  // namespace ferrule::cuda
