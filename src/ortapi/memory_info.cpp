#include "ortapi/memory_info.h"

#include "ortapi/table.h"

OrtMemoryInfo OrtMemoryInfo::on_gpu(int gpu_id) {
  return {
      .name = "Cuda", .device_type = OrtMemoryInfoDeviceType::Gpu, .id = gpu_id, .vendor = kNvidia};
}

std::optional<int> OrtMemoryInfo::gpu_id() const {
  const bool is_own =
      device_type == OrtMemoryInfoDeviceType::Gpu && reach == OrtDeviceMemoryType::Default;
  return is_own ? std::optional(id) : std::nullopt;
}

bool OrtMemoryInfo::is_same_place(const OrtMemoryInfo& other) const {
  return device_type == other.device_type && reach == other.reach && id == other.id &&
         (device_type == OrtMemoryInfoDeviceType::Cpu || vendor == other.vendor);
}

void OrtMemoryInfo::require_usable() const {
  ferrule::require(device_type == OrtMemoryInfoDeviceType::Cpu ||
                       (device_type == OrtMemoryInfoDeviceType::Gpu && vendor == kNvidia),
                   R"(Ferrule cannot use "{}" memory. Use "Cpu", "Cuda" or "CudaPinned")", name);
}

namespace ferrule::ortapi {
namespace {

struct NamedMemory {
  std::string_view name;
  OrtMemoryInfoDeviceType device_type;
  uint32_t vendor;
  OrtDeviceMemoryType reach = OrtDeviceMemoryType::Default;
};

OrtMemoryInfo memory_named(std::string_view name, int id) {
  using enum OrtMemoryInfoDeviceType;
  constexpr uint32_t kAmd = 0x1002, kIntel = 0x8086, kMicrosoft = 0x1414, kQualcomm = 0x5143;
  constexpr auto kPinned = OrtDeviceMemoryType::HostAccessible;
  static constexpr NamedMemory kKinds[] = {{"Cpu", Cpu, 0},
                                           {"CpuAligned4K", Cpu, 0},
                                           {"QnnHtpShared", Cpu, kQualcomm, kPinned},
                                           {"Cuda", Gpu, OrtMemoryInfo::kNvidia},
                                           {"CudaPinned", Gpu, OrtMemoryInfo::kNvidia, kPinned},
                                           {"Hip", Gpu, kAmd},
                                           {"HipPinned", Gpu, kAmd, kPinned},
                                           {"DML", Gpu, kMicrosoft},
                                           {"OpenVINO_GPU", Gpu, kIntel},
                                           {"OpenVINO_RT_NPU", Npu, kIntel},
                                           {"WebGPU_Buf", Gpu, 0},
                                           {"WebGPU_Buffer", Gpu, 0},
                                           {"WebNN_Ten", Gpu, 0},
                                           {"WebNN_Tensor", Gpu, 0}};
  const auto* kind = std::ranges::find(kKinds, name, &NamedMemory::name);
  require(kind != std::end(kKinds),
          R"(there is no memory named "{}". Use "Cpu", "Cuda" or "CudaPinned")", name);
  return {.name = std::string(name),
          .device_type = kind->device_type,
          .reach = kind->reach,
          .id = name == "Cpu" ? 0 : id,
          .vendor = kind->vendor};
}

}  // namespace

void fill_memory_info_slots(OrtApi& api) {
  using Info = const OrtMemoryInfo&;
  api.CreateCpuMemoryInfo = [](OrtAllocatorType type, OrtMemType use, OrtMemoryInfo*& out) {
    out = new OrtMemoryInfo{.allocator_type = type, .use = use};
  };
  api.CreateMemoryInfo = [](std::string_view name, OrtAllocatorType type, int id, OrtMemType use,
                            OrtMemoryInfo*& out) {
    out = new OrtMemoryInfo(memory_named(name, id));
    out->allocator_type = type;
    out->use = use;
  };
  api.CreateMemoryInfo_V2 = [](std::string_view name, OrtMemoryInfoDeviceType device_type,
                               uint32_t vendor, int32_t id, OrtDeviceMemoryType reach,
                               size_t /*alignment*/, OrtAllocatorType type, OrtMemoryInfo*& out) {
    out = new OrtMemoryInfo{
        std::string(name), type, OrtMemType::Default, device_type, reach, id, vendor};
  };
  api.ReleaseMemoryInfo.deletes();

  api.CompareMemoryInfo = [](Info a, Info b, int& out) {
    const bool is_same = a.is_same_place(b) && a.name == b.name && a.use == b.use &&
                         a.allocator_type == b.allocator_type;
    out = is_same ? 0 : -1;
  };
  api.MemoryInfoGetName = [](Info info, const char*& out) { out = info.name.c_str(); };
  api.MemoryInfoGetId = [](Info info, int& out) { out = info.id; };
  api.MemoryInfoGetMemType = [](Info info, OrtMemType& out) { out = info.use; };
  api.MemoryInfoGetType = [](Info info, OrtAllocatorType& out) { out = info.allocator_type; };
  api.MemoryInfoGetDeviceType = [](Info info, OrtMemoryInfoDeviceType& out) {
    out = info.device_type;
  };
  api.MemoryInfoGetDeviceMemType = [](Info info) { return info.reach; };
  api.MemoryInfoGetVendorId = [](Info info) { return info.vendor; };
}

}  // namespace ferrule::ortapi
