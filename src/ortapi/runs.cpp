// Run, RunAsync and their options.
#include "ortapi/runs.h"

#include "ortapi/model_run.h"
#include "ortapi/table.h"

namespace ferrule::ortapi {
namespace {

/// The arrays that a program passes.
struct RunArguments {
  RunArguments(const char* const* first_input_name, const OrtValue* const* first_input,
               size_t input_count, const char* const* first_output_name, size_t output_count,
               OrtValue** first_output)
      : input_names(full_array_of(first_input_name, input_count, "input names")),
        inputs(array_of(first_input, input_count, "inputs")),
        output_names(full_array_of(first_output_name, output_count, "output names")),
        outputs(array_of(first_output, output_count, "outputs")) {}

  std::span<const char* const> input_names;
  std::span<const OrtValue* const> inputs;
  std::span<const char* const> output_names;
  std::span<OrtValue*> outputs;
};

/// Null outputs are set to new values, but only if all goes well.
void run_on_arguments(const LoadedModel& model, const RunArguments& arguments,
                      const std::atomic<bool>* cancel) {
  std::vector<Feed> feeds(arguments.inputs.size());
  for (size_t i = 0; i < feeds.size(); ++i)
    feeds[i] = {arguments.input_names[i], arguments.inputs[i]};
  std::vector<Fetch> fetches(arguments.outputs.size());
  std::vector<std::unique_ptr<OrtValue>> made(fetches.size());
  for (size_t i = 0; i < fetches.size(); ++i) {
    if (arguments.outputs[i] == nullptr) made[i] = std::make_unique<OrtValue>();
    fetches[i] = {arguments.output_names[i], made[i] ? made[i].get() : arguments.outputs[i]};
  }
  run_model(model, feeds, fetches, cancel);
  for (size_t i = 0; i < made.size(); ++i) {
    if (made[i]) arguments.outputs[i] = made[i].release();
  }
}

void fill_run_option_slots(OrtApi& api) {
  using Options = OrtRunOptions&;
  using Given = const OrtRunOptions&;
  api.CreateRunOptions = [](OrtRunOptions*& out) { out = new OrtRunOptions; };
  api.ReleaseRunOptions.deletes();
  api.RunOptionsSetTerminate = [](Options options) { *options.is_terminated = true; };
  api.RunOptionsUnsetTerminate = [](Options options) { *options.is_terminated = false; };

  api.RunOptionsDisableProfiling.accept();
  api.RunOptionsSetRunLogVerbosityLevel = [](Options options, int level) {
    options.log_verbosity = level;
  };
  api.RunOptionsSetRunLogSeverityLevel = [](Options options, int level) {
    options.log_level = level;
  };
  api.RunOptionsSetRunTag = [](Options options, const char* tag) {
    if (tag != nullptr) options.tag = tag;
  };
  api.AddRunConfigEntry = [](Options options, std::string_view key, std::string_view value) {
    require(!key.empty(), "the key is empty");
    options.entries[std::string(key)] = value;
  };
  api.RunOptionsGetRunLogVerbosityLevel = [](Given options, int& out) {
    out = options.log_verbosity;
  };
  api.RunOptionsGetRunLogSeverityLevel = [](Given options, int& out) { out = options.log_level; };
  api.RunOptionsGetRunTag = [](Given options, const char*& out) { out = options.tag.c_str(); };
  api.GetRunConfigEntry = [](const OrtRunOptions* options, const char* key) {
    return options == nullptr || key == nullptr ? nullptr : find_entry(options->entries, key);
  };
}

}  // namespace

void fill_run_slots(OrtApi& api) {
  using Names = const char* const*;
  api.Run = [](OrtSession& session, const OrtRunOptions* options, Names input_names,
               const OrtValue* const* inputs, size_t input_count, Names output_names,
               size_t output_count, OrtValue** outputs) {
    run_on_arguments(*session.model,
                     {input_names, inputs, input_count, output_names, output_count, outputs},
                     cancel_flag_of(options));
  };
  api.RunAsync = [](OrtSession& session, const OrtRunOptions* options, Names input_names,
                    const OrtValue* const* inputs, size_t input_count, Names output_names,
                    size_t output_count, OrtValue** outputs, RunAsyncCallbackFn callback,
                    void* state) {
    require(callback != nullptr, "the callback is null. Give one, or use Run");
    // The program keeps the arrays, and what they point to, until the callback.
    const RunArguments arguments(input_names, inputs, input_count, output_names, output_count,
                                 outputs);
    session.queued_runs.add(
        [=, model = session.model, cancel = options == nullptr ? nullptr : options->is_terminated] {
          OrtStatus* status = nullptr;
          try {
            run_on_arguments(*model, arguments, cancel.get());
          } catch (...) {
            status = status_of_exception("RunAsync");
          }
          callback(state, outputs, status == nullptr ? output_count : 0, status);
        });
  };
  fill_run_option_slots(api);
}

}  // namespace ferrule::ortapi
