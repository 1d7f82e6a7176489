// Collects commands, and submits them together when the host needs their results.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "backends/gpu/memory.h"
#include "backends/webgpu/device.h"

namespace ferrule::webgpu {

/// All streams of a device share its one queue. A transfer whose size is not a multiple of 4 may
/// overwrite the rest of its last word on the device.
class Stream final : public gpu::Stream {
 public:
  explicit Stream(Device& device);

  void begin(std::optional<void*> /*native*/) override {}
  void end() noexcept override;
  void wait() override;
  void publish() override { submit(); }

  void upload(gpu::Address to, const void* from, size_t bytes) override;
  void download(void* to, gpu::Address from, size_t bytes) override;
  void copy(gpu::Address to, gpu::Address from, size_t bytes) override;
  void rearrange(const gpu::Copy& copy, const gpu::Ref& from, const gpu::Ref& to) override;
  void sample_picture(const gpu::PictureSampling& task) override;
  double time(FunctionRef<void()> launches) override;

  bool has_fault() const override { return fault_.is_set != 0; }
  gpu::Fault take_fault() override;

  /// WebGPU cannot replay compute passes. A captured graph is a list of finished commands, which
  /// saves looking up their pipelines and bind groups.
  std::unique_ptr<gpu::CapturedGraph> capture(FunctionRef<void()> launches) override;
  void replay(const gpu::CapturedGraph& graph) override;

  /// `refs` has an entry for each of the kernel's operands. That of Source::Kind::Fault is ignored.
  void dispatch(const Kernel& kernel, std::span<const gpu::Ref> refs);

 private:
  struct Batch final : gpu::CapturedGraph {
    std::vector<Command> commands;
    /// The pipelines and bind groups of the commands.
    std::vector<Object> objects;
    bool may_fault = false;
  };

  /// What Kernel::report_faults() writes.
  struct FaultRecord {
    uint32_t is_set;
    uint32_t size;
    int64_t index;
    uint64_t node;
  };

  struct BindGroup {
    Object pipeline;
    Object uniforms;
    Object group;
  };

  void submit();
  /// The part of a buffer from `at` on, up to `bytes` or the end of a chunk, in whole words.
  Storage::Chunk piece(gpu::Address at, size_t bytes) const;
  /// The same, and keeps the buffer alive until the next submission.
  BufferRange use(gpu::Address at, size_t bytes);
  std::shared_ptr<BindGroup> bind_group_for(const Kernel::Shader& shader,
                                            std::span<const BufferRange> ranges, std::string key);

  Device& device_;
  Driver& driver_;
  /// What has been queued since the last submission.
  Batch batch_;
  /// The buffers that it uses, except in graphs that it replays.
  std::vector<Object> buffers_;
  bool has_replay_ = false;

  gpu::MemoryPool readback_buffers_;
  std::vector<Readback> readbacks_;
  std::vector<Object> readbacks_in_use_;

  std::unordered_map<std::string, std::shared_ptr<BindGroup>> bind_groups_;

  std::shared_ptr<gpu::Buffer> fault_buffer_;
  /// Whether a kernel that can report a fault has been submitted since the last wait.
  bool may_have_fault_ = false;
  FaultRecord fault_{};
};

}  // namespace ferrule::webgpu
