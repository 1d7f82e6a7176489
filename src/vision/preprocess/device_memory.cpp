#include "vision/preprocess/device_memory.h"

#include <cstring>

#include "backends/cuda/backend.h"
#include "base/tensors.h"
#include "engine/access.h"

namespace ferrule::vision {

DeviceMemory::DeviceMemory(const Engine& engine)
    : gpu_(cuda::device_of(EngineAccess::core(engine).program()->backend())) {
  if (!gpu_) return;
  stream_ = gpu_->make_stream();
  pool_ = BlockPool([gpu = gpu_](size_t bytes) { return gpu->allocate(bytes); });
}

Tensor DeviceMemory::take(DataType type, const Shape& shape) {
  const std::shared_ptr<void> block = pool_.take(element_count(shape) * element_size(type));
  return gpu_ ? Tensor::device_view(type, shape, block.get(), block)
              : Tensor::view(type, shape, block.get(), block);
}

void DeviceMemory::on_stream(FunctionRef<void(cuda::Stream&)> work) {
  stream_->begin(std::nullopt);
  try {
    work(*stream_);
  } catch (...) {
    stream_->end();
    throw;
  }
  stream_->end();
  stream_->wait();
}

void DeviceMemory::join(std::span<const Tensor* const> parts, Tensor& batch) {
  const auto copy_each = [&](const auto& copy) {
    const size_t bytes = parts[0]->byte_size();
    for (size_t i = 0; i < batch.byte_size() / bytes; ++i) {
      copy(static_cast<std::byte*>(batch.raw_data()) + i * bytes,
           parts[std::min(i, parts.size() - 1)]->raw_data(), bytes);
    }
  };
  if (!gpu_) return copy_each([](auto... arguments) { std::memcpy(arguments...); });
  on_stream([&](cuda::Stream& stream) {
    copy_each([&](auto... arguments) { stream.copy(arguments...); });
  });
}

Tensor DeviceMemory::on_host(const Tensor& tensor) {
  if (!tensor.is_on_device()) return tensor;
  Tensor copy = uninitialized(tensor.type(), tensor.shape());
  if (copy.size() == 0) return copy;
  on_stream([&](cuda::Stream& stream) {
    stream.copy(copy.raw_data(), tensor.raw_data(), copy.byte_size());
  });
  return copy;
}

}  // namespace ferrule::vision
