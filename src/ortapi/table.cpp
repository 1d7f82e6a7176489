// The table, and the three functions that the library exports.
#include "ortapi/table.h"

#include "engine/file/build_identity.h"
#include "ortapi/environment.h"
#include "ortapi/session_options.h"

/// Ferrule compiles no model for a provider. The table exists because C#'s binding reads it as it
/// starts.
struct OrtCompileApi {
  ferrule::ortapi::Slot<"ReleaseModelCompilationOptions", void(void*)> release;
  ferrule::ortapi::FailingSlots<"The compile API", 255> others;
};

namespace ferrule::ortapi {
namespace {

OrtApi make_table() {
  OrtApi api;
  for (const auto fill :
       {fill_allocator_slots, fill_binding_slots, fill_container_slots, fill_device_slots,
        fill_environment_slots, fill_key_value_slots, fill_memory_info_slots, fill_metadata_slots,
        fill_provider_slots, fill_run_slots, fill_session_slots, fill_session_option_slots,
        fill_status_slots, fill_string_slots, fill_type_info_slots, fill_value_slots}) {
    fill(api);
  }
  api.GetBuildInfoString = [] {
    static const std::string text = fmt::format("Ferrule {}, standing in for ONNX Runtime {}",
                                                engine::kRelease, kImitatedRelease);
    was_used = true;
    return text.c_str();
  };
  api.GetCompileApi = [] {
    static constexpr OrtCompileApi kTable{};
    return &kTable;
  };
  return api;
}

const OrtApi* table_of_version(uint32_t version) {
  static const OrtApi table = make_table();
  return version == 0 ? nullptr : &table;
}

}  // namespace

void refuse_null(size_t position) { fail("argument {} is null, and must not be", position); }

extern "C" {

FERRULE_API const OrtApiBase* OrtGetApiBase() noexcept {
  static constexpr OrtApiBase kBase{table_of_version, [] { return kImitatedRelease; }};
  return &kBase;
}

// NOLINTBEGIN(readability-identifier-naming): the names are ONNX Runtime's.
FERRULE_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options,
                                                                    int /*uses_arena*/) noexcept
    try {
  append_provider(checked_argument<OrtSessionOptions&>(options, 1), {});
  return nullptr;
} catch (...) {
  return status_of_exception("OrtSessionOptionsAppendExecutionProvider_CPU");
}

FERRULE_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions* options,
                                                                     int gpu_id) noexcept try {
  append_provider(checked_argument<OrtSessionOptions&>(options, 1), {.gpu_id = gpu_id});
  return nullptr;
} catch (...) {
  return status_of_exception("OrtSessionOptionsAppendExecutionProvider_CUDA");
}
// NOLINTEND(readability-identifier-naming)

}  // extern "C"

}  // namespace ferrule::ortapi
