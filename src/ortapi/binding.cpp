// Inputs and outputs that stay set from run to run.
#include "engine/run/checks.h"
#include "ortapi/allocators.h"
#include "ortapi/model_run.h"
#include "ortapi/runs.h"
#include "ortapi/table.h"

struct OrtIoBinding {
  struct Bound {
    std::string name;
    /// A run sets the outputs of a binding that the API calls const.
    mutable OrtValue value;
    /// For an output that each run allocates, the memory in which to allocate it.
    std::optional<OrtMemoryInfo> place;
  };

  std::shared_ptr<const ferrule::ortapi::LoadedModel> model;
  // In the order in which they were first bound.
  std::vector<Bound> inputs;
  std::vector<Bound> outputs;
};

namespace ferrule::ortapi {
namespace {

using Bound = OrtIoBinding::Bound;

void set_bound(std::vector<Bound>& list, Bound bound) {
  const auto found = std::ranges::find(list, bound.name, &Bound::name);
  (found == list.end() ? list.emplace_back() : *found) = std::move(bound);
}

void bind_input(OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
  try {
    engine::find_input(binding.model->signature, name);
  } catch (const Error& error) {
    throw Refusal(OrtErrorCode::Fail, error.what());
  }
  // With CUDA, ONNX Runtime uploads an input when it is bound, and programs then reuse its memory.
  const bool is_copied =
      binding.model->provider.gpu_id && value.content.is_tensor() && !value.place.gpu_id();
  set_bound(binding.inputs, {std::string(name),
                             is_copied ? copy_with(allocator_for({}), value.tensor(), {}) : value});
}

void run_bound(const LoadedModel& model, const OrtIoBinding& binding,
               const std::atomic<bool>* cancel) {
  std::vector<Feed> feeds;
  for (const Bound& input : binding.inputs) feeds.push_back({input.name, &input.value});
  std::vector<Fetch> fetches;
  for (const Bound& output : binding.outputs) {
    if (output.place) output.value = {.place = *output.place};
    fetches.push_back({output.name, &output.value});
  }
  run_model(model, feeds, fetches, cancel);
}

void fill_bound_output_slots(OrtApi& api) {
  api.GetBoundOutputNames = [](const OrtIoBinding& binding, OrtAllocator& allocator, char*& text,
                               size_t*& lengths, size_t& count) {
    std::string joined;
    for (const Bound& output : binding.outputs) joined += output.name;
    Allocated<char> letters = allocate_array<char>(allocator, joined.size());
    std::ranges::copy(joined, letters.get());
    lengths = allocate_array<size_t>(allocator, binding.outputs.size()).release();
    text = letters.release();
    count = binding.outputs.size();
    for (size_t i = 0; i < count; ++i) lengths[i] = binding.outputs[i].name.size();
  };
  api.GetBoundOutputValues = [](const OrtIoBinding& binding, OrtAllocator& allocator,
                                OrtValue**& out, size_t& count) {
    std::vector<std::unique_ptr<OrtValue>> values;
    for (const Bound& output : binding.outputs) {
      values.push_back(std::make_unique<OrtValue>(output.value));
    }
    out = allocate_array<OrtValue*>(allocator, values.size()).release();
    count = values.size();
    for (size_t i = 0; i < count; ++i) out[i] = values[i].release();
  };
}

}  // namespace

void fill_binding_slots(OrtApi& api) {
  using Binding = OrtIoBinding&;
  api.CreateIoBinding = [](OrtSession& session, OrtIoBinding*& out) {
    out = new OrtIoBinding{session.model};
  };
  api.ReleaseIoBinding.deletes();
  api.BindInput = [](Binding binding, std::string_view name, const OrtValue& value) {
    bind_input(binding, name, value);
  };
  api.BindOutput = [](Binding binding, std::string_view name, const OrtValue& value) {
    set_bound(binding.outputs, {std::string(name), value});
  };
  api.BindOutputToDevice = [](Binding binding, std::string_view name, const OrtMemoryInfo& place) {
    place.require_usable();
    set_bound(binding.outputs, {.name = std::string(name), .place = place});
  };
  api.ClearBoundInputs = [](Binding binding) { binding.inputs.clear(); };
  api.ClearBoundOutputs = [](Binding binding) { binding.outputs.clear(); };
  api.RunWithBinding = [](OrtSession& session, const OrtRunOptions* options,
                          const OrtIoBinding& binding) {
    run_bound(*session.model, binding, cancel_flag_of(options));
  };
  // A run comes after the work on the default stream and on the program's, and is done on return.
  api.SynchronizeBoundInputs.accept();
  api.SynchronizeBoundOutputs.accept();
  fill_bound_output_slots(api);
}

}  // namespace ferrule::ortapi
