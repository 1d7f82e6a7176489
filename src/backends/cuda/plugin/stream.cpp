#include "backends/cuda/plugin/stream.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "backends/cuda/plugin/kernels/kernels.h"

namespace ferrule::cuda {
namespace {

struct InstantiatedGraph final : gpu::CapturedGraph {
  explicit InstantiatedGraph(int ordinal) : ordinal(ordinal) {}
  InstantiatedGraph(const InstantiatedGraph&) = delete;
  InstantiatedGraph& operator=(const InstantiatedGraph&) = delete;
  ~InstantiatedGraph() override {
    const DeviceGuard on(ordinal);
    if (handle != nullptr) cudaGraphExecDestroy(handle);
  }

  int ordinal;
  cudaGraphExec_t handle = nullptr;
};

constexpr const char* kStartingOnStream = "starting on the stream";

void require_on_device(cudaStream_t stream, int ordinal) {
  int owner = 0;
  check(cudaStreamGetDevice(stream, &owner), kStartingOnStream);
  if (owner == ordinal) return;
  const std::string ours = "cuda:" + std::to_string(ordinal);
  throw Error(Error::Kind::InvalidArgument,
              "the stream belongs to cuda:" + std::to_string(owner) + ", but the engine is on " +
                  ours + ". Create the stream while " + ours + " is the current device");
}

}  // namespace

bool is_being_captured(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), kStartingOnStream);
  return status != cudaStreamCaptureStatusNone;
}

void CudaStream::HostCopy::run(void* copy) {
  const auto& [to, from, bytes] = *static_cast<const HostCopy*>(copy);
  std::memcpy(to, from, bytes);
}

CudaStream::CudaStream(int ordinal) : ordinal_(ordinal) {
  const DeviceGuard on(ordinal_);
  constexpr const char* kDoing = "making a stream";
  check(cudaStreamCreateWithFlags(own_.place(), cudaStreamDefault), kDoing);
  check(cudaStreamCreateWithFlags(for_capture_.place(), cudaStreamNonBlocking), kDoing);
  for (Event* event : {&ended_, &marked_}) {
    check(cudaEventCreateWithFlags(event->place(), cudaEventDisableTiming), kDoing);
  }
  for (Event* event : {&started_, &stopped_}) {
    check(cudaEventCreateWithFlags(event->place(), cudaEventDefault), kDoing);
  }
}

void CudaStream::begin(std::optional<void*> native) {
  const DeviceGuard on(ordinal_);
  current_ = native ? static_cast<cudaStream_t>(*native) : own_;
  // A capture may not wait for an event from outside it, or leave one for others to wait for.
  is_captured_ = native && is_being_captured(current_);
  if (is_captured_) return;

  std::optional<unsigned long long> id;
  if (native) check(cudaStreamGetId(current_, &id.emplace()), kStartingOnStream);
  if (id != latest_id_) {
    require_on_device(current_, ordinal_);
    if (!latest_id_) check(cudaEventRecord(ended_, own_), kStartingOnStream);
    check(cudaStreamWaitEvent(current_, ended_, 0), kStartingOnStream);
    latest_id_ = id;
  }
  has_begun_ = true;
}

void CudaStream::end() noexcept {
  is_captured_ = false;
  if (!std::exchange(has_begun_, false) || !latest_id_) return;
  const DeviceGuard on(ordinal_);
  // This can fail only after a sticky error, which the next call reports.
  cudaEventRecord(ended_, current_);
}

void CudaStream::wait() {
  const DeviceGuard on(ordinal_);
  check(!latest_id_  ? cudaStreamSynchronize(own_)
        : has_begun_ ? cudaStreamSynchronize(current_)
                     : cudaEventSynchronize(ended_),
        "running");
}

void CudaStream::copy_bytes(void* to, const void* from, size_t bytes) {
  const DeviceGuard on(ordinal_);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, current_), "copying");
}

void CudaStream::upload(gpu::Address to, const void* from, size_t bytes) {
  copy_bytes(pointer_to(to), from, bytes);
}

void CudaStream::download(void* to, gpu::Address from, size_t bytes) {
  copy_bytes(to, pointer_to(from), bytes);
}

void CudaStream::copy(gpu::Address to, gpu::Address from, size_t bytes) {
  copy_bytes(pointer_to(to), pointer_to(from), bytes);
}

void CudaStream::rearrange(const gpu::Copy& copy, const gpu::Ref& from, const gpu::Ref& to) {
  launch(copy_between(copy, resolve(from), resolve(to)));
}

