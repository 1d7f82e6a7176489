// The driver on wgpu-native, which reaches a GPU through Vulkan, Metal or Direct3D 12.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstring>
#include <mutex>
#include <new>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "backends/webgpu/driver.h"
#include "backends/webgpu/native/wgpu_api.h"
#include "base/check.h"
#include "base/os/abort.h"
#include "base/os/process.h"
#include "base/shapes.h"

namespace ferrule::webgpu {
namespace {

using wgpu::Handle;

struct Failure {
  uint32_t kind;
  std::string message;
};

/// The library reports an error from within the call that caused it, and so on the caller's thread.
thread_local std::optional<Failure> first_failure;

/// Set in the child of a process that had opened a device, where the GPU's driver has no threads.
std::atomic<bool> is_forked = false;

/// Set on a thread that has survived the library's abort. The library takes such a thread to be
/// panicking for good, and frees nothing that is released on it.
thread_local bool has_survived_abort = false;

template <class Release>
void release_on_sound_thread(const Release& release, Handle handle) {
  if (!has_survived_abort) return release(handle);
  try {
    std::thread(release, handle).join();
  } catch (const std::system_error&) {
    release(handle);
  }
}

struct Candidate {
  Object handle;
  uint32_t type;
  std::string description;
};

/// Discrete GPUs, then integrated ones, then the unknown, and software last.
std::vector<Candidate> list_adapters(const wgpu::Api& api, Handle instance) {
  constexpr const char* kBackends[] = {"", "", "", "", "Direct3D 12", "Metal", "Vulkan"};
  std::vector<Handle> handles(api.InstanceEnumerateAdapters(instance, nullptr, nullptr));
  if (!handles.empty()) api.InstanceEnumerateAdapters(instance, nullptr, handles.data());
  std::vector<Candidate> candidates;
  for (Handle handle : handles) {
    wgpu::AdapterInfo info{};
    api.AdapterGetInfo(handle, &info);
    const char* backend = info.backend < std::size(kBackends) ? kBackends[info.backend] : "";
    candidates.push_back(
        {Object(handle, api.AdapterRelease), info.type,
         fmt::format("{} on {} {}", info.device.copy(), backend, info.description.copy())});
    api.AdapterInfoFreeMembers(info);
  }
  std::ranges::stable_sort(candidates, {}, [](const Candidate& each) {
    return each.type == wgpu::kCpuAdapter ? UINT32_MAX : each.type;
  });
  return candidates;
}

Candidate choose_adapter(const wgpu::Api& api, Handle instance, size_t index) {
  std::vector<Candidate> candidates = list_adapters(api, instance);
  if (index < candidates.size()) return candidates[index];
  if (candidates.empty()) {
    fail(ErrorKind::Device,
         "WebGPU finds no adapter. Install the GPU's Vulkan driver and the Vulkan loader (on "
         "Debian, "
         "mesa-vulkan-drivers for AMD and Intel), or use the device \"cpu\"");
  }
  std::string list;
  for (size_t i = 0; i < candidates.size(); ++i) {
    list += fmt::format("{}webgpu:{} is {}", i == 0 ? "" : "; ", i, candidates[i].description);
  }
  fail(ErrorKind::Device, "WebGPU has no adapter {}. Choose another: {}", index, list);
}

void refuse_if_forked() {
  if (!is_forked) return;
  fail(ErrorKind::Device,
       "WebGPU cannot be used in the child of a fork, once the parent has used it. Start the "
       "process afresh, as with the method \"spawn\" of Python's multiprocessing");
}

class WgpuDriver final : public Driver {
 public:
  explicit WgpuDriver(int index) : api_(wgpu::load_api()) {
    const wgpu::InstanceExtras extras;
    const wgpu::InstanceDescriptor descriptor{&extras.chain};
    instance_ = Object(api_.CreateInstance(&descriptor), api_.InstanceRelease);
    const Candidate chosen = choose_adapter(api_, instance_.get(), index);
    adapter_.description = chosen.description;
    adapter_.is_software = chosen.type == wgpu::kCpuAdapter;
    open_device(chosen.handle.get());
    queue_ = Object(api_.DeviceGetQueue(device_.get()), api_.QueueRelease);
  }

