#include "ortapi/card.h"

#include <map>

#include "backends/cuda/gpu.h"
#include "base/check.h"

namespace ferrule::ortapi {

Card::Card(int number) : device_(cuda::open_device(number)) {}

Card& Card::numbered(int number) {
  require(number >= 0, "the GPU's number is {}. Use 0 for the first", number);
  static std::mutex mutex;
  static auto& cards = *new std::map<int, Card*>;
  const std::scoped_lock lock(mutex);
  Card*& card = cards[number];
  if (card == nullptr) card = new Card(number);
  return *card;
}

void Card::with_stream(std::optional<void*> native, FunctionRef<void(cuda::Stream&)> queue) {
  std::unique_ptr<cuda::Stream> stream;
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

void Card::copy(void* to, const void* from, size_t bytes) {
  with_stream(std::nullopt, [&](cuda::Stream& stream) { stream.copy(to, from, bytes); });
}

void Card::wait_for(void* stream) {
  with_stream(stream, [](cuda::Stream&) {});
}

}  // namespace ferrule::ortapi
