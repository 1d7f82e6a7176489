// One executor's runs on a device.
//
// Steps work in the session's arena, so each segment of consecutive steps can be replayed as one
// captured graph, whatever memory the caller passes. A value crosses between the host and the
// device at most once, when a step on the other side needs it. A plan that is one segment also gets
// graphs that use the caller's device memory in place, if the same buffers come again.
#include "backends/gpu/session.h"

#include <algorithm>
#include <set>

#include "backends/gpu/checking.h"
#include "backends/gpu/plan_on_device.h"
#include "backends/gpu/transfers.h"
#include "base/tensors.h"
#include "runtime/offload.h"

namespace ferrule::gpu {
namespace {

using runtime::Plan;
using Slot = Plan::Slot;
constexpr Slot kNoSlot = runtime::Program::kNoSlot;

class Session final : public runtime::Offload {
 public:
  Session(const Backend& backend, ThreadPool& pool) : backend_(backend), pool_(pool) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() override { wait_quietly(); }

  void begin(Plan& plan, std::span<const Value* const> parameters,
             const runtime::RunMode& mode) override {
    // The stream is opened only now, because many executors only make plans.
    if (!transfers_) open();
    plan_ = &plan;
    parameters_ = parameters;
    mode_ = mode;
    is_finished_ = false;
    stream_->begin(mode.stream);
    if (!plan.offloaded)
      plan.offloaded = std::make_shared<PlanOnDevice>(plan, parameters, *backend_.device());
    kept_ = static_cast<PlanOnDevice*>(plan.offloaded.get());
    if (stream_->is_captured()) {
      require_capturable();
    } else if (stream_->has_fault()) {
      wait();
    }
    transfers_->begin(/*waits=*/!mode.stream);

    Arena::grow(arena_, kept_->layout, *backend_.device());
    if (std::exchange(kept_->arena, arena_).lock() != arena_) kept_->drop_graphs();
    if (stream_->is_captured()) captured_.insert({arena_, plan.offloaded});
    for (Slot slot = 0; slot < std::ssize(parameters); ++slot) {
      if (!parameters[slot]->is_tensor() || !parameters[slot]->tensor().is_on_device()) continue;
      change(slot).is_on_host = false;
      if (kept_->first_host_step != nullptr) upload(slot);
    }
  }

  size_t run_placed(size_t first, runtime::StepReport* report) override {
    if (report != nullptr || mode_.checked_steps != nullptr || mode_.watcher != nullptr) {
      const Plan::Entry& entry = plan_->entries[first];
      run_alone(entry, scratch_of(entry), report);
      return 1;
    }
    Segment& segment = kept_->segments.at(first);
    if (kept_->first_host_step == nullptr) {
      deferred_ = &segment;
    } else {
      run_in_arena(segment);
    }
    return segment.entries.size();
  }

  void run_dynamic(const Plan::Entry& entry, runtime::StepReport* report) override {
    const runtime::Step& step = *entry.dynamic->step();
    for (const Slot slot : entry.instruction->outputs) {
      if (slot == kNoSlot) continue;
      const Tensor& like = plan_->values[slot].tensor();
      take_block(slot, step.stored_type(like.type()));
      change(slot).is_on_host = false;
    }
    run_alone(entry, {transfers_->take(step.scratch_bytes).get()}, report);
  }

  void share(Slot from, Slot to) override {
    const State& source = state_of(origin(from));
    if (source.block) {
      change(to) = source;
    } else if (source.is_on_device) {
      // The value is copied, because its place in the arena may be reused before a dynamic step
      // reads the view.
      const Ref ref = ref_of(from);
      take_block(to, ref.type);
      stream_->copy({state_of(to).block.get()}, ref.address,
                    plan_->values[to].tensor().size() * element_size(ref.type));
      change(to).is_on_host = source.is_on_host;
    }
  }

  void release(Slot slot) override { change(slot).block.reset(); }

