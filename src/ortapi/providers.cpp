// Execution providers. The CPU's and CUDA's are Ferrule's two devices.
#include <charconv>

#include "ortapi/allocators.h"
#include "ortapi/gpu.h"
#include "ortapi/session_options.h"
#include "ortapi/table.h"

/// Every option but the device, the stream and use_tf32 is a hint, and is stored only so that it
/// can be read back.
struct OrtCUDAProviderOptionsV2 {
  ferrule::ortapi::Entries entries{{"device_id", "0"}, {"use_tf32", "1"}};
  int gpu_id = 0;
  void* stream = nullptr;
  bool uses_tf32 = true;
};

namespace ferrule::ortapi {
namespace {

constexpr std::string_view kStreamKey = "user_compute_stream";

template <class Number>
Number option_number(std::string_view key, std::string_view text) {
  Number number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || stop != text.data() + text.size()) {
    refuse(OrtErrorCode::Fail, R"(the option "{}" is "{}". Give a whole number)", key, text);
  }
  return number;
}

bool option_flag(std::string_view key, std::string_view text) {
  if (text == "1" || text == "true" || text == "True") return true;
  if (text == "0" || text == "false" || text == "False") return false;
  refuse(OrtErrorCode::Fail, R"(the option "{}" is "{}". Give 0 or 1)", key, text);
}

void set_cuda_option(OrtCUDAProviderOptionsV2& options, std::string_view key,
                     std::string_view value) {
  if (key.starts_with("gpu_external_") && value != "0") {
    fail(ErrorKind::Unsupported, "Ferrule allocates a GPU's memory itself. Leave out \"{}\"", key);
  }
  if (key == "device_id") options.gpu_id = option_number<int>(key, value);
  if (key == "use_tf32") options.uses_tf32 = option_flag(key, value);
  if (key == kStreamKey) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the option is an address, written as a number.
    options.stream = reinterpret_cast<void*>(option_number<uintptr_t>(key, value));
  }
  options.entries[std::string(key)] = value;
}

void require_stream_key(std::string_view key) {
  require(key == kStreamKey, R"(the option "{}" is not a pointer. Only "{}" is)", key, kStreamKey);
}

Provider cuda_provider(int gpu_id, void* stream, bool uses_tf32 = true) {
  return {gpu_id, stream == nullptr ? std::nullopt : std::optional(stream), uses_tf32};
}

bool has_usable_gpu() try {
  Gpu::numbered(0);
  return true;
} catch (const Error&) {
  return false;
}

[[noreturn]] void refuse_provider(OrtErrorCode code, std::string_view name) {
  refuse(code,
         "the {} execution provider is not enabled in this build, which is Ferrule. Use the CPU's, "
         "or CUDA's through its own function",
         name);
}

/// Makes a slot fail as in a build of ONNX Runtime without the provider.
template <SlotName Provider, SlotName Name, class... Arguments>
void lack(Slot<Name, OrtStatus*(Arguments...)>& slot) {
  slot = [](Arguments...) { refuse_provider(OrtErrorCode::Fail, Provider.text); };
}

template <SlotName Provider, class... Slots>
void lack_all(Slots&... slots) {
  (lack<Provider>(slots), ...);
}

void fill_absent_provider_slots(OrtApi& api) {
  lack_all<"TensorRT">(api.SessionOptionsAppendExecutionProvider_TensorRT,
                       api.SessionOptionsAppendExecutionProvider_TensorRT_V2,
                       api.CreateTensorRTProviderOptions);
  lack_all<"ROCm">(api.SessionOptionsAppendExecutionProvider_ROCM, api.CreateROCMProviderOptions);
  lack_all<"OpenVINO">(api.SessionOptionsAppendExecutionProvider_OpenVINO,
                       api.SessionOptionsAppendExecutionProvider_OpenVINO_V2);
  lack_all<"CANN">(api.SessionOptionsAppendExecutionProvider_CANN, api.CreateCANNProviderOptions);
  lack_all<"oneDNN">(api.SessionOptionsAppendExecutionProvider_Dnnl, api.CreateDnnlProviderOptions);
  lack_all<"MIGraphX">(api.SessionOptionsAppendExecutionProvider_MIGraphX);
  lack_all<"Vitis AI">(api.SessionOptionsAppendExecutionProvider_VitisAI);
  api.GetExecutionProviderApi = [](std::string_view name, uint32_t, const void*& out) {
    out = nullptr;
    refuse_provider(OrtErrorCode::InvalidArgument, name);
  };
}

