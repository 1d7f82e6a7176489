#include "ortapi/session_options.h"

#include "ortapi/environment.h"
#include "ortapi/model_edits.h"
#include "ortapi/table.h"
#include "ortapi/values.h"

namespace ferrule::ortapi {
namespace {

void add_initializer(OrtSessionOptions::ByName<Tensor>& initializers, std::string_view name,
                     const OrtValue& value) {
  require(!value.tensor().is_on_device(), "initializer \"{}\" is on a GPU. Give it on the host",
          name);
  require(initializers.emplace(name, value.tensor()).second,
          "initializer \"{}\" has been added already", name);
}

int64_t override_size(std::string_view name, int64_t size) {
  require(size >= 0, "the size given for \"{}\" is {}. Give one of zero or more", name, size);
  return size;
}

void fill_model_change_slots(OrtApi& api) {
  using Options = OrtSessionOptions&;
  api.AddFreeDimensionOverrideByName = [](Options options, std::string_view name, int64_t size) {
    options.sizes_by_name[std::string(name)] = override_size(name, size);
  };
  api.AddFreeDimensionOverride = [](Options options, std::string_view denotation, int64_t size) {
    options.sizes_by_denotation[lower_case(denotation)] = override_size(denotation, size);
  };
  api.AddInitializer = [](Options options, std::string_view name, const OrtValue& value) {
    add_initializer(options.initializers, name, value);
  };
  api.AddExternalInitializers = [](Options options, const char* const* first_name,
                                   const OrtValue* const* first_value, size_t count) {
    const auto names = full_array_of(first_name, count, "names");
    const auto values = full_array_of(first_value, count, "initializers");
    for (size_t i = 0; i < count; ++i) {
      add_initializer(options.external_initializers, names[i], *values[i]);
    }
  };
  api.AddExternalInitializersFromFilesInMemory =
      [](Options options, const OrtChar* const* first_name, char* const* first_content,
         const size_t* first_length, size_t count) {
        const auto names = full_array_of(first_name, count, "names");
        const auto contents = full_array_of(first_content, count, "contents");
        const auto lengths = array_of(first_length, count, "lengths");
        for (size_t i = 0; i < count; ++i) {
          const auto bytes = std::as_bytes(std::span(contents[i], lengths[i]));
          const std::string name = PathArgument(names[i]).text;
          require(options.external_files.emplace(bare_file_name(name), bytes).second,
                  "the file \"{}\" has been added already", name);
        }
      };
}

void fill_entry_slots(OrtApi& api) {
  api.AddSessionConfigEntry = [](OrtSessionOptions& options, std::string_view key,
                                 std::string_view value) {
    require(!key.empty(), "the key is empty");
    options.entries[std::string(key)] = value;
  };
  api.HasSessionConfigEntry = [](const OrtSessionOptions& options, std::string_view key, int& out) {
    out = options.entries.contains(key);
  };
  api.GetSessionConfigEntry = [](const OrtSessionOptions& options, std::string_view key,
                                 char* buffer, size_t& size) {
    const char* value = find_entry(options.entries, key);
    require(value != nullptr, "there is no entry \"{}\". Ask HasSessionConfigEntry first", key);
    const size_t room = std::exchange(size, std::string_view(value).size() + 1);
    if (buffer == nullptr) return;
    require(room >= size, "the buffer has {} bytes. Give one of {}", room, size);
    std::copy_n(value, size, buffer);
  };
  api.GetSessionOptionsConfigEntries = [](const OrtSessionOptions& options,
                                          OrtKeyValuePairs*& out) {
    out = new OrtKeyValuePairs(options.entries);
  };
}

void accept_session_hints(OrtApi& api) {
  using Options = OrtSessionOptions&;
  using Given = const OrtSessionOptions&;
  api.SetSessionExecutionMode = [](Options options, ExecutionMode mode) {
    options.execution_mode = mode;
  };
  api.GetSessionExecutionMode = [](Given options, ExecutionMode& out) {
    out = options.execution_mode;
  };
  api.EnableMemPattern = [](Options options) { options.has_memory_pattern = true; };
  api.DisableMemPattern = [](Options options) { options.has_memory_pattern = false; };
  api.GetMemPatternEnabled = [](Given options, int& out) { out = options.has_memory_pattern; };
  api.SetSessionGraphOptimizationLevel.accept();
  api.SetInterOpNumThreads.accept();
  api.EnableCpuMemArena.accept();
  api.DisableCpuMemArena.accept();
  api.SetSessionLogVerbosityLevel.accept();
  api.SetDeterministicCompute.accept();
  api.SessionOptionsSetCustomCreateThreadFn.accept();
  api.SessionOptionsSetCustomThreadCreationOptions.accept();
  api.SessionOptionsSetCustomJoinThreadFn.accept();
}

}  // namespace

void fill_session_option_slots(OrtApi& api) {
  using Options = OrtSessionOptions&;
  api.CreateSessionOptions = [](OrtSessionOptions*& out) { out = new OrtSessionOptions; };
  api.CloneSessionOptions = [](const OrtSessionOptions& options, OrtSessionOptions*& out) {
    out = new OrtSessionOptions(options);
  };
  api.ReleaseSessionOptions.deletes();

  api.SetIntraOpNumThreads = [](Options options, int count) {
    options.threads = thread_count(count);
  };
  api.DisablePerSessionThreads = [](Options options) { options.has_own_threads = false; };
  api.SetOptimizedModelFilePath = [](Options options, PathArgument path) {
    options.saved_path = std::move(path.text);
  };
  api.EnableProfiling = [](Options options, const OrtChar*) { options.asks_for_profile = true; };
  api.DisableProfiling = [](Options options) { options.asks_for_profile = false; };
  api.SessionOptionsSetLoadCancellationFlag = [](Options options, bool cancels) {
    options.is_load_cancelled.store(cancels);
  };

  api.SetSessionLogId = [](Options options, std::string_view id) { options.log_id = id; };
  api.SetSessionLogSeverityLevel = [](Options options, int level) {
    options.log_level = level == -1 ? std::nullopt : std::optional(logging_level(level));
  };
  api.SetUserLoggingFunction = [](Options options, OrtLoggingFunction function, void* state) {
    options.log_function = function;
    options.log_state = state;
  };
  fill_model_change_slots(api);
  fill_entry_slots(api);
  accept_session_hints(api);
}

}  // namespace ferrule::ortapi