  runtime::Residence residence(Slot slot) const override {
    const Value& value = plan_->values[slot];
    if (!value.is_tensor()) return {};
    if (plan_->sources[slot].constant) return {.type = value.tensor().type(), .is_constant = true};
    if (state_of(origin(slot)).is_on_device) return {ref_of(slot).type};
    return {value.tensor().type(), origin(slot) >= std::ssize(parameters_)};
  }

  bool may_run(const ir::Node& node) const override { return has_device_step(node); }

  void fetch(Slot slot) override {
    if (state_of(origin(slot)).is_on_host) return;
    transfers_->download(ref_of(slot), plan_->values[slot].tensor());
    wait();
    change(origin(slot)).is_on_host = true;
  }

  Value peek(Slot slot) override {
    if (state_of(origin(slot)).is_on_host) return plan_->values[slot];
    wait();
    return downloaded(slot);
  }

  Tensor allocate(DataType type, const Shape& shape) override {
    if (!transfers_) open();
    const std::shared_ptr<Buffer> block =
        transfers_->take(element_count(shape) * element_size(type));
    return Tensor::device_view(type, shape, block.get(), block);
  }

  void deliver(Slot slot, Tensor& to) override {
    if (to.size() == 0) return;
    if (deferred_ != nullptr) {
      deliveries_.push_back({slot, &to});
    } else {
      give(slot, to);
    }
  }

  void finish() override {
    if (deferred_ != nullptr) run_whole(*deferred_);
    kept_->has_run = true;
    if (!mode_.stream) {
      wait();
      transfers_->complete();
    }
    is_finished_ = true;
  }

  void end() noexcept override {
    if (!stream_) return;
    // After an error the caller may free what the device is still using. A capture runs nothing.
    if (!std::exchange(is_finished_, true) && !stream_->is_captured()) wait_quietly();
    stream_->end();
    for (const Slot slot : changed_) kept_->states[slot] = kept_->initial_state(slot);
    changed_.clear();
    deliveries_.clear();
    deferred_ = nullptr;
  }

  void wait() override {
    if (!transfers_) return;
    stream_->wait();
    if (!stream_->has_fault()) return;
    const Fault fault = stream_->take_fault();
    fail("{}: index {} is out of range for an axis of size {}",
         static_cast<const ir::Node*>(fault.node)->describe(), fault.index, fault.size);
  }

 private:
  using State = PlanOnDevice::State;
  using Segment = PlanOnDevice::Segment;

  struct Delivery {
    Slot slot;
    Tensor* to;
  };

  void open() {
    stream_ = backend_.device()->make_stream();
    transfers_.emplace(*backend_.device(), *stream_);
  }

  void wait_quietly() noexcept {
    try {
      wait();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): one error is enough.
    }
  }

  /// Is called before anything is queued, so that the caller's capture stays valid after an error.
  void require_capturable() const {
    if (const Plan::Entry* entry = kept_->first_host_step) {
      fail(ErrorKind::Unsupported,
           "this run cannot be captured in a CUDA graph, because {} {}. Call enqueue outside the "
           "capture, or cut the model before that node",
           entry->instruction->node->describe(),
           entry->dynamic ? "needs the host to read its data first" : "runs on the CPU");
    }
    require(kept_->has_run,
            "a run can be captured in a CUDA graph only after the context has run on inputs of the "
            "same shapes. Call enqueue once before the capture begins");
  }

  const State& state_of(Slot slot) const { return kept_->states[slot]; }
  State& change(Slot slot) {
    changed_.push_back(slot);
    return kept_->states[slot];
  }

  Slot origin(Slot slot) const { return plan_->sources[slot].origin; }
  Address scratch_of(const Plan::Entry& entry) const {
    return arena_->at(kept_->layout.scratches[&entry - plan_->entries.data()]);
  }
  bool is_placed(Slot slot) const { return kept_->layout.values[origin(slot)].exists(); }