void fill_cuda_slots(OrtApi& api) {
  using Cuda = OrtCUDAProviderOptionsV2;
  api.SessionOptionsAppendExecutionProvider_CUDA = [](OrtSessionOptions& options,
                                                      const OrtCUDAProviderOptions& cuda) {
    append_provider(options, cuda_provider(cuda.gpu_id, cuda.has_stream ? cuda.stream : nullptr));
  };
  api.SessionOptionsAppendExecutionProvider_CUDA_V2 = [](OrtSessionOptions& options,
                                                         const Cuda& cuda) {
    append_provider(options, cuda_provider(cuda.gpu_id, cuda.stream, cuda.uses_tf32));
  };
  api.CreateCUDAProviderOptions = [](Cuda*& out) { out = new Cuda; };
  api.ReleaseCUDAProviderOptions.deletes();
  api.UpdateCUDAProviderOptions = [](Cuda& cuda, const char* const* first_key,
                                     const char* const* first_value, size_t count) {
    const auto keys = full_array_of(first_key, count, "keys");
    const auto values = full_array_of(first_value, count, "values");
    for (size_t i = 0; i < count; ++i) set_cuda_option(cuda, keys[i], values[i]);
  };
  api.UpdateCUDAProviderOptionsWithValue = [](Cuda& cuda, std::string_view key, void* value) {
    require_stream_key(key);
    set_cuda_option(cuda, key, std::to_string(reinterpret_cast<uintptr_t>(value)));
  };
  api.GetCUDAProviderOptionsByName = [](const Cuda& cuda, std::string_view key, void*& out) {
    require_stream_key(key);
    out = cuda.stream;
  };
  api.GetCUDAProviderOptionsAsString = [](const Cuda& cuda, OrtAllocator& allocator, char*& out) {
    std::string text;
    for (const auto& [key, value] : cuda.entries) {
      text += fmt::format("{}{}={}", text.empty() ? "" : ";", key, value);
    }
    out = allocate_text(allocator, text).release();
  };
}

}  // namespace

void append_provider(OrtSessionOptions& options, const Provider& provider) {
  if (provider.gpu_id) Gpu::numbered(*provider.gpu_id);
  if (!options.provider) options.provider = provider;
}

void fill_provider_slots(OrtApi& api) {
  api.GetAvailableProviders = [](char**& out, int& count) {
    static char cuda_name[] = "CUDAExecutionProvider";
    static char cpu_name[] = "CPUExecutionProvider";
    // Programs use the first provider in the list, so CUDA is listed only if it works.
    const bool has_gpu = has_usable_gpu();
    out = has_gpu ? new char* [] { cuda_name, cpu_name } : new char* [] { cpu_name };
    count = has_gpu ? 2 : 1;
  };
  api.ReleaseAvailableProviders = [](char** names, int) { delete[] names; };
  api.SessionOptionsAppendExecutionProvider = [](OrtSessionOptions& options, std::string_view name,
                                                 const char* const*, const char* const*, size_t) {
    if (name != "CPU" && name != "CPUExecutionProvider") {
      refuse_provider(OrtErrorCode::InvalidArgument, name);
    }
    append_provider(options, {});
  };
  // A preference, which the CPU satisfies where there is no plug-in provider.
  api.SessionOptionsSetEpSelectionPolicy.accept();
  api.SetEpDynamicOptions.accept();
  fill_cuda_slots(api);
  fill_absent_provider_slots(api);
}

}  // namespace ferrule::ortapi
