#include "backends/cuda/plugin/cudnn_graph.h"

#include <algorithm>
#include <string>

#include "ferrule/error.h"

namespace ferrule::cuda {
namespace {

using Sizes = std::vector<int64_t>;
constexpr const char* kDescribingGraph = "describing a graph";

enum class Role : uint8_t { InMemory, Virtual, ByValue };

CudnnDescriptor cudnn_tensor(int64_t id, DataType type, const Sizes& sizes, const Sizes& strides,
                             Role role = Role::InMemory) {
  return CudnnDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           type == DataType::Float16    ? CUDNN_DATA_HALF
           : type == DataType::BFloat16 ? CUDNN_DATA_BFLOAT16
                                        : CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, role == Role::Virtual)
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, role == Role::ByValue)
      .finalized();
}

/// Sizes are given in the order NCHW, whatever the layout.
CudnnDescriptor nhwc_tensor(int64_t id, DataType type, const Sizes& s, Role role = Role::InMemory) {
  return cudnn_tensor(id, type, s, {s[1] * s[2] * s[3], 1, s[1] * s[3], s[1]}, role);
}

/// y = x + other, or ReLU of x if there is no other.
CudnnDescriptor pointwise_operation(const CudnnDescriptor& x, const CudnnDescriptor* other,
                                    const CudnnDescriptor& y) {
  CudnnDescriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function
      .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
           other != nullptr ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  CudnnDescriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function.finalized()})
      .link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {x})
      .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {y});
  if (other != nullptr) operation.link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*other});
  return operation.finalized();
}

std::vector<CudnnDescriptor> convolution_operations(const Convolution& conv, bool adds,
                                                    bool fuses_relu) {
  const Window& w = conv.window;
  const DataType type = conv.arithmetic.type;
  const Sizes result{w.images, conv.filters, w.output[0], w.output[1]};
  // The precompiled engines want the addend before the bias.
  std::vector<CudnnDescriptor> addends;
  if (adds && conv.arithmetic.has_addend) addends.push_back(nhwc_tensor(3, type, result));
  if (adds) addends.push_back(nhwc_tensor(2, type, {1, conv.filters, 1, 1}));
  std::vector<CudnnDescriptor> values;
  for (int64_t i = 0; i < std::ssize(addends) + (fuses_relu ? 1 : 0); ++i) {
    values.push_back(nhwc_tensor(100 + i, DataType::Float32, result, Role::Virtual));
  }
  values.push_back(nhwc_tensor(kCudnnResult, type, result));

  const CudnnDescriptor window =
      CudnnDescriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {w.pads_begin[0], w.pads_begin[1]})
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {w.pads_end[0], w.pads_end[1]})
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {w.dilations[0], w.dilations[1]})
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {w.strides[0], w.strides[1]})
          .finalized();
  std::vector<CudnnDescriptor> operations{
      CudnnDescriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
          .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {window})
          .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                {nhwc_tensor(0, type, {w.images, w.channels, w.input[0], w.input[1]})})
          .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                {nhwc_tensor(1, type,
                             {conv.filters, w.channels / conv.groups, w.kernel[0], w.kernel[1]})})
          .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {values[0]})
          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
          .finalized()};
  for (size_t i = 0; i + 1 < values.size(); ++i) {
    operations.push_back(
        pointwise_operation(values[i], i < addends.size() ? &addends[i] : nullptr, values[i + 1]));
  }
  return operations;
}

/// Fills `values`, and returns how many there were.
template <class T>
size_t read_attribute(const CudnnDescriptor& from, cudnnBackendAttributeName_t name,
                      cudnnBackendAttributeType_t type, std::span<T> values) {
  int64_t count = 0;
  const cudnnStatus_t status = cudnnBackendGetAttribute(from.get(), name, type, std::ssize(values),
                                                        &count, static_cast<void*>(values.data()));
  if (is_cudnn_refusal(status)) return 0;
  check_cudnn(status, "choosing an engine");
  return count;
}

