// A WebGPU device as the shared GPU layer sees one.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <unordered_map>
#include <vector>

#include "backends/gpu/device.h"
#include "backends/webgpu/driver.h"
#include "backends/webgpu/kernel.h"

namespace ferrule::webgpu {

/// What a gpu::Buffer is here. One binding may be as small as 128 MiB, so a larger tensor is split
/// into chunks, each of which a kernel binds on its own.
struct Storage {
  struct Chunk {
    Object buffer;
    BufferRange range;
  };

  static const Storage& of(const gpu::Buffer* buffer) {
    return *reinterpret_cast<const Storage*>(buffer);
  }

  /// Never the same for two storages, unlike their addresses.
  uint64_t serial;
  std::vector<Chunk> chunks;
};

class Device final : public gpu::Device, public std::enable_shared_from_this<Device> {
 public:
  explicit Device(std::shared_ptr<Driver> driver);

  /// The process's device for this adapter. Engines share it, and with it their pipelines.
  static std::shared_ptr<Device> open(int index);

  std::string description() const override { return driver_->adapter().description; }
  std::unique_ptr<gpu::Stream> make_stream() override;
  std::shared_ptr<gpu::Buffer> allocate(size_t bytes) override;
  /// WebGPU does not tell.
  size_t free_bytes() const override { return SIZE_MAX; }
  bool needs_separate_buffers() const override { return true; }
  /// A copy on the device costs less than new bind groups.
  bool can_use_in_place(const gpu::Buffer* /*buffer*/) const override { return false; }

  /// A handle for a caller's own storage buffer, whose size is a multiple of 4.
  std::shared_ptr<gpu::Buffer> adopt(const Object& buffer, uint32_t bytes);
  /// Whether this is a live handle from allocate() or adopt().
  bool owns(const void* handle) const;

  Driver& driver() const { return *driver_; }
  const Kernel::Target& target() const { return target_; }
  size_t chunk_bytes() const { return size_t{1} << target_.chunk_shift; }
  /// Compiles the shader, unless that has been done lately.
  Object pipeline_for(const Kernel::Shader& shader);

 private:
  std::shared_ptr<gpu::Buffer> make_handle(std::vector<Storage::Chunk> chunks);

  std::shared_ptr<Driver> driver_;
  Kernel::Target target_;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Object> pipelines_;
  std::set<const void*> handles_;
  uint64_t serials_ = 0;
};

}  // namespace ferrule::webgpu
