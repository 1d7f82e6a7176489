// Choosing a provider by its device. As in ONNX Runtime's own builds, the list holds the CPU, and
// CUDA is appended through its own functions.
#include "ortapi/key_values.h"
#include "ortapi/session_options.h"
#include "ortapi/table.h"

// There is one of each, so they need no members.
struct OrtHardwareDevice {};
struct OrtEpDevice {};

namespace ferrule::ortapi {
namespace {

constexpr OrtHardwareDevice kCpuHardware;
constexpr OrtEpDevice kCpuDevice;
constexpr const OrtEpDevice* kDevices[] = {&kCpuDevice};

const OrtKeyValuePairs* no_entries() {
  static const auto* entries = new OrtKeyValuePairs;
  return entries;
}

void fill_hardware_slots(OrtApi& api) {
  using Hardware = const OrtHardwareDevice*;
  api.GetNumHardwareDevices = [](const OrtEnv&, size_t& out) { out = 1; };
  api.GetHardwareDevices = [](const OrtEnv&, Hardware* out, size_t room) {
    require(room >= 1, "there is no room for the one device. Ask GetNumHardwareDevices first");
    array_of(out, room, "results")[0] = &kCpuHardware;
  };
  // The maker and the model are left unknown.
  api.HardwareDevice_Type = [](Hardware) { return OrtHardwareDeviceType::Cpu; };
  api.HardwareDevice_Metadata = [](Hardware) { return no_entries(); };
}

}  // namespace

void fill_device_slots(OrtApi& api) {
  using Device = const OrtEpDevice*;
  api.GetEpDevices = [](const OrtEnv&, const Device*& out, size_t& count) {
    out = kDevices;
    count = std::size(kDevices);
  };
  api.EpDevice_EpName = [](Device) { return "CPUExecutionProvider"; };
  api.EpDevice_EpVendor = [](Device) { return "Ferrule"; };
  api.EpDevice_EpMetadata = [](Device) {
    static const auto* entries = new OrtKeyValuePairs(Entries{{"version", kImitatedRelease}});
    return entries;
  };
  api.EpDevice_EpOptions = [](Device) { return no_entries(); };
  api.EpDevice_Device = [](Device) { return &kCpuHardware; };
  api.SessionOptionsAppendExecutionProvider_V2 =
      [](OrtSessionOptions& options, OrtEnv&, const Device* devices, size_t count,
         const char* const*, const char* const*, size_t) {
        require(std::ranges::equal(array_of(devices, count, "devices"), kDevices),
                "the devices are not Ferrule's. Pass the one that GetEpDevices gives");
        append_provider(options, {});
      };
  fill_hardware_slots(api);
}

}  // namespace ferrule::ortapi
