#include "backends/cuda/transfers.h"

#include <cstring>

#include "backends/cuda/steps/steps.h"

namespace ferrule::cuda {

Transfers::Transfers(Device& device, Stream& stream)
    : device_(device),
      stream_(stream),
      on_device_([&device](size_t bytes) { return device.allocate(bytes); }),
      for_inputs_([&device](size_t bytes) { return device.allocate_pinned(bytes); }),
      for_stream_([&device](size_t bytes) { return device.allocate_pinned(bytes); }) {}

void Transfers::begin(bool waits) {
  waits_ = waits;
  outputs_.clear();
  if (stream_.is_captured()) {
    for_stream_.keep_all();
    on_device_.keep_all();
  } else if (!inputs_.empty()) {
    stream_.wait_for_mark();
    inputs_.clear();
  }
}

void Transfers::complete() {
  for (const Staged& output : outputs_) std::memcpy(output.to, output.block.get(), output.bytes);
  inputs_.clear();
  outputs_.clear();
}

void Transfers::take_input(const Tensor& from, void* to) {
  if (from.is_on_device() || device_.place_of(from.raw_data()) != Device::Place::Pageable) {
    stream_.copy(to, from.raw_data(), from.byte_size());
    return;
  }
  if (stream_.is_captured()) {
    const std::shared_ptr<void> pinned = for_stream_.take(from.byte_size());
    stream_.copy_on_host(pinned.get(), from.raw_data(), from.byte_size());
    stream_.copy(to, pinned.get(), from.byte_size());
    return;
  }
  void* pinned = inputs_.emplace_back(for_inputs_.take(from.byte_size())).get();
  std::memcpy(pinned, from.raw_data(), from.byte_size());
  stream_.copy(to, pinned, from.byte_size());
  if (!waits_) stream_.mark();
}

const void* Transfers::widened(const Ref& from, const Tensor& like, void* spare) {
  if (from.type == like.type()) return from.data;
  Copy copy = dense_copy(like.size());
  copy.from.ref = from;
  copy.to.ref = {spare != nullptr ? spare : take(like.byte_size()).get(), like.type()};
  stream_.launch(copy);
  return copy.to.ref.data;
}

void Transfers::give_output(const Ref& from, Tensor& to) {
  const size_t bytes = to.byte_size();
  const void* source = widened(from, to, to.is_on_device() ? to.raw_data() : nullptr);
  if (source == to.raw_data()) return;
  if (to.is_on_device() || device_.place_of(to.raw_data()) != Device::Place::Pageable) {
    stream_.copy(to.raw_data(), source, bytes);
    return;
  }
  std::shared_ptr<void> pinned = for_stream_.take(bytes);
  stream_.copy(pinned.get(), source, bytes);
  if (waits_) {
    outputs_.push_back({std::move(pinned), to.raw_data(), bytes});
  } else {
    stream_.copy_on_host(to.raw_data(), pinned.get(), bytes);
  }
}

void Transfers::give_from_host(const Tensor& from, Tensor& to) {
  if (to.raw_data() == from.raw_data()) return;
  if (stream_.is_captured()) {
    to.is_on_device() ? take_input(from, to.raw_data())
                      : stream_.copy_on_host(to.raw_data(), from.raw_data(), to.byte_size());
  } else if (to.is_on_device()) {
    stream_.copy(to.raw_data(), from.raw_data(), to.byte_size());
  } else {
    std::memcpy(to.raw_data(), from.raw_data(), to.byte_size());
  }
}

void Transfers::download(const Ref& from, Tensor& to) {
  if (to.size() > 0) stream_.copy(to.raw_data(), widened(from, to, nullptr), to.byte_size());
}

}  // namespace ferrule::cuda
