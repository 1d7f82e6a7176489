// The part of wgpu-native's C interface that the driver calls. Its headers change with each major
// version, and a build should not need them, so the layouts of one version are stated here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace ferrule::webgpu::wgpu {

constexpr uint32_t kMajorVersion = 29;

using Handle = void*;

constexpr uint32_t kWgslSource = 2;
constexpr uint32_t kInstanceExtras = 0x30004;
/// Vulkan, Metal and Direct3D 12. OpenGL's compute shaders have too many faults.
constexpr uint64_t kPrimaryBackends = 1 | 4 | 8;
constexpr uint32_t kTimestampFeature = 9;
constexpr uint32_t kF16Feature = 11;
constexpr uint32_t kCpuAdapter = 3;
constexpr uint32_t kAllowProcessEvents = 2;
constexpr uint32_t kSuccess = 1;
constexpr uint32_t kOutOfMemory = 3;
constexpr uint32_t kTimestampQuery = 2;
constexpr uint64_t kComputeStage = 4;
constexpr uint64_t kMapRead = 1;
/// The usages QueryResolve and CopySrc.
constexpr uint64_t kResolveUsage = 0x200 | 0x4;
enum class BindingType : uint32_t { Uniform = 2, Storage = 3, ReadOnlyStorage = 4 };

struct Text {
  const char* data = nullptr;
  size_t size = 0;

  static Text of(std::string_view text) { return {text.data(), text.size()}; }
  std::string copy() const {
    return data == nullptr ? "" : size == SIZE_MAX ? data : std::string(data, size);
  }
};

struct Chain {
  const Chain* next;
  uint32_t type;
};

/// The start of most descriptors.
struct Head {
  const Chain* next = nullptr;
  Text label;
};

struct InstanceExtras {
  Chain chain{nullptr, kInstanceExtras};
  uint64_t backends = kPrimaryBackends;
  /// Flags, compilers, budgets and a display, for all of which zero is the default.
  uint64_t defaults[16] = {};
};

struct InstanceDescriptor {
  const Chain* next;
  size_t feature_count = 0;
  const uint32_t* features = nullptr;
  const void* limits = nullptr;
};

struct AdapterInfo {
  Chain* next;
  Text vendor;
  Text architecture;
  Text device;
  Text description;
  uint32_t backend;
  uint32_t type;
  uint32_t numbers[4];
};

/// A limit that has all of its bits set is the specification's default.
struct Limits {
  Chain* next;
  uint32_t before[11];
  uint32_t storage_buffers_per_stage;
  uint32_t textures_and_uniforms[2];
  uint64_t uniform_binding_size;
  uint64_t storage_binding_size;
  uint32_t alignments_and_vertices[3];
  uint64_t buffer_size;
  uint32_t after[12];
};

template <class Function>
struct CallbackInfo {
  const Chain* next = nullptr;
  uint32_t mode = kAllowProcessEvents;
  Function* function;
  void* first = nullptr;
  void* second = nullptr;
};

using OnDeviceEvent = void(const Handle* device, uint32_t kind, Text message, void*, void*);
using OnDevice = void(uint32_t status, Handle device, Text message, void*, void*);
using OnMapped = void(uint32_t status, Text message, void*, void*);

struct DeviceDescriptor {
  Head head;
  size_t feature_count;
  const uint32_t* features;
  const Limits* limits;
  Head queue;
  CallbackInfo<OnDeviceEvent> on_loss;
  struct {
    const Chain* next;
    OnDeviceEvent* function;
    void* first;
    void* second;
  } on_error;
};

struct BufferDescriptor {
  Head head;
  uint64_t usage;
  uint64_t size;
  uint32_t is_mapped = 0;
};

struct WgslSource {
  Chain chain{nullptr, kWgslSource};
  Text code;
};

struct LayoutEntry {
  const Chain* next = nullptr;
  uint32_t binding;
  uint64_t visibility = kComputeStage;
  uint32_t array_size = 0;
  const Chain* buffer_next = nullptr;
  BindingType type;
  uint32_t has_dynamic_offset = 0;
  uint64_t least_size = 0;
  /// A sampler, a texture and a storage texture, which zeros mark as unused.
  uint64_t unused[8] = {};
};

/// For the layout of a bind group, and for that of a pipeline.
struct ListDescriptor {
  Head head;
  size_t count;
  const void* items;
  uint32_t immediate_size = 0;
};

struct PipelineDescriptor {
  Head head;
  Handle layout;
  const Chain* compute_next = nullptr;
  Handle module;
  Text entry_point;
  size_t constant_count = 0;
  const void* constants = nullptr;
};

struct BindGroupEntry {
  const Chain* next;
  uint32_t binding;
  Handle buffer;
  uint64_t offset;
  uint64_t size;
  Handle sampler = nullptr;
  Handle texture = nullptr;
};

struct BindGroupDescriptor {
  Head head;
  Handle layout;
  size_t count;
  const BindGroupEntry* entries;
};

struct QuerySetDescriptor {
  Head head;
  uint32_t type = kTimestampQuery;
  uint32_t count;
};