/// One bit for each of an engine's notes of this kind.
uint32_t engine_notes(const CudnnDescriptor& engine, cudnnBackendAttributeName_t name,
                      cudnnBackendAttributeType_t type) {
  std::array<int32_t, 32> notes{};
  uint32_t bits = 0;
  const size_t count = read_attribute<int32_t>(engine, name, type, notes);
  for (size_t i = 0; i < count; ++i) bits |= 1U << notes.at(i);
  return bits;
}

CudnnEngines offered_engines(const std::vector<CudnnDescriptor>& operations,
                             cudnnBackendHeurMode_t mode, const CudnnTarget& target) {
  CudnnDescriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  CudnnDescriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  if (const auto* properties = std::get_if<CudnnDescriptor>(&target)) {
    heuristic.link(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, {*properties});
  } else {
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, std::get<cudnnHandle_t>(target));
  }
  if (!graph.link(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations).try_to_finalize() ||
      !heuristic.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
           .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
           .try_to_finalize()) {
    return {};
  }
  std::vector<CudnnDescriptor> configurations;
  std::vector<cudnnBackendDescriptor_t> places(read_attribute<void*>(
      heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, {}));
  for (void*& place : places) {
    place = configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
  }
  const size_t count = read_attribute<void*>(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                             CUDNN_TYPE_BACKEND_DESCRIPTOR, places);

  // Winograd and FFT convolutions would let a NaN or a huge pixel corrupt outputs whose windows do
  // not contain it.
  constexpr uint32_t kUnwanted = 1U << CUDNN_NUMERICAL_NOTE_WINOGRAD |
                                 1U << CUDNN_NUMERICAL_NOTE_FFT |
                                 1U << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS |
                                 1U << CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION |
                                 1U << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
  CudnnEngines engines;
  for (size_t i = 0; i < std::min(count, configurations.size()); ++i) {
    const CudnnDescriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    std::array place{engine.get()};
    std::array<int64_t, 1> workspace{};
    if (read_attribute<void*>(configurations[i], CUDNN_ATTR_ENGINECFG_ENGINE,
                              CUDNN_TYPE_BACKEND_DESCRIPTOR, place) == 0) {
      continue;
    }
    const uint32_t numerical =
        engine_notes(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
    const uint32_t behaviour =
        engine_notes(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
    if ((numerical & kUnwanted) != 0 ||
        read_attribute<int64_t>(configurations[i], CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE,
                                CUDNN_TYPE_INT64, workspace) == 0) {
      continue;
    }
    engines.push_back({configurations[i], static_cast<size_t>(workspace[0]),
                       (numerical >> CUDNN_NUMERICAL_NOTE_TENSOR_CORE & 1) != 0,
                       (behaviour >> CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION & 1) != 0});
  }
  return engines;
}

}  // namespace

void check_cudnn(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error(status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ? Error::Kind::Limit
                                                                             : Error::Kind::Device,
              std::string("cuDNN failed while ") + doing + ": " + cudnnGetErrorString(status));
}

bool is_cudnn_refusal(cudnnStatus_t status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED ||
         CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_BAD_PARAM ||
         status == CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED;
}

CudnnDescriptor::CudnnDescriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t made = nullptr;
  check_cudnn(cudnnBackendCreateDescriptor(type, &made), kDescribingGraph);
  owned_.reset(made, cudnnBackendDestroyDescriptor);
}

CudnnDescriptor& CudnnDescriptor::set(cudnnBackendAttributeName_t name,
                                      cudnnBackendAttributeType_t type, int64_t count,
                                      const void* values) {
  check_cudnn(cudnnBackendSetAttribute(get(), name, type, count, values), kDescribingGraph);
  return *this;
}

CudnnDescriptor& CudnnDescriptor::set(cudnnBackendAttributeName_t name,
                                      const std::vector<int64_t>& numbers) {
  return set(name, CUDNN_TYPE_INT64, std::ssize(numbers), numbers.data());
}

CudnnDescriptor& CudnnDescriptor::link(cudnnBackendAttributeName_t name,
                                       const std::vector<CudnnDescriptor>& others) {
  std::vector<cudnnBackendDescriptor_t> pointers;
  for (const CudnnDescriptor& other : others) pointers.push_back(linked_.emplace_back(other).get());
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(pointers),
             static_cast<const void*>(pointers.data()));
}

