// Where memory is.
#pragma once

#include <optional>
#include <string>

#include "ortapi/abi.h"

struct OrtMemoryInfo {
  static constexpr uint32_t kNvidia = 0x10DE;

  static OrtMemoryInfo on_gpu(int gpu_id);

  /// The GPU whose own memory this is; empty for any that the host can read.
  std::optional<int> gpu_id() const;
  /// Whether one allocator serves both.
  bool is_same_place(const OrtMemoryInfo& other) const;
  /// Throws for the memory of a device that Ferrule lacks. Bindings describe such memory whether or
  /// not they go on to use it.
  void require_usable() const;

  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtAllocatorType::Device;
  OrtMemType use = OrtMemType::Default;
  OrtMemoryInfoDeviceType device_type = OrtMemoryInfoDeviceType::Cpu;
  /// HostAccessible, on a GPU, for pinned memory.
  OrtDeviceMemoryType reach = OrtDeviceMemoryType::Default;
  int id = 0;
  /// The device's maker, as PCI numbers it.
  uint32_t vendor = 0;
};
