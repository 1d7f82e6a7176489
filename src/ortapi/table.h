// The table of functions that programs call, and the parts that fill it.
#pragma once

#include "ortapi/slot.h"

struct OrtApi {
#define FERRULE_SLOT(name, ...) ferrule::ortapi::Slot<#name, __VA_ARGS__> name;
#include "ortapi/slots.h"
#undef FERRULE_SLOT
  /// Bindings copy the table up to the end that they know, and fail on a null entry. This is room
  /// for many years of releases.
  ferrule::ortapi::FailingSlots<"A function of a recent version of the C API", 1024> later;
};

namespace ferrule::ortapi {

/// The release of ONNX Runtime that this library stands in for. Bindings parse the string, so it
/// holds only the version.
constexpr const char* kImitatedRelease = "1.32.0";

// Each is in the file of its name.
void fill_allocator_slots(OrtApi& api);
void fill_binding_slots(OrtApi& api);
void fill_container_slots(OrtApi& api);
void fill_device_slots(OrtApi& api);
void fill_environment_slots(OrtApi& api);
void fill_key_value_slots(OrtApi& api);
void fill_memory_info_slots(OrtApi& api);
void fill_metadata_slots(OrtApi& api);
void fill_provider_slots(OrtApi& api);
void fill_run_slots(OrtApi& api);
void fill_session_slots(OrtApi& api);
void fill_session_option_slots(OrtApi& api);
void fill_status_slots(OrtApi& api);
void fill_string_slots(OrtApi& api);
void fill_type_info_slots(OrtApi& api);
void fill_value_slots(OrtApi& api);

}  // namespace ferrule::ortapi