  WgpuDriver(const WgpuDriver&) = delete;
  WgpuDriver& operator=(const WgpuDriver&) = delete;
  ~WgpuDriver() override {
    // Releasing a device waits for it, which could hang or abort if it is lost.
    if (is_lost_)
      static_cast<void>(new (std::nothrow) std::array<Object, 3>{instance_, device_, queue_});
  }

  const Adapter& adapter() const override { return adapter_; }
  bool is_lost() const override { return is_lost_; }

  Object make_buffer(uint32_t bytes, Usage usage) override {
    return buffer_for(bytes, static_cast<uint32_t>(usage));
  }

  Object make_pipeline(std::string_view wgsl, std::string_view layout) override {
    const wgpu::WgslSource source{.code = wgpu::Text::of(wgsl)};
    const wgpu::Head head{&source.chain};
    const Object module =
        checked(api_.DeviceCreateShaderModule(device_.get(), &head), api_.ShaderModuleRelease);
    std::vector<wgpu::LayoutEntry> entries;
    for (const char kind : layout) {
      using enum wgpu::BindingType;
      entries.push_back({.binding = static_cast<uint32_t>(entries.size()),
                         .type = kind == kUniform    ? Uniform
                                 : kind == kWritable ? Storage
                                                     : ReadOnlyStorage});
    }
    const wgpu::ListDescriptor bindings{.count = entries.size(), .items = entries.data()};
    const Object group = checked(api_.DeviceCreateBindGroupLayout(device_.get(), &bindings),
                                 api_.BindGroupLayoutRelease);
    Handle group_handle = group.get();
    const wgpu::ListDescriptor groups{.count = 1, .items = static_cast<const void*>(&group_handle)};
    const Object whole = checked(api_.DeviceCreatePipelineLayout(device_.get(), &groups),
                                 api_.PipelineLayoutRelease);
    const wgpu::PipelineDescriptor descriptor{
        .layout = whole.get(), .module = module.get(), .entry_point = wgpu::Text::of("main")};
    return checked(api_.DeviceCreateComputePipeline(device_.get(), &descriptor),
                   api_.ComputePipelineRelease);
  }

  Object make_bind_group(void* pipeline, std::span<const BufferRange> ranges) override {
    std::vector<wgpu::BindGroupEntry> entries;
    for (const BufferRange& range : ranges) {
      entries.push_back({nullptr, static_cast<uint32_t>(entries.size()), range.buffer, range.offset,
                         range.bytes});
    }
    const Object layout =
        checked(api_.ComputePipelineGetBindGroupLayout(pipeline, 0), api_.BindGroupLayoutRelease);
    const wgpu::BindGroupDescriptor descriptor{{}, layout.get(), entries.size(), entries.data()};
    return checked(api_.DeviceCreateBindGroup(device_.get(), &descriptor), api_.BindGroupRelease);
  }

  void write(const BufferRange& to, const void* from) override {
    api_.QueueWriteBuffer(queue_.get(), to.buffer, to.offset, from, to.bytes);
    check();
  }

  void submit(std::span<const Command> commands) override {
    submit_encoded(encode(commands, nullptr));
  }

  void finish(std::span<const Readback> readbacks) override {
    // The callbacks may run on another thread that polls, and after an error here.
    using Status = std::shared_ptr<std::atomic<uint32_t>>;
    const auto on_mapped = [](uint32_t result, wgpu::Text, void* status, void*) {
      **std::unique_ptr<Status>(static_cast<Status*>(status)) = result;
    };
    check();
    std::vector<Status> statuses;
    for (const Readback& each : readbacks) {
      statuses.push_back(std::make_shared<std::atomic<uint32_t>>(0));
      api_.BufferMapAsync(each.buffer, wgpu::kMapRead, 0, round_up(each.bytes, 4),
                          {.function = on_mapped, .first = new Status(statuses.back())});
    }
    do {
      check();
      on_queue([&] { api_.DevicePoll(device_.get(), /*wait=*/1, nullptr); });
    } while (std::ranges::any_of(statuses, [](const Status& status) { return *status == 0; }));
    for (size_t i = 0; i < readbacks.size(); ++i) {
      const Readback& each = readbacks[i];
      if (*statuses[i] != wgpu::kSuccess) lose("a result could not be read back");
      check();
      std::memcpy(each.to, api_.BufferGetConstMappedRange(each.buffer, 0, round_up(each.bytes, 4)),
                  each.bytes);
      api_.BufferUnmap(each.buffer);
    }
    check();
  }

