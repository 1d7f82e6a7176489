// CUDA's streams, events and graphs.
// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <utility>

#include "standin.h"

using Work = std::function<void()>;

struct CUstream_st {
  /// Whether it keeps order with the default stream.
  bool blocks = false;
  std::deque<Work> queue;
  size_t done = 0;
  std::optional<std::vector<Work>> recording;

  size_t end() const { return done + queue.size(); }
};

struct CUevent_st {
  CUstream_st* stream = nullptr;
  size_t position = 0;
  std::shared_ptr<float> time;
};

struct CUgraph_st {
  std::vector<Work> work;
};

struct CUgraphExec_st {
  std::shared_ptr<const std::vector<Work>> work;
};

namespace standin {
namespace {

/// The first is the default one. None is ever freed, as events may still point to it.
std::list<CUstream_st>& streams() {
  static auto* const all = new std::list<CUstream_st>(1);
  return *all;
}

CUstream_st& stream_of(cudaStream_t given) { return given == nullptr ? streams().front() : *given; }

thread_local int recordings = 0;
double clock_milliseconds = 0;

void run_until(CUstream_st& stream, size_t position) {
  static int depth = 0;
  expect(!is_recording(), "a thread waits for the device while it records a graph");
  if (stream.done >= position) return;
  if (depth++ == 0) open_memory(true);
  while (stream.done < position) {
    stream.queue.front()();
    stream.queue.pop_front();
    ++stream.done;
  }
  if (--depth == 0) open_memory(false);
}

void wait_for(CUstream_st& waiter, CUstream_st& other, size_t position) {
  if (other.done >= position || &other == &waiter) return;
  waiter.queue.emplace_back([&other, position] { run_until(other, position); });
}

}  // namespace

bool is_recording() { return recordings > 0; }

void finish_all_streams() {
  for (CUstream_st& stream : streams()) run_until(stream, stream.end());
}

void submit(cudaStream_t given, Work work, float milliseconds) {
  const auto held = lock();
  Work timed = [work = std::move(work), milliseconds] {
    work();
    clock_milliseconds += milliseconds;
  };
  CUstream_st& stream = stream_of(given);
  if (stream.recording) return stream.recording->push_back(std::move(timed));
  expect(!is_recording(), "work goes to another stream than the one that is being recorded");
  for (CUstream_st& other : streams()) {
    if (given == nullptr ? other.blocks : stream.blocks && &other == &streams().front()) {
      wait_for(stream, other, other.end());
    }
  }
  stream.queue.push_back(std::move(timed));
}

}  // namespace standin

using namespace standin;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const auto held = lock();
  *stream = &streams().emplace_back();
  (*stream)->blocks = flags != cudaStreamNonBlocking;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto held = lock();
  stream->blocks = false;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto held = lock();
  count("waits");
  run_until(stream_of(stream), stream_of(stream).end());
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  submit(stream, [=] { function(data); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st;
  if ((flags & cudaEventDisableTiming) == 0) (*event)->time = std::make_shared<float>(0);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto held = lock();
  expect(!is_recording(), "events in graphs are not acted out");
  submit(stream, [time = event->time] {
    // From the last such event, so that no digits are lost as the clock runs on.
    if (time) *time = static_cast<float>(std::exchange(clock_milliseconds, 0));
  });
  event->stream = &stream_of(stream);
  event->position = event->stream->end();
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto held = lock();
  if (event->stream != nullptr) run_until(*event->stream, event->position);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto held = lock();
  if (event->stream != nullptr) wait_for(stream_of(stream), *event->stream, event->position);
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const auto held = lock();
  if (!start->time || !end->time || end->stream == nullptr) return cudaErrorInvalidResourceHandle;
  if (end->stream->done < end->position) return cudaErrorNotReady;
  *milliseconds = *end->time;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const auto held = lock();
  if (stream == nullptr || stream->recording) return cudaErrorStreamCaptureUnsupported;
  stream->recording.emplace();
  ++recordings;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto held = lock();
  *graph = new CUgraph_st{*std::exchange(stream->recording, std::nullopt)};
  --recordings;
  if (acts_out("broken_recordings")) {
    delete std::exchange(*graph, nullptr);
    return cudaErrorStreamCaptureInvalidated;
  }
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* made, cudaGraph_t graph, unsigned long long) {
  count("graphs");
  *made = new CUgraphExec_st{std::make_shared<const std::vector<Work>>(graph->work)};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  count("replays");
  submit(stream, [all = graph->work] {
    for (const Work& work : *all) work();
  });
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  delete graph;
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming)