  Ref ref_of(Slot slot) const {
    if (!is_placed(slot)) return {{state_of(slot).block.get()}, state_of(slot).type};
    Buffer* borrowed = state_of(origin(slot)).borrowed;
    return {
        borrowed != nullptr ? Address{borrowed} : arena_->at(kept_->layout.values[origin(slot)]),
        plan_->sources[slot].type};
  }

  void take_block(Slot slot, DataType type) {
    State& state = change(slot);
    state.block = transfers_->take(plan_->values[slot].tensor().size() * element_size(type));
    state.type = type;
    state.is_on_device = true;
  }

  void upload(Slot view) {
    const Slot slot = origin(view);
    const State& state = state_of(slot);
    if (plan_->sources[slot].constant || state.is_on_device || state.borrowed != nullptr) return;
    const Tensor& tensor = plan_->values[slot].tensor();
    if (!is_placed(slot)) take_block(slot, tensor.type());
    change(slot).is_on_device = true;
    if (tensor.size() == 0) return;
    if (slot < std::ssize(parameters_)) {
      transfers_->take_input(parameters_[slot]->tensor(), ref_of(slot).address);
    } else {
      stream_->upload(ref_of(slot).address, tensor.raw_data(), tensor.byte_size());
    }
  }

  void give(Slot slot, Tensor& to) {
    const State& state = state_of(origin(slot));
    if (!state.is_on_host || (to.is_on_device() && state.is_on_device)) {
      upload(slot);  // For an input that no step has read.
      transfers_->give_output(ref_of(slot), to);
    } else {
      transfers_->give_from_host(plan_->values[slot].tensor(), to);
    }
  }

  void run_in_arena(Segment& segment) {
    for (const Slot slot : segment.operands) upload(slot);
    const auto launches = [&] { launch_all(segment); };
    // The first run is not captured, so a shape that occurs only once does not pay for a graph.
    kept_->has_run ? segment.replay.run(*stream_, backend_.notices(), launches) : launches();
  }

  /// Runs a plan that is one segment, now that the outputs' memory is known.
  void run_whole(Segment& segment) {
    const auto give_all = [&] {
      for (const Delivery& each : deliveries_) give(each.slot, *each.to);
    };
    const auto launches = [&] {
      for (const Slot slot : segment.operands) upload(slot);
      launch_all(segment);
      give_all();
    };
    const bool copies_nothing = borrow_all(segment);
    // A graph cannot be launched while the caller captures another.
    if (stream_->is_captured()) return launches();
    Replay* replay = copies_nothing ? kept_->in_place_replays.find(addresses_) : nullptr;
    if (replay != nullptr && kept_->has_run)
      return replay->run(*stream_, backend_.notices(), launches);

    for (const Slot slot : changed_) kept_->states[slot].borrowed = nullptr;
    run_in_arena(segment);
    give_all();
  }

  /// Lets the steps use each input and output in place where possible, and returns whether that was
  /// possible for all. Lists the tensors' addresses in `addresses_`.
  bool borrow_all(const Segment& segment) {
    addresses_.clear();
    const auto borrow = [&](Slot slot, const Tensor& tensor) {
      if (tensor.size() == 0) return true;
      if (!tensor.is_on_device()) return false;
      Buffer* buffer = addresses_.emplace_back(address_of(tensor)).buffer;
      if (!backend_.device()->can_use_in_place(buffer) || state_of(slot).borrowed != nullptr)
        return false;
      // A result that is stored in 16 bits stays in the arena, and a kernel converts it.
      if (plan_->sources[slot].type == tensor.type()) change(slot).borrowed = buffer;
      return true;
    };
    bool is_all = true;
    for (const Slot slot : segment.operands) {
      // An operand that is not a parameter is the empty result of a step that was left out.
      if (slot < std::ssize(parameters_)) is_all &= borrow(slot, parameters_[slot]->tensor());
    }
    for (const Delivery& each : deliveries_) {
      const Slot slot = origin(each.slot);
      is_all &= kept_->is_from_segment[slot] && borrow(slot, *each.to);
    }
    return is_all;
  }