struct TimestampWrites {
  const Chain* next;
  Handle queries;
  uint32_t first;
  uint32_t last;
};

struct PassDescriptor {
  Head head;
  const TimestampWrites* timestamps;
};

// Each function's name without "wgpu", and its type.
#define FERRULE_WGPU_FUNCTIONS(F)                                                                 \
  F(CreateInstance, Handle(const InstanceDescriptor*))                                            \
  F(InstanceEnumerateAdapters, size_t(Handle, const void*, Handle*))                              \
  F(AdapterGetInfo, uint32_t(Handle, AdapterInfo*))                                               \
  F(AdapterInfoFreeMembers, void(AdapterInfo))                                                    \
  F(AdapterGetLimits, uint32_t(Handle, Limits*))                                                  \
  F(AdapterHasFeature, uint32_t(Handle, uint32_t))                                                \
  F(AdapterRequestDevice, uint64_t(Handle, const DeviceDescriptor*, CallbackInfo<OnDevice>))      \
  F(DeviceGetQueue, Handle(Handle))                                                               \
  F(DevicePoll, uint32_t(Handle, uint32_t, const uint64_t*))                                      \
  F(DeviceCreateBuffer, Handle(Handle, const BufferDescriptor*))                                  \
  F(DeviceCreateShaderModule, Handle(Handle, const Head*))                                        \
  F(DeviceCreateBindGroupLayout, Handle(Handle, const ListDescriptor*))                           \
  F(DeviceCreatePipelineLayout, Handle(Handle, const ListDescriptor*))                            \
  F(DeviceCreateComputePipeline, Handle(Handle, const PipelineDescriptor*))                       \
  F(DeviceCreateBindGroup, Handle(Handle, const BindGroupDescriptor*))                            \
  F(DeviceCreateQuerySet, Handle(Handle, const QuerySetDescriptor*))                              \
  F(DeviceCreateCommandEncoder, Handle(Handle, const Head*))                                      \
  F(ComputePipelineGetBindGroupLayout, Handle(Handle, uint32_t))                                  \
  F(CommandEncoderBeginComputePass, Handle(Handle, const PassDescriptor*))                        \
  F(CommandEncoderCopyBufferToBuffer, void(Handle, Handle, uint64_t, Handle, uint64_t, uint64_t)) \
  F(CommandEncoderResolveQuerySet, void(Handle, Handle, uint32_t, uint32_t, Handle, uint64_t))    \
  F(CommandEncoderFinish, Handle(Handle, const Head*))                                            \
  F(ComputePassEncoderSetPipeline, void(Handle, Handle))                                          \
  F(ComputePassEncoderSetBindGroup, void(Handle, uint32_t, Handle, size_t, const uint32_t*))      \
  F(ComputePassEncoderDispatchWorkgroups, void(Handle, uint32_t, uint32_t, uint32_t))             \
  F(ComputePassEncoderEnd, void(Handle))                                                          \
  F(QueueWriteBuffer, void(Handle, Handle, uint64_t, const void*, size_t))                        \
  F(QueueSubmit, void(Handle, size_t, const Handle*))                                             \
  F(QueueGetTimestampPeriod, float(Handle))                                                       \
  F(BufferMapAsync, uint64_t(Handle, uint64_t, size_t, size_t, CallbackInfo<OnMapped>))           \
  F(BufferGetConstMappedRange, const void*(Handle, size_t, size_t))                               \
  F(BufferUnmap, void(Handle))                                                                    \
  F(BufferDestroy, void(Handle))                                                                  \
  F(InstanceRelease, void(Handle))                                                                \
  F(AdapterRelease, void(Handle))                                                                 \
  F(DeviceRelease, void(Handle))                                                                  \
  F(QueueRelease, void(Handle))                                                                   \
  F(BufferRelease, void(Handle))                                                                  \
  F(ShaderModuleRelease, void(Handle))                                                            \
  F(BindGroupLayoutRelease, void(Handle))                                                         \
  F(PipelineLayoutRelease, void(Handle))                                                          \
  F(ComputePipelineRelease, void(Handle))                                                         \
  F(BindGroupRelease, void(Handle))                                                               \
  F(QuerySetRelease, void(Handle))                                                                \
  F(CommandEncoderRelease, void(Handle))                                                          \
  F(ComputePassEncoderRelease, void(Handle))                                                      \
  F(CommandBufferRelease, void(Handle))

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a name and a type.
#define FERRULE_WGPU_MEMBER(name, ...) std::add_pointer_t<__VA_ARGS__> name;
  // NOLINTNEXTLINE(readability-identifier-naming): the names are the library's.
  FERRULE_WGPU_FUNCTIONS(FERRULE_WGPU_MEMBER)
#undef FERRULE_WGPU_MEMBER
};

/// Loads the library from FERRULE_WGPU_LIBRARY, or else from beside Ferrule, from PyPI's package
/// "wgpu" or from the system. Throws a Device error if it is missing or of another version.
Api load_api();

}  // namespace ferrule::webgpu::wgpu
