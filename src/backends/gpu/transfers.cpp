#include "backends/gpu/transfers.h"

#include <cstring>

#include "backends/gpu/shapes.h"

namespace ferrule::gpu {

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

void Transfers::take_input(const Tensor& from, Address to) {
  const size_t bytes = from.byte_size();
  if (from.is_on_device()) return stream_.copy(to, address_of(from), bytes);
  if (!device_.needs_staging(from.raw_data())) return stream_.upload(to, from.raw_data(), bytes);
  if (stream_.is_captured()) {
    const std::shared_ptr<void> pinned = for_stream_.take(bytes);
    stream_.copy_on_host(pinned.get(), from.raw_data(), bytes);
    stream_.upload(to, pinned.get(), bytes);
    return;
  }
  void* pinned = inputs_.emplace_back(for_inputs_.take(bytes)).get();
  std::memcpy(pinned, from.raw_data(), bytes);
  stream_.upload(to, pinned, bytes);
  if (!waits_) stream_.mark();
}

Address Transfers::in_type_of(const Ref& from, const Tensor& like) {
  if (from.type == like.type()) return from.address;
  const Address temporary{take(like.byte_size()).get()};
  stream_.rearrange(dense_copy(like.size()), from, {temporary, like.type()});
  return temporary;
}

void Transfers::give_output(const Ref& from, Tensor& to) {
  const size_t bytes = to.byte_size();
  if (to.is_on_device()) {
    if (from.type != to.type()) {
      stream_.rearrange(dense_copy(to.size()), from, {address_of(to), to.type()});
    } else if (from.address != address_of(to)) {
      stream_.copy(address_of(to), from.address, bytes);
    }
    return;
  }
  const Address source = in_type_of(from, to);
  if (!device_.needs_staging(to.raw_data())) return stream_.download(to.raw_data(), source, bytes);
  std::shared_ptr<void> pinned = for_stream_.take(bytes);
  stream_.download(pinned.get(), source, bytes);
  if (waits_) {
    outputs_.push_back({std::move(pinned), to.raw_data(), bytes});
  } else {
    stream_.copy_on_host(to.raw_data(), pinned.get(), bytes);
  }
}

void Transfers::give_from_host(const Tensor& from, Tensor& to) {
  if (!to.is_on_device() && to.raw_data() == from.raw_data()) return;
  if (stream_.is_captured()) {
    to.is_on_device() ? take_input(from, address_of(to))
                      : stream_.copy_on_host(to.raw_data(), from.raw_data(), to.byte_size());
  } else if (to.is_on_device()) {
    stream_.upload(address_of(to), from.raw_data(), to.byte_size());
  } else {
    std::memcpy(to.raw_data(), from.raw_data(), to.byte_size());
  }
}

void Transfers::download(const Ref& from, Tensor& to) {
  if (to.size() > 0) stream_.download(to.raw_data(), in_type_of(from, to), to.byte_size());
}

}  // namespace ferrule::gpu
