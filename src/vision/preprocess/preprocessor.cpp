#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/machine.h"
#include "ferrule/vision.h"
#include "vision/preprocess/device_memory.h"
#include "vision/preprocess/sampler.h"

namespace ferrule {

struct Preprocessor::State {
  vision::Sampler sampler;
  vision::DeviceMemory memory;
  const cpu::Kernels& kernels = cpu::choose_kernels({});
  /// For a GPU, the taps followed by the picture's planes: staged in `pinned`, and then in
  /// `uploaded`.
  std::shared_ptr<void> pinned;
  Tensor uploaded;

  void run_on_gpu(const Picture& picture, Tensor& result);
};

void Preprocessor::State::run_on_gpu(const Picture& picture, Tensor& result) {
  vision::check(picture);
  const vision::InputSpec& spec = sampler.spec();
  Picture dense = picture;
  size_t size = (spec.width + spec.height) * sizeof(Taps);
  std::array<size_t, 3> starts{};
  for (int plane = 0; plane < 3; ++plane) {
    const auto [row_bytes, rows] = vision::plane_size(picture, plane);
    dense.strides[plane] = row_bytes;
    starts[plane] = std::exchange(size, size + row_bytes * rows);
  }
  if (uploaded.byte_size() < size) {
    pinned = memory.gpu()->allocate_pinned(size);
    uploaded = memory.take(DataType::UInt8, {static_cast<int64_t>(size)});
  }

  const gpu::Address start = gpu::address_of(uploaded);
  gpu::PictureSampling task{.sampling = sampler.plan(dense),
                            .columns = start,
                            .rows = start + spec.width * sizeof(Taps),
                            .result = {gpu::address_of(result), spec.type},
                            .height = spec.height,
                            .width = spec.width,
                            .is_channels_last = spec.is_channels_last};
  const Sampling& sampling = task.sampling;
  auto* taps = static_cast<Taps*>(pinned.get());
  std::copy_n(sampling.columns, sampling.column_count, taps);
  std::copy_n(sampling.rows, sampling.row_count, taps + spec.width);
  for (int plane = 0; plane < 3; ++plane) {
    const auto [row_bytes, rows] = vision::plane_size(picture, plane);
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(static_cast<uint8_t*>(pinned.get()) + starts[plane] + row * row_bytes,
                  picture.planes[plane] + row * picture.strides[plane], row_bytes);
    }
    task.planes[plane] = start + starts[plane];
  }
  memory.on_stream([&](gpu::Stream& stream) {
    stream.upload(start, pinned.get(), size);
    stream.sample_picture(task);
  });
}

Preprocessor::Preprocessor(const Engine& engine, const Preprocessing& options,
                           std::string_view input)
    : state_(new State{
          {vision::spec_of(engine, vision::picture_input(engine, input), options), options},
          vision::DeviceMemory(engine)}) {}

Preprocessor::Preprocessor(const Preprocessing& options)
    : state_(new State{{{.height = options.height, .width = options.width}, options}, {}}) {}

Preprocessor::Preprocessor(Preprocessor&& other) noexcept = default;
Preprocessor& Preprocessor::operator=(Preprocessor&& other) noexcept = default;
Preprocessor::~Preprocessor() = default;

Tensor Preprocessor::run(const Picture& picture) {
  const vision::InputSpec& spec = state_->sampler.spec();
  Tensor result = state_->memory.take(spec.type, spec.shape());
  if (result.is_on_device()) {
    state_->run_on_gpu(picture, result);
  } else {
    state_->sampler.run(picture, state_->kernels, result.raw_data());
  }
  return result;
}

Placement Preprocessor::placement(const Picture& picture) const {
  return state_->sampler.placement(picture);
}

}  // namespace ferrule
