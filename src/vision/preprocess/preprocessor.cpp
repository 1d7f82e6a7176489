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
  /// For a GPU: the taps and the picture, on their way there and once there.
  std::shared_ptr<void> pinned;
  Tensor uploaded;

  void run_on_gpu(const Picture& picture, Tensor& result);
};

void Preprocessor::State::run_on_gpu(const Picture& picture, Tensor& result) {
  vision::check(picture);
  const vision::InputForm& form = sampler.form();
  Picture dense = picture;
  size_t size = (form.width + form.height) * sizeof(Taps);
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

  cuda::SamplePicture work{sampler.plan(dense),
                           {result.raw_data(), form.type},
                           form.height,
                           form.width,
                           form.is_channels_last};
  Sampling& sampling = work.sampling;
  auto* taps = static_cast<Taps*>(pinned.get());
  std::copy_n(sampling.columns, sampling.column_count, taps);
  std::copy_n(sampling.rows, sampling.row_count, taps + form.width);
  sampling.columns = static_cast<const Taps*>(uploaded.raw_data());
  sampling.rows = sampling.columns + form.width;
  for (int plane = 0; plane < 3; ++plane) {
    const auto [row_bytes, rows] = vision::plane_size(picture, plane);
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(static_cast<uint8_t*>(pinned.get()) + starts[plane] + row * row_bytes,
                  picture.planes[plane] + row * picture.strides[plane], row_bytes);
    }
    sampling.planes[plane] = uploaded.data<uint8_t>() + starts[plane];
  }
  memory.on_stream([&](cuda::Stream& stream) {
    stream.copy(uploaded.raw_data(), pinned.get(), size);
    stream.launch(work);
  });
}

Preprocessor::Preprocessor(const Engine& engine, const Preprocessing& options,
                           std::string_view input)
    : state_(new State{
          {vision::form_of(engine, vision::picture_input(engine, input), options), options},
          vision::DeviceMemory(engine)}) {}

Preprocessor::Preprocessor(const Preprocessing& options)
    : state_(new State{{{.height = options.height, .width = options.width}, options}, {}}) {}

Preprocessor::Preprocessor(Preprocessor&& other) noexcept = default;
Preprocessor& Preprocessor::operator=(Preprocessor&& other) noexcept = default;
Preprocessor::~Preprocessor() = default;

Tensor Preprocessor::run(const Picture& picture) {
  const vision::InputForm& form = state_->sampler.form();
  Tensor result = state_->memory.take(form.type, form.shape());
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