  double time(std::span<const Command> dispatches) override {
    if (!has_timestamps_) {
      finish({});
      const auto start = std::chrono::steady_clock::now();
      submit(dispatches);
      finish({});
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    uint64_t ticks[2] = {};
    const wgpu::QuerySetDescriptor descriptor{.count = 2};
    const Object queries =
        checked(api_.DeviceCreateQuerySet(device_.get(), &descriptor), api_.QuerySetRelease);
    const Object resolved = buffer_for(sizeof ticks, wgpu::kResolveUsage);
    const Object staging = make_buffer(sizeof ticks, Usage::Readback);
    const wgpu::TimestampWrites writes{nullptr, queries.get(), 0, 1};
    const Object encoder = encode(dispatches, &writes);
    api_.CommandEncoderResolveQuerySet(encoder.get(), queries.get(), 0, 2, resolved.get(), 0);
    api_.CommandEncoderCopyBufferToBuffer(encoder.get(), resolved.get(), 0, staging.get(), 0,
                                          sizeof ticks);
    submit_encoded(encoder);
    const Readback readback{staging.get(), ticks, sizeof ticks};
    finish({&readback, 1});
    return static_cast<double>(std::max(ticks[0], ticks[1]) - ticks[0]) * 1e-9 *
           api_.QueueGetTimestampPeriod(queue_.get());
  }

 private:
  void open_device(Handle adapter) {
    wgpu::Limits offered{};
    api_.AdapterGetLimits(adapter, &offered);
    wgpu::Limits limits{};
    std::memset(&limits, 0xff, sizeof limits);
    limits.next = nullptr;
    limits.storage_buffers_per_stage = std::min(offered.storage_buffers_per_stage, 64U);
    limits.storage_binding_size = offered.storage_binding_size;
    limits.buffer_size = offered.buffer_size;
    adapter_.limits = {std::min(limits.storage_binding_size, limits.buffer_size),
                       limits.storage_buffers_per_stage};
    std::vector<uint32_t> features;
    const auto ask_for = [&](uint32_t feature) {
      const bool is_offered = api_.AdapterHasFeature(adapter, feature) != 0;
      if (is_offered) features.push_back(feature);
      return is_offered;
    };
    adapter_.has_f16 = ask_for(wgpu::kF16Feature);
    has_timestamps_ = ask_for(wgpu::kTimestampFeature);

    const auto on_loss = [](const Handle*, uint32_t, wgpu::Text message, void* self, void*) {
      static_cast<WgpuDriver*>(self)->lose(message.copy());
    };
    const auto on_error = [](const Handle*, uint32_t kind, wgpu::Text message, void*, void*) {
      if (!first_failure) first_failure = {kind, message.copy()};
    };
    const wgpu::DeviceDescriptor descriptor{.feature_count = features.size(),
                                            .features = features.data(),
                                            .limits = &limits,
                                            .on_loss = {.function = on_loss, .first = this},
                                            .on_error = {.function = on_error}};
    Handle device = nullptr;
    std::string refusal;
    // The library answers before the call returns.
    const auto on_device = [](uint32_t, Handle made, wgpu::Text message, void* to, void* why) {
      *static_cast<Handle*>(to) = made;
      *static_cast<std::string*>(why) = message.copy();
    };
    api_.AdapterRequestDevice(
        adapter, &descriptor,
        {.function = on_device, .first = static_cast<void*>(&device), .second = &refusal});
    if (device == nullptr) {
      fail(ErrorKind::Device,
           "the WebGPU adapter {} cannot be opened ({}). Update its driver, or use another device",
           adapter_.description, refusal);
    }
    device_ = Object(device, api_.DeviceRelease);
  }

  void lose(const std::string& cause) {
    const std::lock_guard lock(mutex_);
    if (!is_lost_) cause_of_loss_ = cause;
    is_lost_ = true;
  }

  /// Throws for what this thread's calls have reported, and from the loss of the device on.
  void check() const {
    const std::optional<Failure> failure = std::exchange(first_failure, {});
    refuse_if_forked();
    if (is_lost_) {
      fail(ErrorKind::Device, "the WebGPU device has been lost ({}). Load the engine again",
           cause_of_loss_);
    }
    if (!failure) return;
    if (failure->kind == wgpu::kOutOfMemory) {
      fail(ErrorKind::Limit, "the WebGPU adapter {} is out of memory. Use smaller inputs, or fp16",
           adapter_.description);
    }
    fail(ErrorKind::Device, R"(WebGPU failed: {}. Use the device "cpu", and please report this)",
         failure->message);
  }

  template <class Release>
  Object checked(Handle handle, Release release) const {
    const auto deleter = [release](Handle each) { release_on_sound_thread(release, each); };
    Object object = handle == nullptr ? Object() : Object(handle, deleter);
    check();
    return object;
  }

  Object buffer_for(uint64_t bytes, uint64_t usage) const {
    const wgpu::BufferDescriptor descriptor{.usage = usage, .size = bytes};
    // Without being destroyed, a buffer would last as long as any cached bind group that names it.
    return checked(api_.DeviceCreateBuffer(device_.get(), &descriptor),
                   [destroy = api_.BufferDestroy, release = api_.BufferRelease](Handle buffer) {
                     destroy(buffer);
                     release(buffer);
                   });
  }

  /// Neighbouring dispatches share a pass.
  Object encode(std::span<const Command> commands, const wgpu::TimestampWrites* timestamps) const {
    Object encoder = checked(api_.DeviceCreateCommandEncoder(device_.get(), nullptr),
                             api_.CommandEncoderRelease);
    for (auto at = commands.begin(); at != commands.end();) {
      if (at->pipeline == nullptr) {
        api_.CommandEncoderCopyBufferToBuffer(encoder.get(), at->from.buffer, at->from.offset,
                                              at->to.buffer, at->to.offset, at->to.bytes);
        ++at;
        continue;
      }
      const wgpu::PassDescriptor descriptor{.timestamps = timestamps};
      const Object pass = checked(api_.CommandEncoderBeginComputePass(encoder.get(), &descriptor),
                                  api_.ComputePassEncoderRelease);
      for (; at != commands.end() && at->pipeline != nullptr; ++at) {
        api_.ComputePassEncoderSetPipeline(pass.get(), at->pipeline);
        api_.ComputePassEncoderSetBindGroup(pass.get(), 0, at->bind_group, 0, nullptr);
        api_.ComputePassEncoderDispatchWorkgroups(pass.get(), at->groups[0], at->groups[1], 1);
      }
      api_.ComputePassEncoderEnd(pass.get());
    }
    return encoder;
  }

  /// The library has no way to return an error from a submission or a wait, and aborts instead.
  /// That is where a driver reports that it has reset the GPU.
  void on_queue(FunctionRef<void()> call) {
    if (!os::survives_abort(call)) {
      has_survived_abort = true;
      lose("its driver failed in a submission or a wait");
    }
    check();
  }

  void submit_encoded(const Object& encoder) {
    const Object commands =
        checked(api_.CommandEncoderFinish(encoder.get(), nullptr), api_.CommandBufferRelease);
    Handle handle = commands.get();
    on_queue([&] { api_.QueueSubmit(queue_.get(), 1, &handle); });
  }

  wgpu::Api api_;
  Adapter adapter_;
  bool has_timestamps_ = false;
  std::mutex mutex_;
  /// Is not changed once `is_lost_` is set.
  std::string cause_of_loss_;
  std::atomic<bool> is_lost_ = false;
  Object instance_;
  Object device_;
  Object queue_;
};

}  // namespace

std::shared_ptr<Driver> open_driver(int index) {
  static std::once_flag once;
  std::call_once(once, [] { os::on_fork(nullptr, nullptr, [] { is_forked = true; }); });
  refuse_if_forked();
  return std::make_shared<WgpuDriver>(index);
}

}  // namespace ferrule::webgpu
