// The little of WebGPU that the back end needs. wgpu-native implements it in native/, and a
// browser in web/gpu. Failures are thrown as Errors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace ferrule::webgpu {

/// A buffer, a pipeline or a bind group. Work that has been submitted may outlive it.
using Object = std::shared_ptr<void>;

/// WebGPU's own flags for each use of a buffer.
enum class Usage : uint32_t {
  Storage = 0x80 | 0x8 | 0x4,
  Uniform = 0x40 | 0x8,
  Readback = 0x8 | 0x1,
};

/// What a binding holds. A pipeline's layout is a string of these.
constexpr char kUniform = 'u';
constexpr char kReadOnly = 'r';
constexpr char kWritable = 'w';

// web/src/gpu-driver.ts reads the next three structs as lists of 32-bit words.

struct BufferRange {
  void* buffer;
  uint32_t offset;
  uint32_t bytes;
};

/// A dispatch of `groups` workgroups, or without a pipeline, a copy.
struct Command {
  void* pipeline = nullptr;
  void* bind_group = nullptr;
  uint32_t groups[2] = {};
  BufferRange from = {};
  BufferRange to = {};
};

/// The first bytes of a readback buffer, and where they go.
struct Readback {
  void* buffer;
  void* to;
  uint32_t bytes;
};

/// Kernels keep within all of the specification's default limits. These two are the ones where a
/// larger limit lets a larger model run.
struct Limits {
  /// The lesser of maxBufferSize and maxStorageBufferBindingSize.
  uint64_t binding_bytes = uint64_t{128} << 20;
  /// maxStorageBuffersPerShaderStage.
  uint32_t bindings = 8;
};

struct Adapter {
  /// The GPU, its API and its driver.
  std::string description;
  bool is_software = false;
  /// Whether the device has the feature "shader-f16".
  bool has_f16 = false;
  Limits limits;
};

/// One device and its queue. Thread-safe.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual const Adapter& adapter() const = 0;

  /// `bytes` is a multiple of 4, as are all sizes and offsets below but a Readback's.
  virtual Object make_buffer(uint32_t bytes, Usage usage) = 0;
  /// The entry point is `main`, and its bindings are those of group 0.
  virtual Object make_pipeline(std::string_view wgsl, std::string_view layout) = 0;
  virtual Object make_bind_group(void* pipeline, std::span<const BufferRange> ranges) = 0;

  /// Takes effect after all that has been submitted, and before the next submission.
  virtual void write(const BufferRange& to, const void* from) = 0;
  /// Makes one submission.
  virtual void submit(std::span<const Command> commands) = 0;
  /// Waits for all that has been submitted, and then reads the buffers.
  virtual void finish(std::span<const Readback> readbacks) = 0;
  /// Submits dispatches, waits for them, and returns the seconds that they took: by the device's
  /// clock if it has timestamps, and otherwise by the host's.
  virtual double time(std::span<const Command> dispatches) = 0;
  /// Whether the device is known to be lost, so that a new engine must open it again.
  virtual bool is_lost() const = 0;
};

/// Opens the adapter of this number, where hardware comes before software. The Device error says
/// what is missing.
std::shared_ptr<Driver> open_driver(int index);

}  // namespace ferrule::webgpu
