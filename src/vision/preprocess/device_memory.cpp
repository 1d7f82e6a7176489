#include "vision/preprocess/device_memory.h"

#include <algorithm>
#include <cstring>

#include "backends/gpu/backend.h"
#include "base/tensors.h"
#include "engine/access.h"

namespace ferrule::vision {

DeviceMemory::DeviceMemory(const Engine& engine)
    : gpu_(gpu::device_of(EngineAccess::core(engine).program()->backend())) {
  if (!gpu_) return;
  stream_ = gpu_->make_stream();
  pool_ = BlockPool([gpu = gpu_](size_t bytes) { return gpu->allocate(bytes); });
}

Tensor DeviceMemory::take(DataType type, const Shape& shape) {
  const std::shared_ptr<void> block = pool_.take(element_count(shape) * element_size(type));
  return gpu_ ? Tensor::device_view(type, shape, block.get(), block)
              : Tensor::view(type, shape, block.get(), block);
}

void DeviceMemory::on_stream(FunctionRef<void(gpu::Stream&)> work) {
  stream_->begin(std::nullopt);
  try {
    work(*stream_);
  } catch (...) {
    stream_->end();
    throw;
  }
  stream_->end();
  stream_->publish();
}

void DeviceMemory::join(std::span<const Tensor* const> parts, Tensor& batch) {
  const size_t bytes = parts[0]->byte_size();
  const auto for_each_part = [&](const auto& copy) {
    for (size_t i = 0; i < batch.byte_size() / bytes; ++i) {
      copy(*parts[std::min(i, parts.size() - 1)], i * bytes);
    }
  };
  if (!gpu_) {
    return for_each_part([&](const Tensor& part, size_t offset) {
      std::memcpy(static_cast<std::byte*>(batch.raw_data()) + offset, part.raw_data(), bytes);
    });
  }
  on_stream([&](gpu::Stream& stream) {
    for_each_part([&](const Tensor& part, size_t offset) {
      const gpu::Address to = gpu::address_of(batch) + offset;
      part.is_on_device() ? stream.copy(to, gpu::address_of(part), bytes)
                          : stream.upload(to, part.raw_data(), bytes);
    });
  });
}

Tensor DeviceMemory::on_host(const Tensor& tensor) {
  if (!tensor.is_on_device()) return tensor;
  Tensor copy = uninitialized(tensor.type(), tensor.shape());
  if (copy.size() == 0) return copy;
  on_stream([&](gpu::Stream& stream) { gpu::copy_tensor(stream, tensor, copy); });
  stream_->wait();
  return copy;
}

}  // namespace ferrule::vision
