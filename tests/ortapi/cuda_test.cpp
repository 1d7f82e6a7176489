// The CUDA provider. FERRULE_CUDA_LIBRARY names the stand-in for a GPU, or the real plug-in.
#include <dlfcn.h>

#include "client.h"

namespace client {
namespace {

bool is_on_standin() {
  return std::string_view(std::getenv("FERRULE_CUDA_LIBRARY")).ends_with("_standin.so");
}

template <class... Arguments>
void call_cuda(const char* name, Arguments... arguments) {
  // The stand-in exports CUDA's functions, and the real plug-in does not.
  void* library =
      dlopen(is_on_standin() ? std::getenv("FERRULE_CUDA_LIBRARY") : "libcudart.so.13", RTLD_NOW);
  ASSERT_EQ(reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...), 0) << name;
}

void queue_copy(void* to, const void* from, size_t count, void* stream = nullptr) {
  constexpr int kEitherWay = 4;
  call_cuda("cudaMemcpyAsync", to, from, count * sizeof(float), kEitherWay, stream);
}

Floats download(const Ort::Value& value) {
  EXPECT_EQ(value.GetTensorMemoryInfo().GetAllocatorName(), "Cuda");
  Floats elements(value.GetTensorTypeAndShapeInfo().GetElementCount());
  queue_copy(elements.data(), value.GetTensorRawData(), elements.size());
  call_cuda<void*>("cudaStreamSynchronize", nullptr);
  return elements;
}

class Cuda : public WithEnvironment {
 protected:
  Ort::Session open_on_gpu() {
    options_.AppendExecutionProvider_CUDA({});
    return open("affine.onnx");
  }

  /// One row. The copy may still be queued.
  Ort::Value upload(const Ort::Session& session, const Floats& row, void* stream = nullptr) {
    const Sizes shape{1, 2};
    Ort::Value value =
        Ort::Value::CreateTensor<float>(Ort::Allocator(session, gpu_memory_), shape.data(), 2);
    queue_copy(value.GetTensorMutableRawData(), row.data(), 2, stream);
    return value;
  }

