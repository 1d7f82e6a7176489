// Every algorithm that is offered for a GEMM or a convolution, and the choice among them.
#include <cmath>
#include <random>

#include "base/convert.h"
#include "on_gpu.h"
#include "support/models.h"

namespace ferrule::testing {
namespace {

using cuda::Provider;

struct ConvolutionCase {
  Shape x;        ///< NHWC.
  Shape weights;  ///< Filters x height x width x channels.
  int32_t stride = 1;
  int32_t pad = 0;
  int32_t dilation = 1;

  cuda::Window window() const {
    const auto size = [](int64_t each) { return static_cast<int32_t>(each); };
    const auto output = [&](size_t axis) {
      return size((x[axis] + 2 * pad - (weights[axis] - 1) * dilation - 1) / stride + 1);
    };
    return {size(x[0]),
            size(x[3]),
            {size(x[1]), size(x[2])},
            {output(1), output(2)},
            {size(weights[1]), size(weights[2])},
            {stride, stride},
            {dilation, dilation},
            {pad, pad},
            {pad, pad}};
  }
};

/// Operands of small whole numbers, on which every precision is exact. One pixel is NaN.
class ExactOperands {
 public:
  ExactOperands(const ConvolutionCase& sizes, const cuda::Arithmetic& arithmetic)
      : w_(sizes.window()), filters_(sizes.weights[0]), arithmetic_(arithmetic) {
    const Shape result{w_.images, w_.output[0], w_.output[1], filters_};
    std::minstd_rand random(1);
    for (const Shape& shape : {sizes.x, sizes.weights, Shape{filters_}, result}) {
      Tensor& tensor = host_.emplace_back(DataType::Float32, shape);
      std::generate_n(tensor.data<float>(), tensor.size(), [&] { return random() % 3 - 1.0F; });
    }
    host_[0].data<float>()[host_[0].size() / 2] = NAN;
    for (const Tensor& tensor : host_)
      device_.push_back(to_device(converted(tensor, arithmetic.type)));
    expected_ = Tensor(DataType::Float32, result);
    for (int64_t i = 0; i < expected_.size(); ++i) expected_.data<float>()[i] = element(i);
  }

  void check(cuda::Device& device, cuda::Algorithm& algorithm) {
    Tensor result = to_device(converted(random_tensor(expected_.shape(), 2), arithmetic_.type));
    const bool has_run = run_and_wait(device, algorithm,
                                      {{device_[0].raw_data(), device_[1].raw_data(),
                                        arithmetic_.has_bias ? device_[2].raw_data() : nullptr,
                                        arithmetic_.has_addend ? device_[3].raw_data() : nullptr},
                                       result.raw_data()});
    if (!has_run) return;
    ++checked;
    EXPECT_TRUE(close(converted(to_host(result), DataType::Float32), expected_, 0));
  }

  int checked = 0;

 private:
  float element(int64_t i) const {
    const int64_t filter = i % filters_;
    const int64_t line = i / filters_ / w_.output[1];
    float sum = (arithmetic_.has_bias ? host_[2].data<float>()[filter] : 0) +
                (arithmetic_.has_addend ? host_[3].data<float>()[i] : 0);
    const int64_t taps = w_.kernel[0] * w_.kernel[1];
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t y = line % w_.output[0] * w_.strides[0] - w_.pads_begin[0] +
                        tap / w_.kernel[1] * w_.dilations[0];
      const int64_t x = i / filters_ % w_.output[1] * w_.strides[1] - w_.pads_begin[1] +
                        tap % w_.kernel[1] * w_.dilations[1];
      if (y < 0 || y >= w_.input[0] || x < 0 || x >= w_.input[1]) continue;
      const float* pixel =
          host_[0].data<float>() +
          ((line / w_.output[0] * w_.input[0] + y) * w_.input[1] + x) * w_.channels;
      const float* weights = host_[1].data<float>() + (filter * taps + tap) * w_.channels;
      for (int32_t c = 0; c < w_.channels; ++c) sum += pixel[c] * weights[c];
    }
    const Activation::Kind kind = arithmetic_.activation.kind;
    return kind == Activation::Kind::Neg               ? -sum
           : kind == Activation::Kind::Clip && sum < 0 ? 0
                                                       : sum;
  }