void CudaStream::sample_picture(const gpu::PictureSampling& task) {
  SamplePicture work{task.sampling, resolve(task.result), task.height, task.width,
                     task.is_channels_last};
  work.sampling.columns = reinterpret_cast<const Taps*>(pointer_to(task.columns));
  work.sampling.rows = reinterpret_cast<const Taps*>(pointer_to(task.rows));
  for (int plane = 0; plane < 3; ++plane) {
    work.sampling.planes[plane] = reinterpret_cast<const uint8_t*>(pointer_to(task.planes[plane]));
  }
  launch(work);
}

Fault* CudaStream::fault() {
  if (fault_ == nullptr) {
    const DeviceGuard on(ordinal_);
    check(cudaHostAlloc(fault_.place(), sizeof(Fault), cudaHostAllocPortable | cudaHostAllocMapped),
          "allocating pinned memory");
    std::memset(fault_, 0, sizeof(Fault));
  }
  void* const memory = fault_;
  return static_cast<Fault*>(memory);
}

bool CudaStream::has_fault() const {
  const void* memory = fault_;
  return memory != nullptr && static_cast<const volatile Fault*>(memory)->node != nullptr;
}

Fault CudaStream::take_fault() { return std::exchange(*fault(), {}); }

void CudaStream::copy_on_host(void* to, const void* from, size_t bytes) {
  const DeviceGuard on(ordinal_);
  if (is_captured_) {
    const HostCopy& kept = *captured_copies_.insert({to, from, bytes}).first;
    check(cudaLaunchHostFunc(current_, HostCopy::run, const_cast<HostCopy*>(&kept)), "copying");
    return;
  }
  auto copy = std::make_unique<HostCopy>(HostCopy{to, from, bytes});
  const auto run_once = [](void* owned) {
    HostCopy::run(owned);
    delete static_cast<HostCopy*>(owned);
  };
  check(cudaLaunchHostFunc(current_, run_once, copy.get()), "copying");
  std::ignore = copy.release();
}

void CudaStream::mark() {
  const DeviceGuard on(ordinal_);
  check(cudaEventRecord(marked_, current_), "copying");
}

void CudaStream::wait_for_mark() {
  const DeviceGuard on(ordinal_);
  check(cudaEventSynchronize(marked_), "running");
}

void CudaStream::launch(const Work& work) {
  const DeviceGuard on(ordinal_);
  check(std::visit([&](const auto& each) { return cuda::launch(each, current_); }, work),
        "starting a kernel");
}

std::unique_ptr<gpu::CapturedGraph> CudaStream::capture(FunctionRef<void()> launches) {
  const DeviceGuard on(ordinal_);
  constexpr const char* kDoing = "capturing a graph";
  check(cudaStreamBeginCapture(for_capture_, cudaStreamCaptureModeThreadLocal), kDoing);
  cudaStream_t before = std::exchange(current_, for_capture_);
  Owned<cudaGraph_t, cudaGraphDestroy> graph;
  const auto end_capture = [&] {
    return cudaStreamEndCapture(std::exchange(current_, before), graph.place());
  };
  try {
    launches();
  } catch (...) {
    end_capture();
    cudaGetLastError();
    throw;
  }
  check(end_capture(), kDoing);
  auto made = std::make_unique<InstantiatedGraph>(ordinal_);
  check(cudaGraphInstantiate(&made->handle, graph, 0), kDoing);
  return made;
}

void CudaStream::replay(const gpu::CapturedGraph& graph) {
  const DeviceGuard on(ordinal_);
  check(cudaGraphLaunch(static_cast<const InstantiatedGraph&>(graph).handle, current_),
        "starting a graph");
}

double CudaStream::time(FunctionRef<void()> launches) {
  const DeviceGuard on(ordinal_);
  std::unique_ptr<gpu::CapturedGraph>
      graph;  // A graph keeps the host's launch time out of the measurement.
  try {
    graph = capture(launches);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the launches are timed as they are.
  }
  float least = HUGE_VALF;
  for (int round = 0; round < 2; ++round) {
    check(cudaEventRecord(started_, current_), "timing");
    graph ? replay(*graph) : launches();
    check(cudaEventRecord(stopped_, current_), "timing");
    check(cudaEventSynchronize(stopped_), "running");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, started_, stopped_), "timing");
    least = std::min(least, milliseconds);
  }
  return least / 1000.0;
}

}  // namespace ferrule::cuda