  Ort::MemoryInfo gpu_memory_{"Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault};
};

bool runs_on_gpu(const Ort::Session& session) {
  return session.GetMemoryInfoForInputs()[0].GetDeviceType() == OrtMemoryInfoDeviceType_GPU;
}

TEST_F(Cuda, IsListedFirstAndAppendedInThreeWays) {
  EXPECT_EQ(Ort::GetAvailableProviders(), Texts({"CUDAExecutionProvider", "CPUExecutionProvider"}));
  std::vector<Ort::SessionOptions> ways(3);
  ways[0].AppendExecutionProvider_CUDA({});
  Ort::CUDAProviderOptions cuda;
  cuda.Update({{"device_id", "0"}, {"cudnn_conv_algo_search", "HEURISTIC"}});
  EXPECT_EQ(cuda.GetCUDAProviderOptionsAsString(),
            "cudnn_conv_algo_search=HEURISTIC;device_id=0;use_tf32=1");
  ways[1].AppendExecutionProvider_CUDA_V2(*cuda);
  // The library that this is linked to lacks it.
  void* append = dlsym(RTLD_DEFAULT, "OrtSessionOptionsAppendExecutionProvider_CUDA");
  Ort::ThrowOnError(reinterpret_cast<OrtStatus* (*)(OrtSessionOptions*, int)>(append)(ways[2], 0));
  for (Ort::SessionOptions& options : ways) {
    options.AppendExecutionProvider("CPU");
    Ort::Session session(environment_, "affine.onnx", options);
    EXPECT_TRUE(runs_on_gpu(session));
    EXPECT_EQ(y_for(session, {1, 1}), Floats({14, 26}));
  }
  options_.AppendExecutionProvider("CPU");
  EXPECT_FALSE(runs_on_gpu(open_on_gpu()));
}

TEST_F(Cuda, UsesTf32UnlessToldNotTo) {
  // TF32 has ten bits after the point. The outputs are x * {1, 2} + {10, 20}.
  const Floats row{4097, 0};
  Ort::Session by_default = open_on_gpu();
  // The real cuBLASLt may do so small a GEMM without tensor cores.
  if (is_on_standin()) {
    EXPECT_EQ(y_for(by_default, row), Floats({4106, 8212}));
  }
  Ort::CUDAProviderOptions cuda;
  EXPECT_EQ(code_of([&] { cuda.Update({{"use_tf32", "maybe"}}); }), ORT_FAIL);
  cuda.Update({{"use_tf32", "0"}});
  Ort::SessionOptions options;
  options.AppendExecutionProvider_CUDA_V2(*cuda);
  Ort::Session strict(environment_, "affine.onnx", options);
  EXPECT_EQ(y_for(strict, row), Floats({4107, 8214}));
}

TEST_F(Cuda, RefusesWhatIsNotThere) {
  OrtCUDAProviderOptions absent;
  absent.device_id = 99;
  EXPECT_EQ(code_of([&] { options_.AppendExecutionProvider_CUDA(absent); }), ORT_FAIL);
  Ort::CUDAProviderOptions cuda;
  EXPECT_EQ(code_of([&] { cuda.Update({{"device_id", "first"}}); }), ORT_FAIL);
  EXPECT_EQ(code_of([&] { cuda.Update({{"gpu_external_alloc", "4096"}}); }), ORT_NOT_IMPLEMENTED);

  Ort::Session on_host = open("affine.onnx");
  const Ort::Session session = open_on_gpu();
  const auto inputs = list_of(upload(session, {1, 1}));
  EXPECT_EQ(code_of([&] { run(on_host, {"x"}, inputs, {"y"}); }), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(
      code_of([&] { session.GetInputNameAllocated(0, Ort::Allocator(session, gpu_memory_)); }),
      ORT_INVALID_ARGUMENT);
  EXPECT_EQ(download(inputs[0]), Floats({1, 1}));
}

TEST_F(Cuda, RunGivesOutputsOnTheHost) {
  Ort::Session session = open_on_gpu();
  const auto outputs = run(session, {"x"}, list_of(upload(session, {1, 1})), {"y"});
  EXPECT_EQ(outputs[0].GetTensorMemoryInfo().GetAllocatorName(), "Cpu");
  EXPECT_EQ(elements_of(outputs[0]), Floats({14, 26}));
}

TEST_F(Cuda, BindingsPutOutputsWhereTheyAreAskedFor) {
  Ort::Session session = open_on_gpu();
  for (const bool is_input_on_gpu : {false, true}) {
    Floats x{1, 1};
    Ort::IoBinding binding(session);
    binding.BindInput("x", is_input_on_gpu ? upload(session, x) : view_of(x, {1, 2}));
    x.assign(2, 0);
    binding.BindOutput("y", gpu_memory_);
    binding.BindOutput("negated",
                       Ort::MemoryInfo("CudaPinned", OrtDeviceAllocator, 0, OrtMemTypeCPUOutput));
    session.Run(Ort::RunOptions(), binding);
    const std::vector<Ort::Value> outputs = binding.GetOutputValues();
    EXPECT_EQ(download(outputs[0]), Floats({14, 26}));
    EXPECT_EQ(elements_of(outputs[1]), Floats({-14, -26}));
  }
}

TEST_F(Cuda, WritesIntoTheGpusMemoryEvenOverItsInput) {
  Ort::Session session = open_on_gpu();
  const Ort::Value state = upload(session, {1, 1});
  const Ort::Value negated = upload(session, {0, 0});
  Ort::IoBinding binding(session);
  binding.BindInput("x", state);
  binding.BindOutput("y", state);
  binding.BindOutput("negated", negated);
  session.Run(Ort::RunOptions(), binding);
  EXPECT_EQ(download(state), Floats({14, 26}));

  const auto copies = list_of(tensor_of({0, 0}, {1, 2}));
  const OrtValue* from = negated;
  OrtValue* to = copies[0];
  Ort::ThrowOnError(api().CopyTensors(environment_, &from, &to, nullptr, 1));
  EXPECT_EQ(elements_of(copies[0]), Floats({-14, -26}));
}

TEST_F(Cuda, RunsAfterTheWorkOnTheProgramsStream) {
  void* stream = nullptr;
  constexpr unsigned kNonBlocking = 1;
  call_cuda("cudaStreamCreateWithFlags", &stream, kNonBlocking);
  Ort::CUDAProviderOptions cuda;
  cuda.UpdateWithValue("user_compute_stream", stream);
  EXPECT_EQ(cuda.GetOptionByName("user_compute_stream"), stream);
  OrtCUDAProviderOptions older;
  older.has_user_compute_stream = 1;
  older.user_compute_stream = stream;
  std::vector<Ort::SessionOptions> ways(2);
  ways[0].AppendExecutionProvider_CUDA_V2(*cuda);
  ways[1].AppendExecutionProvider_CUDA(older);
  for (const Ort::SessionOptions& options : ways) {
    Ort::Session session(environment_, "affine.onnx", options);
    const auto outputs = run(session, {"x"}, list_of(upload(session, {0, 1}, stream)), {"y"});
    EXPECT_EQ(elements_of(outputs[0]), Floats({13, 24}));
  }
  call_cuda("cudaStreamDestroy", stream);
}

}  // namespace
}  // namespace client
