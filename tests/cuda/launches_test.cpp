// What is particular to CUDA in the kernels whose results tests/gpu_kernels checks.
#include "backends/gpu/shapes.h"
#include "base/convert.h"
#include "base/tensors.h"
#include "kernel_tests.h"

namespace ferrule::testing {
namespace {

TEST(GpuAttention, IsTheSameInCudnnsFusedKernel) {
  using cuda::Attention;
  constexpr int32_t kTokens = 19;
  constexpr int32_t kWidth = 3 * 16;
  // Three heads of 16, with queries, keys and values side by side in one tensor.
  const auto heads = [](int32_t start, int32_t row) {
    return Attention::Matrices{{{nullptr, DataType::Float16}, start, {kTokens * row, 16}}, row, 1};
  };
  Attention attention{.batch = {2, 6, {2, 3}},
                      .q = heads(0, 3 * kWidth),
                      .k = heads(kWidth, 3 * kWidth),
                      .v = heads(2 * kWidth, 3 * kWidth),
                      .y = heads(0, kWidth),
                      .queries = kTokens,
                      .keys = kTokens,
                      .depth = 16,
                      .value_depth = 16,
                      .scale = 0.7F,
                      .gemm_type = DataType::Float16};
  Tensor x = to_device(converted(random_tensor({2, kTokens, 3 * kWidth}, 1), DataType::Float16));
  const std::shared_ptr<cuda::Device> device = cuda::open_device(0);
  std::vector<Tensor> results;
  for (const cuda::Provider provider : {cuda::Provider::Own, cuda::Provider::Cudnn}) {
    const cuda::Algorithms algorithms = device->algorithms(attention, provider, 1 << 20);
    ASSERT_FALSE(algorithms.empty());
    Tensor y = to_device(Tensor(DataType::Float16, {2, kTokens, kWidth}));
    ASSERT_TRUE(run_and_wait(*device, *algorithms[0],
                             {{x.raw_data(), x.raw_data(), x.raw_data()}, y.raw_data()}));
    results.push_back(converted(to_host(y), DataType::Float32));
  }
  EXPECT_TRUE(close(results[1], results[0], 5e-3));

  Attention in_bfloat16 = attention;
  in_bfloat16.gemm_type = DataType::BFloat16;
  for (Attention::Matrices* each : {&in_bfloat16.q, &in_bfloat16.k, &in_bfloat16.v, &in_bfloat16.y})
    each->batch.ref.type = DataType::BFloat16;
  EXPECT_TRUE(device->algorithms(in_bfloat16, cuda::Provider::Cudnn, 1 << 20).empty());

  attention.mask.batch.ref.type = DataType::Float32;
  EXPECT_TRUE(device->algorithms(attention, cuda::Provider::Cudnn, 1 << 20).empty());
}

TEST(GpuGemm, RoundsToTf32OnlyWhenAsked) {
  NEEDS_STANDIN();  // A library may decline to round.
  TestGraph g;
  Variable* x = g.input({1, 8, 6, 6});
  g.outputs({g("MatMul", {x, g.weights({6, 8})}), g("Conv", {x, g.weights({8, 8, 3, 3})})});
  const std::vector<Value> inputs = g.random_inputs();
  const std::vector<Value> exact = GraphOnGpu(g).run(inputs);
  const std::vector<Value> rounded = GraphOnGpu(g, "tf32").run(inputs);
  for (size_t i = 0; i < 2; ++i) {
    EXPECT_FALSE(close(rounded[i].tensor(), exact[i].tensor(), 1e-5));
    EXPECT_TRUE(close(rounded[i].tensor(), exact[i].tensor(), 5e-3));
  }
}

TEST(GpuCopy, PadsThePlanesOfAPictureIntoPixels) {
  const Tensor picture = random_tensor({2, 3, 5, 7}, 1);
  const Tensor pixels =
      run_operator("Transpose", {picture}, {{"perm", Integers{0, 2, 3, 1}}})[0].tensor();
  const Tensor planes = to_device(picture);
  const std::shared_ptr<cuda::Device> device = cuda::open_device(0);
  const std::unique_ptr<gpu::Stream> stream = device->make_stream();
  for (const int64_t channels : {3, 4, 8}) {
    const Tensor pads = Tensor::from<int64_t>({8}, {0, 1, 0, 0, 0, 0, 2, channels - 3});
    const Tensor wanted =
        converted(run_operator("Pad", {pixels, pads})[0].tensor(), DataType::Float16);
    const Tensor padded = to_device(converted(random_tensor(wanted.shape(), 2), wanted.type()));
    const gpu::Copy copy =
        gpu::padding_copy(pixels.shape(), {105, 7, 1, 35}, {0, 1, 0, 0}, wanted.shape(), 0);
    stream->begin({});
    stream->rearrange(copy, {gpu::address_of(planes), planes.type()},
                      {gpu::address_of(padded), padded.type()});
    stream->wait();
    stream->end();
    EXPECT_TRUE(identical(to_host(padded), wanted));
  }
}

TEST(GpuCopy, JoinsAndSplitsInOneLaunchEach) {
  NEEDS_STANDIN();
  TestGraph g;
  Variable* whole = g("Concat", {g.input({2, 3}), g.input({2, 4}), g.input({2, 5})}, {{"axis", 1}});
  g.outputs(g.multi("Split", {whole, g.integers({6, 1, 5})}, 3, {{"axis", 1}}));
  EXPECT_EQ(started_in_a_run(g, "kernels"), 2);
}

TEST(GpuCopy, TransposesWithABlockForEachTile) {
  NEEDS_STANDIN();
  TestGraph g;
  g.outputs({g.transpose(g.input({128, 192}), {1, 0})});
  EXPECT_EQ(started_in_a_run(g, "blocks"), 2 * 3);
}

TEST(GpuNorm, SharesALongGroupAmongBlocks) {
  TestGraph g;
  Variable* x = g.input({1, 4, 70, 62});
  g.outputs({g("GroupNormalization", {x, g.weights({4}), g.weights({4})}, {{"num_groups", 2}})});
  // The parts of a group have different means.
  Tensor ramp = random_tensor(x->fact.sizes(), 1, 100, 101);
  for (int64_t i = 0; i < ramp.size(); ++i) ramp.data<float>()[i] += 1e-3F * static_cast<float>(i);
  expect_on_gpu("normalize", g, {ramp});
  // Two groups of three parts, in each of two launches.
  if (is_on_standin()) {
    EXPECT_EQ(started_in_a_run(g, "blocks"), 12);
  }
}

}  // namespace
}  // namespace ferrule::testing
