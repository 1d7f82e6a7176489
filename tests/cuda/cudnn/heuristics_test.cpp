// What the real cuDNN offers for our descriptors, on GPUs that are only described to it.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "backends/cuda/plugin/cudnn_graph.h"

namespace ferrule::cuda {
namespace {

struct GpuModel {
  const char* name;
  int version;
  int processors;
  int shared_bytes;
  int megahertz;
  int memory_megahertz;
  int cache_megabytes;

  CudnnDescriptor properties() const {
    const std::string json = fmt::format(
        R"({{"deviceName": "{}", "deviceVer": {}, "multiProcessorCount": {},
        "maxSharedMemoryPerBlockOptin": {}, "smClockRateKHz": {}000, "memClockRateKHz": {}000,
        "l2CacheSize": {}, "warpSize": 32, "maxSharedMemoryPerBlock": 49152,
        "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
        "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
        "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
        "totalGlobalMem": 85000000000, "driverVer": 13000, "cudaDeviceId": 0,
        "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1}})",
        name, version, processors, shared_bytes, megahertz, memory_megahertz,
        cache_megabytes << 20);
    return CudnnDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
        .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(json) + 1,
             json.c_str())
        .finalized();
  }
};

constexpr std::array<GpuModel, 2> kGpus{
    {{"NVIDIA A100-SXM4-80GB", 800, 108, 166912, 1410, 1593, 40},
     {"NVIDIA H100 80GB HBM3", 900, 132, 232448, 1980, 2619, 50}}};

struct Layer {
  int32_t size;
  int32_t channels;
  int32_t filters;
  int32_t kernel;
  int32_t stride;
  bool has_addend = false;

  auto operator<=>(const Layer&) const = default;

  Convolution problem(int32_t batch, DataType type, bool allows_tf32) const {
    const int32_t pad = (kernel - 1) / 2 * (kernel % 2);
    const int32_t output = (size + 2 * pad - kernel) / stride + 1;
    Convolution conv{{type, allows_tf32, /*has_bias=*/true, has_addend},
                     {batch,
                      channels,
                      {size, size},
                      {output, output},
                      {kernel, kernel},
                      {stride, stride},
                      {1, 1},
                      {pad, pad},
                      {pad, pad}},
                     filters,
                     1};
    conv.window.channels = conv.aligned_channels();
    return conv;
  }
};

/// Those of the seven benchmark networks and YOLOX that go to cuDNN. The others are depthwise, or
/// 1x1 GEMMs.
std::set<Layer> network_layers() {
  // The stems of ResNet, of MobileNetV2 and EfficientNet, of ViT, and of YOLOX nano at two sizes.
  std::set<Layer> layers{{224, 3, 64, 7, 2},
                         {224, 3, 32, 3, 2},
                         {224, 3, 768, 16, 16},
                         {208, 12, 16, 3, 1},
                         {320, 12, 16, 3, 1}};
  for (int32_t size = 56, width = 64; size >= 7; size /= 2, width *= 2) {
    layers.insert({{size, width, width, 3, 1}, {size, width, width, 3, 1, true}});
    if (size == 7) break;
    // Where ResNet-18 and ResNet-50 halve their images.
    layers.insert({{size, width, 2 * width, 3, 2},
                   {size, width, 2 * width, 1, 2},
                   {size, 2 * width, 2 * width, 3, 2},
                   {size, 4 * width, 8 * width, 1, 2},
                   {size, 4 * width, 8 * width, 1, 2, true}});
  }
  return layers;
}

TEST(CudnnHeuristics, OfferAnEngineForEveryLayerWithinOurWorkspace) {
  constexpr std::array<std::pair<DataType, bool>, 4> kPrecisions{{{DataType::Float32, false},
                                                                  {DataType::Float32, true},
                                                                  {DataType::Float16, false},
                                                                  {DataType::BFloat16, false}}};
  for (const GpuModel& gpu : kGpus) {
    const CudnnTarget target = gpu.properties();
    for (const Layer& layer : network_layers()) {
      for (const auto& [type, allows_tf32] : kPrecisions) {
        for (const int32_t batch : {1, 32}) {
          SCOPED_TRACE(fmt::format("{}, {} with tf32 {}: {} x {} x {}^2 by {} x {}^2, stride {}",
                                   gpu.name, to_string(type), allows_tf32, batch, layer.channels,
                                   layer.size, layer.filters, layer.kernel, layer.stride));
          const Convolution conv = layer.problem(batch, type, allows_tf32);
          const CudnnEngines engines = cudnn_engines(conv, /*fuses_relu=*/false, target);
          ASSERT_FALSE(engines.empty());
          // In strict float32, an A100 fuses nothing into some strided layers.
          EXPECT_TRUE(engines[0].adds || !conv.arithmetic.uses_tensor_cores());
          EXPECT_LE(engines[0].workspace_bytes, Algorithm::kMostWorkspace);
          EXPECT_EQ(std::ranges::any_of(engines,
                                        [](const CudnnEngine& each) {
                                          return each.uses_tensor_cores &&
                                                 each.workspace_bytes <= Algorithm::kMostWorkspace;
                                        }),
                    conv.arithmetic.uses_tensor_cores());
        }
      }
    }
  }
}

TEST(CudnnHeuristics, OfferEnginesThatFuseRelu) {
  for (const GpuModel& gpu : kGpus) {
    const Convolution conv = Layer{56, 64, 64, 3, 1, true}.problem(1, DataType::Float16, false);
    EXPECT_FALSE(cudnn_engines(conv, /*fuses_relu=*/true, gpu.properties()).empty());
  }
}

}  // namespace
}  // namespace ferrule::cuda
