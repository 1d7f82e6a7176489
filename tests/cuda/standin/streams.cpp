// CUDA's streams, events and graphs, with the rules of stream capture.
// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
#include <algorithm>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

#include "standin.h"

using Work = std::function<void()>;

struct CUstream_st {
  struct Capture {
    cudaStreamCaptureMode mode;
    std::thread::id thread;
    bool is_invalid = false;
    std::vector<Work> work;
  };

  int ordinal = 0;
  /// Whether it keeps order with its device's default stream.
  bool blocks = false;
  std::deque<Work> queue;
  size_t done = 0;
  std::optional<Capture> capture;

  size_t end() const { return done + queue.size(); }
};

struct CUevent_st {
  int ordinal = 0;
  CUstream_st* stream = nullptr;
  size_t position = 0;
  /// Whether it was last recorded in a capture.
  bool is_captured = false;
  std::shared_ptr<float> time;
};

struct CUgraph_st {
  int ordinal;
  std::vector<Work> work;
};

struct CUgraphExec_st {
  int ordinal;
  std::shared_ptr<const std::vector<Work>> work;
};

namespace standin {
namespace {

/// The first are the devices' default ones. None is ever freed, as events may still point to it.
std::list<CUstream_st>& streams() {
  static auto* const all = new std::list<CUstream_st>{{.ordinal = 0}, {.ordinal = 1}};
  return *all;
}

CUstream_st& default_stream(int ordinal) { return *std::next(streams().begin(), ordinal); }

CUstream_st& stream_of(cudaStream_t given) {
  const int ordinal = current_device();
  return given == nullptr ? default_stream(ordinal) : *given;
}

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;
double clock_milliseconds = 0;

bool forbids_unsafe_calls(const CUstream_st& stream) {
  if (!stream.capture || thread_mode == cudaStreamCaptureModeRelaxed) return false;
  if (stream.capture->thread == std::this_thread::get_id()) {
    return stream.capture->mode != cudaStreamCaptureModeRelaxed;
  }
  return stream.capture->mode == cudaStreamCaptureModeGlobal &&
         thread_mode == cudaStreamCaptureModeGlobal;
}

cudaError_t invalidate(CUstream_st& stream, cudaError_t cause) {
  stream.capture->is_invalid = true;
  return cause;
}

bool keeps_order(const CUstream_st& a, const CUstream_st& b) {
  const CUstream_st* legacy = &default_stream(a.ordinal);
  return a.ordinal == b.ordinal && ((&a == legacy && b.blocks) || (&b == legacy && a.blocks));
}

/// A stream under capture that makes it an error to use `stream`, which is a default stream.
CUstream_st* captured_beside(const CUstream_st& stream) {
  for (CUstream_st& other : streams()) {
    if (other.capture && keeps_order(stream, other)) return &other;
  }
  return nullptr;
}

void run_until(CUstream_st& stream, size_t position) {
  static int depth = 0;
  ++depth;
  while (stream.done < position) {
    open_memory(stream.ordinal);
    stream.queue.front()();
    stream.queue.pop_front();
    ++stream.done;
  }
  if (--depth == 0) open_memory(kNoDevice);
}

void wait_for(CUstream_st& waiter, CUstream_st& other, size_t position) {
  if (other.done >= position || &other == &waiter) return;
  waiter.queue.emplace_back([&other, position] { run_until(other, position); });
}

cudaError_t queue_on(CUstream_st& stream, Work work) {
  if (stream.capture) {
    stream.capture->work.push_back(std::move(work));
    return stream.capture->is_invalid ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
  }
  if (CUstream_st* other = captured_beside(stream)) {
    return invalidate(*other, cudaErrorStreamCaptureImplicit);
  }
  for (CUstream_st& other : streams()) {
    if (keeps_order(stream, other)) wait_for(stream, other, other.end());
  }
  stream.queue.push_back(std::move(work));
  return cudaSuccess;
}

}  // namespace

bool is_capturing() {
  const auto held = lock();
  return std::ranges::any_of(streams(), forbids_unsafe_calls);
}

cudaError_t unsafe_call() {
  current_device();
  cudaError_t status = cudaSuccess;
  for (CUstream_st& stream : streams()) {
    if (forbids_unsafe_calls(stream))
      status = invalidate(stream, cudaErrorStreamCaptureUnsupported);
  }
  return status;
}

bool is_captured(cudaStream_t stream) { return stream_of(stream).capture.has_value(); }

void finish_all_streams() {
  for (CUstream_st& stream : streams()) run_until(stream, stream.end());
}

cudaError_t submit(cudaStream_t given, Work work, float milliseconds) {
  const auto held = lock();
  CUstream_st& stream = stream_of(given);
  expect(stream.ordinal == current_device(),
         "work goes to a stream of another device than the current");
  return queue_on(stream, [work = std::move(work), milliseconds] {
    work();
    clock_milliseconds += milliseconds;
  });
}

}  // namespace standin