  cuda::Window w_;
  int64_t filters_;
  cuda::Arithmetic arithmetic_;
  std::vector<Tensor> host_;
  std::vector<Tensor> device_;
  Tensor expected_;
};

TEST(GpuAlgorithms, AreAllExactOnWholeNumbersAndKeepANanInItsWindows) {
  const Setting setting("FERRULE_STANDIN_FAULT", "large_shared_memory");
  std::vector<ConvolutionCase> cases{{{2, 5, 4, 24}, {12, 3, 3, 24}, 1, 1},
                                     {{1, 9, 7, 4}, {7, 3, 2, 4}, 2, 2, 2},
                                     {{3, 1, 1, 584}, {5, 1, 1, 584}}};
  if (!is_on_standin()) {
    // Several tiles of every size, which the stand-in would take minutes over.
    cases.insert(cases.end(), {{{3, 14, 13, 72}, {136, 3, 3, 72}, 1, 1},
                               {{1, 40, 40, 4}, {64, 7, 7, 4}, 2, 3},
                               {{300, 1, 1, 1032}, {255, 1, 1, 1032}},
                               {{2, 16, 16, 64}, {256, 1, 1, 64}, 2}});
  }
  const std::array<Activation, 3> activations{
      {{Activation::Kind::Clip, 0, INFINITY}, {Activation::Kind::Neg}, {}}};
  const std::shared_ptr<cuda::Device> device = cuda::open_device(0);
  size_t round = 0;
  for (const char* name : {"fp32", "tf32", "fp16", "bf16"}) {
    for (const ConvolutionCase& each : cases) {
      const Precision precision = *find_precision(name);
      const cuda::Arithmetic arithmetic{
          float_type(precision), precision == Precision::Tf32,  round % 5 != 4,
          round % 2 == 0,        activations.at(round / 2 % 3), round % 4 != 3};
      ++round;
      const auto filters = static_cast<int32_t>(each.weights[0]);
      const bool is_gemm = each.x[1] == 1;
      const cuda::Problem problem =
          is_gemm ? cuda::Problem(cuda::Gemm{arithmetic, each.x[0], each.x[3], filters, true})
                  : cuda::Convolution{arithmetic, each.window(), filters, 1};
      ExactOperands operands(each, arithmetic);
      for (const Provider provider :
           {Provider::Own, is_gemm ? Provider::Cublas : Provider::Cudnn}) {
        operands.checked = 0;
        int position = 0;
        for (const auto& algorithm : device->algorithms(problem, provider, size_t{1} << 28)) {
          SCOPED_TRACE(fmt::format("{}, {} by {}, provider {}, algorithm {}", name, each.x,
                                   each.weights, static_cast<int>(provider), position++));
          operands.check(*device, *algorithm);
        }
        EXPECT_GT(operands.checked, 0) << name << " " << to_string(each.x);
      }
    }
  }
}

/// A 3 x 3 and a 1 x 1 convolution, each with a bias and a ReLU.
TestModel rectified_layers() {
  TestGraph g;
  Variable* x = g.input({1, 16, 6, 6});
  g.outputs({g("Relu", {g("Conv", {x, g.weights({16, 16, 3, 3}), g.weights({16})})}),
             g("Relu", {g("Conv", {x, g.weights({16, 16, 1, 1}), g.weights({16})})})});
  return TestModel(g.shared());
}

TEST(GpuTuning, FusesALibrarysReluOnlyWhereItPassesNanOn) {
  const TestModel model = rectified_layers();
  const Values inputs{{"x0", with_non_finite({1, 16, 6, 6}, 499)}};
  for (const std::string fault : {"", "relu_keeps_nan", "large_shared_memory"}) {
    const Setting setting("FERRULE_STANDIN_FAULT", fault);
    const Engine engine = build(model.bytes(), {.device = "cuda"});
    const int64_t before = is_on_standin() ? standin_count("fused relus") : 0;
    EXPECT_TRUE(model.runs_on(engine, inputs)) << fault;
    if (is_on_standin()) {
      EXPECT_EQ(standin_count("fused relus") - before, fault == "relu_keeps_nan" ? 2 : 0);
    }
  }
}

TEST(GpuTuning, FallsBackWithANoticeWhenALibraryRefuses) {
  NEEDS_STANDIN();
  using namespace ::testing;
  const TestModel model = rectified_layers();
  const Values inputs{{"x0", random_tensor({1, 16, 6, 6}, 1)}};
  const Engine engine = build(model.bytes(), {.device = "cuda"});
  const Engine other = load(engine.to_bytes());
  {
    const Setting setting("FERRULE_STANDIN_FAULT", "refused_algorithms");
    internal::CaptureStderr();
    for (int run = 0; run < 3; ++run) EXPECT_TRUE(model.runs_on(engine, inputs));
    const std::string said = internal::GetCapturedStderr();
    EXPECT_THAT(said, AllOf(HasSubstr("cuDNN refused"), HasSubstr("cuBLASLt refused")));
    EXPECT_EQ(std::ranges::count(said, '\n'), 2);
  }
  const Setting setting("FERRULE_STANDIN_FAULT", "refused_plans");
  EXPECT_THAT([&] { other.run(inputs); },
              fails_with(Error::Kind::Device, "Conv", "refuse every algorithm"));
}

TEST(GpuTuning, SaysWhenABiasIsNotFused) {
  NEEDS_STANDIN();
  TestGraph g;
  g.outputs({g("Conv", {g.input({1, 8, 7, 7}), g.weights({8, 8, 3, 3}), g.weights({8})},
               {{"dilations", Integers{2, 2}}})});
  ::testing::internal::CaptureStderr();
  expect_on_gpu("cudnn", g);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), ::testing::HasSubstr("does not fuse"));
}

