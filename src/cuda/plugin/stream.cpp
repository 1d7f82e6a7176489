#include "cuda/plugin/stream.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "cuda/plugin/kernels/kernels.h"

namespace ferrule::cuda {
namespace {

struct GraphRecording final : Recording {
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph;
};

struct HostCopy {
  void* to;
  const void* from;
  size_t bytes;
};

void do_host_copy(void* owned) {
  const std::unique_ptr<HostCopy> copy(static_cast<HostCopy*>(owned));
  std::memcpy(copy->to, copy->from, copy->bytes);
}

}  // namespace

CudaStream::CudaStream(int card) : card_(card) {
  const OnCard on(card_);
  constexpr const char* kDoing = "making a stream";
  check(cudaStreamCreateWithFlags(own_.place(), cudaStreamDefault), kDoing);
  check(cudaStreamCreateWithFlags(for_recording_.place(), cudaStreamNonBlocking), kDoing);
  for (Event* event : {&ended_, &marked_}) {
    check(cudaEventCreateWithFlags(event->place(), cudaEventDisableTiming), kDoing);
  }
  for (Event* event : {&started_, &stopped_}) {
    check(cudaEventCreateWithFlags(event->place(), cudaEventDefault), kDoing);
  }
}

void CudaStream::begin(std::optional<void*> native) {
  const OnCard on(card_);
  current_ = native ? static_cast<cudaStream_t>(*native) : own_;
  // An event that was never recorded counts as done.
  check(cudaStreamWaitEvent(current_, ended_, 0), "starting on the stream");
  has_begun_ = true;
}

void CudaStream::end() noexcept {
  const OnCard on(card_);
  // This fails only after a failure that stays, and that the next call reports.
  if (std::exchange(has_begun_, false)) cudaEventRecord(ended_, current_);
}

void CudaStream::wait() {
  const OnCard on(card_);
  // After end(), the caller's stream may be gone.
  check(has_begun_ ? cudaStreamSynchronize(current_) : cudaEventSynchronize(ended_), "running");
}

void CudaStream::copy(void* to, const void* from, size_t bytes) {
  const OnCard on(card_);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, current_), "copying");
}

void CudaStream::copy_on_host(void* to, const void* from, size_t bytes) {
  const OnCard on(card_);
  auto copy = std::make_unique<HostCopy>(HostCopy{to, from, bytes});
  check(cudaLaunchHostFunc(current_, do_host_copy, copy.get()), "copying");
  std::ignore = copy.release();
}

void CudaStream::mark() {
  const OnCard on(card_);
  check(cudaEventRecord(marked_, current_), "copying");
}

void CudaStream::wait_for_mark() { check(cudaEventSynchronize(marked_), "running"); }

void CudaStream::launch(const Work& work) {
  const OnCard on(card_);
  check(std::visit([&](const auto& each) { return cuda::launch(each, current_); }, work),
        "starting a kernel");
}

std::unique_ptr<Recording> CudaStream::record(FunctionRef<void()> launches) {
  const OnCard on(card_);
  // First, as an exception after the next line would leave the stream recording for good.
  auto recording = std::make_unique<GraphRecording>();
  check(cudaStreamBeginCapture(for_recording_, cudaStreamCaptureModeThreadLocal), "recording");
  cudaStream_t before = std::exchange(current_, for_recording_);
  bool is_whole = true;
  try {
    launches();
  } catch (const std::exception&) {
    is_whole = false;  // If recording was not the cause, it comes again when they are launched.
  }
  Owned<cudaGraph_t, cudaGraphDestroy> graph;
  if (cudaStreamEndCapture(std::exchange(current_, before), graph.place()) == cudaSuccess &&
      is_whole && cudaGraphInstantiate(recording->graph.place(), graph, 0) == cudaSuccess) {
    return recording;
  }
  cudaGetLastError();
  return nullptr;
}

void CudaStream::replay(const Recording& recording) {
  const OnCard on(card_);
  check(cudaGraphLaunch(static_cast<const GraphRecording&>(recording).graph, current_),
        "starting a graph");
}

double CudaStream::time(FunctionRef<void()> launches) {
  const OnCard on(card_);
  // A graph keeps the host's time out of it.
  const std::unique_ptr<Recording> recording = record(launches);
  float least = HUGE_VALF;
  for (int round = 0; round < 2; ++round) {
    check(cudaEventRecord(started_, current_), "timing");
    recording ? replay(*recording) : launches();
    check(cudaEventRecord(stopped_, current_), "timing");
    check(cudaEventSynchronize(stopped_), "running");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, started_, stopped_), "timing");
    least = std::min(least, milliseconds);
  }
  return least / 1000.0;
}

}  // namespace ferrule::cuda