using namespace standin;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const auto held = lock();
  *stream = &streams().emplace_back();
  (*stream)->ordinal = current_device();
  (*stream)->blocks = flags != cudaStreamNonBlocking;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto held = lock();
  stream_of(stream).blocks = false;
  return cudaSuccess;
}

cudaError_t cudaStreamGetId(cudaStream_t given, unsigned long long* id) {
  const auto held = lock();
  CUstream_st& stream = stream_of(given);
  if (stream.capture) return invalidate(stream, cudaErrorStreamCaptureUnsupported);
  *id = reinterpret_cast<uintptr_t>(&stream);
  return cudaSuccess;
}

cudaError_t cudaStreamGetDevice(cudaStream_t given, int* ordinal) {
  const auto held = lock();
  CUstream_st& stream = stream_of(given);
  if (stream.capture) return invalidate(stream, cudaErrorStreamCaptureUnsupported);
  *ordinal = stream.ordinal;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t given) {
  const auto held = lock();
  CUstream_st& stream = stream_of(given);
  if (stream.capture) return invalidate(stream, cudaErrorStreamCaptureUnsupported);
  if (const cudaError_t status = unsafe_call()) return status;
  count("waits");
  run_until(stream, stream.end());
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return submit(stream, [=] { function(data); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{current_device()};
  if ((flags & cudaEventDisableTiming) == 0) (*event)->time = std::make_shared<float>(0);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  current_device();
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t given) {
  const auto held = lock();
  CUstream_st& stream = stream_of(given);
  if (event->ordinal != stream.ordinal) return cudaErrorInvalidResourceHandle;
  count("events");
  event->stream = &stream;
  event->is_captured = stream.capture.has_value();
  if (event->is_captured) return cudaSuccess;
  const cudaError_t status = queue_on(stream, [time = event->time] {
    // From the last such event, so that no digits are lost as the clock runs on.
    if (time) *time = static_cast<float>(std::exchange(clock_milliseconds, 0));
  });
  event->position = stream.end();
  return status;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto held = lock();
  if (event->is_captured) {
    return event->stream->capture ? invalidate(*event->stream, cudaErrorCapturedEvent)
                                  : cudaErrorInvalidValue;
  }
  if (const cudaError_t status = unsafe_call()) return status;
  if (event->stream != nullptr) run_until(*event->stream, event->position);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t given, cudaEvent_t event, unsigned flags) {
  const auto held = lock();
  CUstream_st& stream = stream_of(given);
  expect(flags == 0, "external events are not acted out");
  count("events");
  if (event->stream == nullptr) return cudaSuccess;
  if (event->is_captured) {
    if (!event->stream->capture) return cudaErrorInvalidValue;
    expect(event->stream == &stream, "captures that span streams are not acted out");
    return cudaSuccess;
  }
  if (stream.capture) return invalidate(stream, cudaErrorStreamCaptureIsolation);
  wait_for(stream, *event->stream, event->position);
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const auto held = lock();
  current_device();
  if (!start->time || !end->time || end->stream == nullptr) return cudaErrorInvalidResourceHandle;
  if (end->stream->done < end->position) return cudaErrorNotReady;
  *milliseconds = *end->time;
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  current_device();
  std::swap(*mode, thread_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t given, cudaStreamCaptureStatus* status) {
  const auto held = lock();
  const CUstream_st& stream = stream_of(given);
  if (captured_beside(stream) != nullptr) return cudaErrorStreamCaptureImplicit;
  *status = !stream.capture              ? cudaStreamCaptureStatusNone
            : stream.capture->is_invalid ? cudaStreamCaptureStatusInvalidated
                                         : cudaStreamCaptureStatusActive;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const auto held = lock();
  if (stream == nullptr) return cudaErrorStreamCaptureUnsupported;
  if (stream_of(stream).capture) return cudaErrorIllegalState;
  count("captures");
  stream->capture = {mode, std::this_thread::get_id(), acts_out("broken_captures")};
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto held = lock();
  *graph = nullptr;
  if (!stream_of(stream).capture) return cudaErrorIllegalState;
  CUstream_st::Capture capture = *std::exchange(stream->capture, std::nullopt);
  if (capture.mode != cudaStreamCaptureModeRelaxed &&
      capture.thread != std::this_thread::get_id()) {
    return cudaErrorStreamCaptureWrongThread;
  }
  if (capture.is_invalid) return cudaErrorStreamCaptureInvalidated;
  *graph = new CUgraph_st{stream->ordinal, std::move(capture.work)};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* made, cudaGraph_t graph, unsigned long long) {
  current_device();
  count("graphs");
  *made =
      new CUgraphExec_st{graph->ordinal, std::make_shared<const std::vector<Work>>(graph->work)};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t given) {
  const auto held = lock();
  CUstream_st& stream = stream_of(given);
  if (stream.capture) return invalidate(stream, cudaErrorStreamCaptureUnsupported);
  count("replays");
  return queue_on(stream, [ordinal = graph->ordinal, all = graph->work] {
    for (const Work& work : *all) {
      open_memory(ordinal);
      work();
    }
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  current_device();
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  current_device();
  delete graph;
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming)
