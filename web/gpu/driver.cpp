// The driver on a browser's WebGPU.
#include <array>

#include "base/check.h"
#include "gpu/imports.h"

namespace ferrule::webgpu {
namespace {

class BrowserDriver final : public Driver {
 public:
  BrowserDriver() {
    FerruleGpuAdapter found{};
    ferrule_gpu_describe(&found, text_.data(), text_.size());
    adapter_ = {text_.data(),
                found.is_software != 0,
                found.has_f16 != 0,
                {found.binding_bytes, found.bindings}};
  }

  const Adapter& adapter() const override { return adapter_; }
  /// A module serves one engine, so it never opens a device again.
  bool is_lost() const override { return false; }

  Object make_buffer(uint32_t bytes, Usage usage) override {
    return kept(ferrule_gpu_make_buffer(bytes, static_cast<uint32_t>(usage)));
  }
  Object make_pipeline(std::string_view wgsl, std::string_view layout) override {
    return kept(ferrule_gpu_make_pipeline(wgsl.data(), wgsl.size(), layout.data(), layout.size()));
  }
  Object make_bind_group(void* pipeline, std::span<const BufferRange> ranges) override {
    return kept(ferrule_gpu_make_bind_group(pipeline, ranges.data(), ranges.size()));
  }

  void write(const BufferRange& to, const void* from) override {
    ferrule_gpu_write(&to, from);
    check();
  }
  void submit(std::span<const Command> commands) override {
    ferrule_gpu_submit(commands.data(), commands.size());
    check();
  }
  void finish(std::span<const Readback> readbacks) override {
    ferrule_gpu_finish(readbacks.data(), readbacks.size());
    check();
  }
  double time(std::span<const Command> dispatches) override {
    const double seconds = ferrule_gpu_time(dispatches.data(), dispatches.size());
    check();
    return seconds;
  }

 private:
  void check() {
    if (const int failure = ferrule_gpu_failure(text_.data(), text_.size())) {
      constexpr ErrorKind kKinds[] = {ErrorKind::Device, ErrorKind::Limit,
                                      ErrorKind::InvalidArgument};
      throw Error(kKinds[failure - 1], text_.data());
    }
  }

  Object kept(void* object) {
    check();
    return {object, ferrule_gpu_release};
  }

  Adapter adapter_;
  std::array<char, 2048> text_{};
};

}  // namespace

std::shared_ptr<Driver> open_driver(int /*index*/) { return std::make_shared<BrowserDriver>(); }

}  // namespace ferrule::webgpu
