#include "ortapi/memory_info.h"

#include "ortapi/table.h"

OrtMemoryInfo OrtMemoryInfo::on_gpu(int gpu_id) {
  return {.name = "Cuda", .device_type = OrtMemoryInfoDeviceType::Gpu, .id = gpu_id};
}

std::optional<int> OrtMemoryInfo::gpu_id() const {
  const bool is_own =
      device_type == OrtMemoryInfoDeviceType::Gpu && reach == OrtDeviceMemoryType::Default;
  return is_own ? std::optional(id) : std::nullopt;
}

bool OrtMemoryInfo::is_same_place(const OrtMemoryInfo& other) const {
  return device_type == other.device_type && reach == other.reach && id == other.id;
}

namespace ferrule::ortapi {
namespace {

OrtMemoryInfo memory_named(std::string_view name, int id) {
  if (name == "Cpu") return {};
  require(name == "Cuda" || name == "CudaPinned",
          R"(Ferrule has no memory named "{}". Use "Cpu", "Cuda" or "CudaPinned")", name);
  OrtMemoryInfo info = OrtMemoryInfo::on_gpu(id);
  info.name = name;
  if (name == "CudaPinned") info.reach = OrtDeviceMemoryType::HostAccessible;
  return info;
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
    require(device_type == OrtMemoryInfoDeviceType::Cpu ||
                (device_type == OrtMemoryInfoDeviceType::Gpu && vendor == OrtMemoryInfo::kNvidia),
            "Ferrule has no such device. Use the CPU, or a GPU of the vendor 0x10DE (NVIDIA)");
    out = new OrtMemoryInfo{std::string(name), type, OrtMemType::Default, device_type, reach, id};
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
  api.MemoryInfoGetVendorId = [](Info info) {
    return info.device_type == OrtMemoryInfoDeviceType::Gpu ? OrtMemoryInfo::kNvidia : 0;
  };
}

}  // namespace ferrule::ortapi
