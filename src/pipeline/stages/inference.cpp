#include <algorithm>

#include "base/check.h"
#include "base/resources.h"
#include "base/tensors.h"
#include "base/thread_pool.h"
#include "ferrule/stream.h"
#include "vision/preprocess/device_memory.h"
#include "vision/preprocess/input_spec.h"

namespace ferrule::stream {
namespace {

/// One worker's runs of a model on batches of frames.
class BatchRunner {
 public:
  explicit BatchRunner(const Engine& engine)
      : engine_(engine), context_(engine), memory_(engine), pools_(engine.outputs().size()) {}

  /// Runs a batch of `size`, padded with copies of the last frame. Returns false, and leaves the
  /// frames unchanged, if an output cannot be split into that many parts.
  bool run(std::span<Frame> frames, int64_t size) {
    const std::vector<Tensor> outputs =
        outputs_for(size == 1 ? frames[0].input : joined(frames, size));
    for (size_t i = 0; i < outputs.size() && size > 1; ++i) {
      const Tensor& output = outputs[i];
      // An output that lists the whole batch's boxes may by chance have the batch size as its
      // length.
      const bool may_be_list =
          output.rank() <= 2 && !context_.output_shape(engine_.outputs()[i].name);
      if (may_be_list || output.rank() == 0 || output.shape()[0] != size ||
          output.type() == DataType::String) {
        return false;
      }
    }
    for (size_t i = 0; i < frames.size(); ++i) {
      frames[i].input = {};
      frames[i].outputs.clear();
      for (const Tensor& output : outputs) {
        frames[i].outputs.push_back(size == 1 ? output : part_of(output, i));
      }
    }
    return true;
  }

 private:
  static Tensor part_of(Tensor batch, size_t index) {
    Shape shape = batch.shape();
    const size_t bytes = batch.byte_size() / std::exchange(shape[0], 1);
    return Tensor::view(batch.type(), shape,
                        static_cast<std::byte*>(batch.raw_data()) + index * bytes,
                        TensorAccess::owner(batch));
  }

  Tensor joined(std::span<const Frame> frames, int64_t size) {
    const Tensor& first = frames[0].input;
    std::vector<const Tensor*> parts;
    for (const Frame& frame : frames) {
      require(frame.input.type() == first.type() && frame.input.shape() == first.shape() &&
                  first.rank() > 0 && first.shape()[0] == 1 && first.size() > 0 &&
                  (memory_.gpu() != nullptr || !frame.input.is_on_device()),
              "frames of one batch must be preprocessed alike, and for this model");
      parts.push_back(&frame.input);
    }
    Shape shape = first.shape();
    shape[0] = size;
    Tensor batch = memory_.take(first.type(), shape);
    memory_.join(parts, batch);
    return batch;
  }

  std::vector<Tensor> outputs_for(const Tensor& input) {
    context_.set_input(engine_.inputs()[0].name, input);
    for (size_t i = 0; i < pools_.size(); ++i) {
      const auto& [name, type] = engine_.outputs()[i];
      const std::optional<Shape> shape = context_.output_shape(name);
      Tensor buffer;
      if (shape && type.element_type != DataType::Undefined &&
          type.element_type != DataType::String) {
        const auto block = pools_[i].take(element_count(*shape) * element_size(type.element_type));
        buffer = Tensor::view(type.element_type, *shape, block.get(), block);
      }
      context_.set_output(name, buffer);
    }
    context_.run();
    std::vector<Tensor> outputs;
    for (const ValueInfo& output : engine_.outputs()) {
      outputs.push_back(memory_.on_host(context_.output(output.name).tensor()));
    }
    return outputs;
  }

  Engine engine_;
  Context context_;
  vision::DeviceMemory memory_;
  std::vector<BlockPool> pools_;
};

class InferenceStage final : public Stage {
 public:
  InferenceStage(const Engine& engine, const InferenceOptions& options) : wait_(options.wait) {
    require(options.batch > 0, "a batch needs at least one frame, not {}", options.batch);
    require(options.wait >= 0, "the time to wait for a batch cannot be {}", options.wait);
    require(options.workers >= 0 && options.workers <= 1024, "there cannot be {} workers",
            options.workers);
    const auto& axes = vision::picture_input(engine).type.shape;
    if (axes && axes->size() == 4) {
      const Axis& batch = axes->front();
      least_ = std::max<int64_t>(batch.size.value_or(batch.min.value_or(1)), 1);
      most_ = std::max(least_, batch.size.value_or(std::min<int64_t>(
                                   options.batch, batch.max.value_or(INT64_MAX))));
    }
    // On a GPU, two workers let one run's transfers overlap the other's kernels.
    const int enough = vision::DeviceMemory(engine).gpu() != nullptr
                           ? 2
                           : std::max(default_thread_count() / engine.threads(), 1);
    for (int i = 0; i < (options.workers > 0 ? options.workers : enough); ++i) {
      runners_.emplace_back(engine);
    }
  }

  int workers() const override { return static_cast<int>(runners_.size()); }

  bool process(Ports& ports) override {
    std::vector<Frame> frames = ports.receive_batch(runs_singly_ ? 1 : most_, wait_);
    for (const Frame& frame : frames) {
      require(frame.input.type() != DataType::Undefined,
              "a frame has no input. Put a preprocessing stage before this one");
    }
    if (frames.empty()) return false;
    BatchRunner& runner = runners_[ports.worker()];
    if (least_ > 1) {
      require(runner.run(frames, std::max<int64_t>(least_, std::ssize(frames))),
              "the model's outputs do not start with the batch. Export it for a batch of one");
    } else if (frames.size() == 1 || !run_together(runner, frames, ports)) {
      for (Frame& frame : frames) runner.run({&frame, 1}, 1);
    }
    for (Frame& frame : frames) ports.send(std::move(frame));
    return true;
  }

 private:
  /// Many models declare a dynamic batch size, and yet work only for a batch of one.
  bool run_together(BatchRunner& runner, std::span<Frame> frames, Ports& ports) {
    std::string cause = "its outputs do not start with the batch";
    try {
      if (runner.run(frames, std::ssize(frames))) return true;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Device) throw;
      cause = error.what();
    }
    if (!runs_singly_.exchange(true)) {
      ports.notice(
          fmt::format("the model runs on one frame at a time, as a batch fails: {}", cause));
    }
    return false;
  }

  double wait_;
  int64_t least_ = 1;
  int64_t most_ = 1;
  std::atomic<bool> runs_singly_ = false;
  std::vector<BatchRunner> runners_;
};

}  // namespace

std::unique_ptr<Stage> inference_stage(const Engine& engine, const InferenceOptions& options) {
  return std::make_unique<InferenceStage>(engine, options);
}

}  // namespace ferrule::stream