bool CudnnDescriptor::try_to_finalize() {
  const cudnnStatus_t status = cudnnBackendFinalize(get());
  if (is_cudnn_refusal(status)) return false;
  check_cudnn(status, "planning");
  return true;
}

CudnnDescriptor CudnnDescriptor::finalized() {
  check_cudnn(cudnnBackendFinalize(get()), kDescribingGraph);
  return *this;
}

CudnnEngines cudnn_engines(const Convolution& conv, bool fuses_relu, const CudnnTarget& target) {
  CudnnEngines found;
  const auto ask = [&](bool adds, cudnnBackendHeurMode_t mode) {
    for (CudnnEngine& engine :
         offered_engines(convolution_operations(conv, adds, fuses_relu), mode, target)) {
      // Our own kernel fuses as much as an engine that is compiled at run time, without the wait.
      // Tensor-core engines would round float32 to TF32.
      if (engine.compiles || (engine.uses_tensor_cores && !conv.arithmetic.uses_tensor_cores())) {
        continue;
      }
      engine.adds = adds;
      found.push_back(std::move(engine));
    }
  };
  if (conv.arithmetic.has_bias) ask(true, CUDNN_HEUR_MODE_A);
  if (fuses_relu) return found;
  ask(false, CUDNN_HEUR_MODE_A);
  // The slow fallback engines are added for a small workspace, and for cases that no other engine
  // takes.
  if (std::ranges::count(found, 0U, &CudnnEngine::workspace_bytes) < 2) {
    ask(false, CUDNN_HEUR_MODE_FALLBACK);
  }
  return found;
}

CudnnEngines cudnn_engines(const Attention& attention, const CudnnTarget& target) {
  const Axes& batch = attention.batch;
  const int last = batch.rank - 1;
  // cuDNN's attention is used only without a mask, and on aligned rows of float16. Fused attention
  // sums the values before it divides, which can overflow for bfloat16's larger ones.
  bool suits = attention.gemm_type == DataType::Float16 && batch.rank <= 2 && !attention.zero_nan &&
               attention.mask.batch.ref.type == DataType::Undefined &&
               attention.fill.batch.ref.type == DataType::Undefined &&
               (attention.depth | attention.value_depth) % 8 == 0;
  for (const Attention::Matrices* each : {&attention.q, &attention.k, &attention.v, &attention.y}) {
    const View& view = each->batch;
    suits &= view.ref.type == attention.gemm_type && each->column_step == 1 && each->row_step > 0 &&
             (batch.count == 1 || std::min(view.steps[0], view.steps[last]) > 0) &&
             (view.start | view.steps[0] | view.steps[last] | each->row_step) % 8 == 0;
  }
  constexpr size_t kFirstWithAttention = 91300;
  if (!suits || cudnnGetVersion() < kFirstWithAttention) return {};
  const auto tensor = [&](int64_t id, const Attention::Matrices& m, int64_t rows, int64_t columns) {
    const int64_t heads = batch.sizes[last];
    const int64_t head_step = heads == 1 ? rows * m.row_step : m.batch.steps[last];
    const int64_t batch_step =
        last == 0 ? std::max(heads * head_step, rows * m.row_step) : m.batch.steps[0];
    return cudnn_tensor(id, attention.gemm_type, {batch.count / heads, heads, rows, columns},
                        {batch_step, head_step, m.row_step, 1});
  };
  const Sizes ones(4, 1);
  CudnnDescriptor operation(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR);
  operation
      .link(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC,
            {tensor(0, attention.q, attention.queries, attention.depth)})
      .link(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC,
            {tensor(1, attention.k, attention.keys, attention.depth)})
      .link(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC,
            {tensor(2, attention.v, attention.keys, attention.value_depth)})
      .link(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC,
            {tensor(kCudnnResult, attention.y, attention.queries, attention.value_depth)})
      .link(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
            {cudnn_tensor(kCudnnScale, DataType::Float32, ones, ones, Role::ByValue)});
  if (!operation.try_to_finalize()) return {};
  return offered_engines({operation}, CUDNN_HEUR_MODE_A, target);
}

}  // namespace ferrule::cuda
