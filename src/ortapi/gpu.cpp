#include "ortapi/gpu.h"

#include <map>

#include "backends/gpu/backend.h"
#include "backends/registry.h"
#include "base/check.h"

namespace ferrule::ortapi {

Gpu::Gpu(int number)
    : device_(gpu::device_of(*backends::find_device("cuda").backend.open({.index = number}))) {}

Gpu& Gpu::numbered(int number) {
  require(number >= 0, "the GPU's number is {}. Use 0 for the first", number);
  static std::mutex mutex;
  static auto& opened = *new std::map<int, Gpu*>;
  const std::scoped_lock lock(mutex);
  Gpu*& found = opened[number];
  if (found == nullptr) found = new Gpu(number);
  return *found;
}

void Gpu::with_stream(std::optional<void*> native, FunctionRef<void(gpu::Stream&)> queue) {
  std::unique_ptr<gpu::Stream> stream;
  if (const std::scoped_lock lock(mutex_); !idle_streams_.empty()) {
    stream = std::move(idle_streams_.back());
    idle_streams_.pop_back();
  }
  if (!stream) stream = device_->make_stream();
  stream->begin(native);
  queue(*stream);
  stream->end();
  stream->wait();
  const std::scoped_lock lock(mutex_);
  idle_streams_.push_back(std::move(stream));
}

void Gpu::copy(const Tensor& from, Tensor& to) {
  with_stream(std::nullopt, [&](gpu::Stream& stream) { gpu::copy_tensor(stream, from, to); });
}

void Gpu::wait_for(void* stream) {
  with_stream(stream, [](gpu::Stream&) {});
}

}  // namespace ferrule::ortapi
