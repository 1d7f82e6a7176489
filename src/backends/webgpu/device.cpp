#include "backends/webgpu/device.h"

#include <algorithm>
#include <bit>

#include "backends/webgpu/stream.h"
#include "base/check.h"
#include "base/shapes.h"

namespace ferrule::webgpu {

Device::Device(std::shared_ptr<Driver> driver) : driver_(std::move(driver)) {
  // With chunks of at most 1 GiB, a position within one fits in 32 bits.
  constexpr uint64_t kLargestChunk = uint64_t{1} << 30;
  const Adapter& adapter = driver_->adapter();
  target_ = {
      std::countr_zero(std::bit_floor(std::min(adapter.limits.binding_bytes, kLargestChunk))),
      adapter.has_f16};
}

std::shared_ptr<Device> Device::open(int index) {
  // Never destroyed, because a GPU's driver may have shut down by the time that statics are.
  static std::mutex& mutex = *new std::mutex;
  static auto& devices = *new std::map<int, std::shared_ptr<Device>>;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Device>& device = devices[index];
  if (!device || device->driver_->is_lost()) device = std::make_shared<Device>(open_driver(index));
  return device;
}

std::unique_ptr<gpu::Stream> Device::make_stream() { return std::make_unique<Stream>(*this); }

std::shared_ptr<gpu::Buffer> Device::allocate(size_t bytes) {
  const uint32_t bindings = driver_->adapter().limits.bindings;
  if (bytes / chunk_bytes() >= bindings) {
    fail(ErrorKind::Limit,
         "a tensor of {} bytes is beyond the limits of this WebGPU adapter, which binds {} buffers "
         "(maxStorageBuffersPerShaderStage) of {} bytes (maxStorageBufferBindingSize). Use smaller "
         "inputs, or the device \"cpu\"",
         bytes, bindings, chunk_bytes());
  }
  std::vector<Storage::Chunk> chunks;
  for (size_t done = 0; done == 0 || done < bytes; done += chunk_bytes()) {
    const auto size = static_cast<uint32_t>(
        round_up(static_cast<int64_t>(std::clamp<size_t>(bytes - done, 1, chunk_bytes())), 16));
    const Object buffer = driver_->make_buffer(size, Usage::Storage);
    chunks.push_back({buffer, {buffer.get(), 0, size}});
  }
  return make_handle(std::move(chunks));
}

std::shared_ptr<gpu::Buffer> Device::adopt(const Object& buffer, uint32_t bytes) {
  std::vector<Storage::Chunk> chunks;
  for (uint64_t done = 0; done < bytes; done += chunk_bytes()) {
    const auto size = static_cast<uint32_t>(std::min<uint64_t>(bytes - done, chunk_bytes()));
    chunks.push_back({buffer, {buffer.get(), static_cast<uint32_t>(done), size}});
  }
  return make_handle(std::move(chunks));
}

std::shared_ptr<gpu::Buffer> Device::make_handle(std::vector<Storage::Chunk> chunks) {
  auto storage = std::make_unique<Storage>(Storage{0, std::move(chunks)});
  {
    const std::lock_guard lock(mutex_);
    storage->serial = ++serials_;
    handles_.insert(storage.get());
  }
  return {reinterpret_cast<gpu::Buffer*>(storage.release()),
          [self = shared_from_this()](gpu::Buffer* handle) {
            const std::unique_ptr<const Storage> freed(&Storage::of(handle));
            const std::lock_guard lock(self->mutex_);
            self->handles_.erase(handle);
          }};
}

bool Device::owns(const void* handle) const {
  const std::lock_guard lock(mutex_);
  return handles_.contains(handle);
}

Object Device::pipeline_for(const Kernel::Shader& shader) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = pipelines_.find(shader.wgsl); found != pipelines_.end()) {
      return found->second;
    }
  }
  Object pipeline = driver_->make_pipeline(shader.wgsl, shader.layout);
  constexpr size_t kMostPipelines = 1024;
  const std::lock_guard lock(mutex_);
  if (pipelines_.size() >= kMostPipelines) {
    std::erase_if(pipelines_, [](const auto& entry) { return entry.second.use_count() == 1; });
  }
  return pipelines_.emplace(shader.wgsl, std::move(pipeline)).first->second;
}

}  // namespace ferrule::webgpu