TEST(GpuTuning, TakesLeanerAlgorithmsWhereTheTensorsLeaveNoRoom) {
  NEEDS_STANDIN();
  // The fastest GEMM takes 1024 bytes beside these 8192, and a quarter of the limit would allow it.
  TestGraph g;
  g.outputs({g("MatMul", {g("Tanh", {g.input({32, 64})}), g.weights({64, 8})})});
  const TestModel model(g.shared());
  BuildOptions options{.device = "cuda"};
  options.workspace = 8192;
  EXPECT_TRUE(model.runs_on(build(model.bytes(), options), {{"x0", random_tensor({32, 64}, 1)}}));
}

TEST(GpuTuning, PassesOverAlgorithmsThatTheGpuHasNoMemoryFor) {
  NEEDS_STANDIN();
  const Setting setting("FERRULE_STANDIN_FAULT", "little_memory");
  // The fastest convolution takes a copy of its input and its result. That fits
  // while it is timed, but not beside the tensors of a run.
  TestGraph g;
  g.outputs({g("Conv", {g.input({1, 8, 64, 100}), g.weights({8, 8, 3, 3})})});
  const TestModel model(g.shared());
  EXPECT_TRUE(model.runs_on(build(model.bytes(), {.device = "cuda"}),
                            {{"x0", random_tensor({1, 8, 64, 100}, 1)}}));
}

TEST(GpuGemm, PadsLargeOnesToAlignedRows) {
  TestGraph g;
  Variable* y = g("MatMul", {g.input({201, 85}), g.weights({85, 255})});
  g.outputs({g("Relu", {g("Add", {y, g.weights({255})})})});
  expect_on_gpu("cublas", g);
  if (!is_on_standin()) return;
  const int64_t before = standin_count("unaligned gemms");
  for (const char* precision : {"tf32", "fp16"}) GraphOnGpu(g, precision).run(g.random_inputs());
  EXPECT_EQ(standin_count("unaligned gemms"), before);
}

TEST(GpuConv, PadsAPicturesChannelsForTensorCoresInEveryPrecision) {
  NEEDS_STANDIN();
  TestGraph g;
  g.outputs({g("Conv", {g.input({1, 3, 8, 8}), g.weights({8, 3, 3, 3})})});
  for (const char* precision : {"tf32", "fp16", "bf16"}) {
    const int64_t before = standin_count("convolutions on tensor cores");
    GraphOnGpu(g, precision).run(g.random_inputs());
    EXPECT_EQ(standin_count("convolutions on tensor cores"), before + 1) << precision;
  }
}

}  // namespace
}  // namespace ferrule::testing