  void launch_all(const Segment& segment) {
    for (const Plan::Entry& entry : segment.entries) launch(entry, scratch_of(entry));
  }

  static const DeviceStep& step_of(const Plan::Entry& entry) {
    return static_cast<const DeviceStep&>(entry.dynamic ? *entry.dynamic->step() : *entry.step);
  }

  void launch(const Plan::Entry& entry, Address scratch) {
    const DeviceStep& step = step_of(entry);
    const auto resident = [&](const ir::ConstantPtr& constant, const OperandLayout* layout) {
      return backend_.weights().get(constant, layout, *backend_.device(), *stream_);
    };
    inputs_.clear();
    tables_.clear();
    outputs_.clear();
    try {
      for (const Slot slot : entry.instruction->operands) {
        const ir::ConstantPtr constant = slot == kNoSlot ? nullptr : plan_->sources[slot].constant;
        inputs_.push_back(constant          ? resident(constant, step.layout_of(inputs_.size()))
                          : slot == kNoSlot ? Ref()
                                            : ref_of(slot));
      }
      for (const ir::ConstantPtr& table : step.tables) tables_.push_back(resident(table, nullptr));
      for (const Slot slot : entry.instruction->outputs) {
        outputs_.push_back(slot == kNoSlot ? Ref() : ref_of(slot));
      }
      step.enqueue({*stream_, inputs_, tables_, outputs_, scratch});
    } catch (const Error& error) {
      rethrow_with_context(error, entry.instruction->node->describe());
    }
  }

  void run_alone(const Plan::Entry& entry, Address scratch, runtime::StepReport* report) {
    for (const Slot slot : entry.instruction->operands) {
      if (slot != kNoSlot) upload(slot);
    }
    launch(entry, scratch);
    if (report != nullptr) {
      // No step overwrites its operands, so it can be run again for timing, now that its weights
      // are uploaded.
      report->duration = std::chrono::duration_cast<decltype(report->duration)>(
          std::chrono::duration<double>(stream_->time([&] { launch(entry, scratch); })));
    }
    if (mode_.checked_steps != nullptr) check(entry);
  }

  Tensor downloaded(Slot slot) {
    const Tensor& like = plan_->values[slot].tensor();
    Tensor copy = uninitialized(like.type(), like.shape());
    transfers_->download(ref_of(slot), copy);
    stream_->wait();
    return copy;
  }

  void check(const Plan::Entry& entry) {
    const auto copy_of = [&](Slot slot) -> Value {
      if (slot == kNoSlot || plan_->sources[slot].constant) return {};
      return downloaded(slot);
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
    check_step(*entry.instruction->node, operands, constants, results, backend_, pool_);
    ++*mode_.checked_steps;
  }

  const Backend& backend_;
  ThreadPool& pool_;
  std::unique_ptr<Stream> stream_;
  std::optional<Transfers> transfers_;
  std::shared_ptr<Arena> arena_;
  /// The arenas and plans that callers' captured graphs use. An executor does not drop a plan while
  /// it is referenced here.
  std::set<std::shared_ptr<void>> captured_;

  // For the length of a run.
  Plan* plan_ = nullptr;
  PlanOnDevice* kept_ = nullptr;
  std::span<const Value* const> parameters_;
  runtime::RunMode mode_;
  bool is_finished_ = true;
  /// The slots whose state may not be the initial one.
  std::vector<Slot> changed_;
  /// Set if the plan is a single segment, which finish() queues together with the copies of the
  /// outputs.
  Segment* deferred_ = nullptr;
  std::vector<Delivery> deliveries_;
  std::vector<Address> addresses_;
  // Kept between launches for their capacity.
  std::vector<Ref> inputs_;
  std::vector<Ref> tables_;
  std::vector<Ref> outputs_;
};

}  // namespace

std::shared_ptr<runtime::Offload> make_session(const Backend& backend, ThreadPool& pool) {
  return std::make_shared<Session>(backend, pool);
}

}  // namespace ferrule::gpu
