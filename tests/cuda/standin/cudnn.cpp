// cuDNN's graph API, for the graphs that its precompiled engines take, and for fused attention.
// kEngines lists what it offers for a convolution. It fuses nothing into a dilated one.
// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
#include <cudnn.h>

#include <cstring>
#include <map>
#include <optional>

#include "cudnn_math.h"

using namespace standin;

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace {

struct Engine {
  std::vector<int32_t> notes;
  /// Ignored for an engine that transposes, whose workspace holds a copy of its input and its
  /// result.
  int64_t workspace;
  float milliseconds;
  bool transposes = false;
  bool keeps_nan = false;
};

/// Tuning must find the fastest, and pass over the two that would be faster still.
constexpr int64_t kFastestEngine = 3;
const std::array<Engine, 6> kEngines{{
    {{CUDNN_NUMERICAL_NOTE_WINOGRAD}, 0, 0.001F},
    {{CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}, 0, 0.001F},
    {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, 0, 0.02F},
    {{}, 2048, 0.01F, true},
    {{}, 0, 0.03F, false, true},
    {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, 0, 0.04F},
}};

/// It holds copies of those that it refers to, as cuDNN's do.
struct Descriptor {
  template <class T, size_t kCount>
  std::array<T, kCount> array(cudnnBackendAttributeName_t name) const {
    expect(bytes.contains(name) && bytes.at(name).size() == kCount * sizeof(T),
           "an attribute is missing, or has the wrong size");
    std::array<T, kCount> values{};
    std::memcpy(static_cast<void*>(values.data()), bytes.at(name).data(), sizeof values);
    return values;
  }
  template <class T>
  T value(cudnnBackendAttributeName_t name) const {
    return array<T, 1>(name)[0];
  }
  const Descriptor& link(cudnnBackendAttributeName_t name) const {
    expect(links.contains(name), "a descriptor is missing");
    return links.at(name).at(0);
  }
  int64_t id() const { return value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID); }

  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  std::map<cudnnBackendAttributeName_t, std::vector<char>> bytes;
  std::map<cudnnBackendAttributeName_t, std::vector<Descriptor>> links;
  /// Of an engine or its configuration, which link to their graph as a heuristic does.
  int64_t engine = 0;
};

Descriptor& descriptor(cudnnBackendDescriptor_t given) { return *static_cast<Descriptor*>(given); }

const std::vector<Descriptor>& operations_of(const Descriptor& holder) {
  return holder.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).links.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
}

bool is_attention(const Descriptor& holder) {
  return operations_of(holder)[0].type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR;
}

/// Takes the addresses that a graph's tensors need. Without a variant pack, they have none.
class Addresses {
 public:
  explicit Addresses(const Descriptor* pack = nullptr) : has_pack_(pack != nullptr) {
    if (pack == nullptr) return;
    const std::vector<char>& ids = pack->bytes.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const std::vector<char>& pointers = pack->bytes.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    expect(ids.size() == pointers.size(), "a variant pack needs an address for each id");
    for (size_t at = 0; at < ids.size(); at += sizeof(int64_t)) {
      unused_[*reinterpret_cast<const int64_t*>(&ids[at])] =
          *reinterpret_cast<void* const*>(&pointers[at]);
    }
  }
  Addresses(const Addresses&) = delete;
  Addresses& operator=(const Addresses&) = delete;
  ~Addresses() { expect(unused_.empty(), "a variant pack has a tensor that its graph has not"); }

  Tensor4 take(const Descriptor& tensor) {
    const auto type = tensor.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
    Tensor4 made{type == CUDNN_DATA_HALF       ? CUDA_R_16F
                 : type == CUDNN_DATA_BFLOAT16 ? CUDA_R_16BF
                                               : CUDA_R_32F,
                 tensor.array<int64_t, 4>(CUDNN_ATTR_TENSOR_DIMENSIONS),
                 tensor.array<int64_t, 4>(CUDNN_ATTR_TENSOR_STRIDES)};
    expect(!tensor.value<bool>(CUDNN_ATTR_TENSOR_IS_VIRTUAL), "an operand is virtual");
    if (!has_pack_) return made;
    expect(unused_.contains(tensor.id()), "a variant pack lacks a tensor");
    made.data = unused_.extract(tensor.id()).mapped();
    if (!tensor.value<bool>(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
      expect_on_device(made.data, made.bytes(),
                       tensor.value<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
    }
    return made;
  }

 private:
  bool has_pack_;
  std::map<int64_t, const void*> unused_;
};

/// Nothing unless the graph is a convolution, and then any of an addend, a bias and ReLU.
std::optional<Convolving> convolution_of(const Descriptor& holder, Addresses&& addresses) {
  const std::vector<Descriptor>& operations = operations_of(holder);
  const Descriptor& window = operations[0].link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
  expect(window.value<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) ==
                 CUDNN_CROSS_CORRELATION &&
             window.value<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT,
         "filters must not be flipped, and sums must be in float32");
  Convolving conv{
      .x = addresses.take(operations[0].link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X)),
      .w = addresses.take(operations[0].link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W)),
      .pads = window.array<int64_t, 2>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
      .strides = window.array<int64_t, 2>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
      .dilations = window.array<int64_t, 2>(CUDNN_ATTR_CONVOLUTION_DILATIONS)};
  const Descriptor* latest = &operations[0].link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
  const Engine& engine = kEngines.at(holder.engine);
  for (size_t i = 1; i < operations.size(); ++i) {
    const Descriptor& operation = operations[i];
    expect(operation.link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC).id() == latest->id() &&
               latest->value<bool>(CUDNN_ATTR_TENSOR_IS_VIRTUAL),
           "operations must pass virtual tensors on");
    latest = &operation.link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    if (operation.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
            .value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE) == CUDNN_POINTWISE_RELU_FWD) {
      conv.relu = engine.keeps_nan || acts_out("relu_keeps_nan") ? Convolving::Relu::KeepsNan
                                                                 : Convolving::Relu::LosesNan;
    } else {
      conv.addend = std::exchange(
          conv.bias, addresses.take(operation.link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC)));
    }
  }
  conv.y = addresses.take(*latest);
  conv.as_tf32 = conv.x.type == CUDA_R_32F && !engine.notes.empty();
  const bool can_fuse = conv.bias.sizes == std::array<int64_t, 4>{1, conv.y.sizes[1], 1, 1} &&
                        conv.dilations == std::array<int64_t, 2>{1, 1};
  const bool suits = conv.is_valid() && (operations.size() == 1 || can_fuse) &&
                     conv.pads == window.array<int64_t, 2>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
  return suits ? std::optional(conv) : std::nullopt;
}

int64_t workspace_of(const Descriptor& configuration) {
  if (is_attention(configuration)) return 0;
  const Engine& engine = kEngines.at(configuration.engine);
  const Convolving conv = *convolution_of(configuration, Addresses());
  return engine.workspace + (engine.transposes ? 4 * (conv.x.size() + conv.y.size()) : 0);
}

/// Tensor cores take only aligned channels, but for a picture's four in types other than bfloat16.
std::vector<int64_t> engines_for(const Descriptor& heuristic) {
  if (is_attention(heuristic)) return {kFastestEngine};
  const std::optional<Convolving> conv = convolution_of(heuristic, Addresses());
  if (!conv) return {};
  const int64_t channels = conv->w.sizes[1];
  const bool is_aligned = channels % (conv->x.type == CUDA_R_16BF ? 8 : 4) == 0;
  return is_aligned ? std::vector<int64_t>{0, 1, 2, 4, 5, 3} : std::vector<int64_t>{0, 1, 4, 3};
}

template <class T>
cudnnStatus_t answer(const std::vector<T>& found, int64_t wanted, int64_t* count, void* values) {
  *count = std::ssize(found);
  std::copy_n(found.begin(), std::min(wanted, *count), static_cast<T*>(values));
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

size_t cudnnGetVersion() { return 91900; }
const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "an error of the stand-in"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  expect(!is_capturing(), "cuDNN is started while a graph is captured");
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* made) {
  *made = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t made) {
  delete &descriptor(made);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t given,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  Descriptor& to = descriptor(given);
  if (to.is_final) return CUDNN_STATUS_NOT_INITIALIZED;
  for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; ++i) {
    const Descriptor& other = descriptor(static_cast<void* const*>(values)[i]);
    if (!other.is_final) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
    to.links[name].push_back(other);
  }
  const bool is_long =
      type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE;
  const auto* first = static_cast<const char*>(values);
  to.bytes[name].assign(first, first + count * (is_long ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4));
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t given) {
  Descriptor& made = descriptor(given);
  if (made.type == CUDNN_BACKEND_TENSOR_DESCRIPTOR) {
    for (const auto name : {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_ATTR_TENSOR_STRIDES}) {
      if (std::ranges::min(made.array<int64_t, 4>(name)) <= 0) return CUDNN_STATUS_BAD_PARAM;
    }
  }
  if (made.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    expect(!is_capturing(), "a plan loads its kernels while a graph is captured");
    if (acts_out("refused_plans")) return CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH;
  }
  made.is_final = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t given,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t wanted,
                                       int64_t* count, void* values) {
  const Descriptor& from = descriptor(given);
  if (!from.is_final) return CUDNN_STATUS_NOT_INITIALIZED;
  if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    return answer(kEngines.at(from.engine).notes, wanted, count, values);
  }
  if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE) {
    const std::vector<int32_t> notes(is_attention(from), CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
    return answer(notes, wanted, count, values);
  }
  if (name == CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE) {
    return answer<int64_t>({workspace_of(from)}, wanted, count, values);
  }
  expect(name == CUDNN_ATTR_ENGINEHEUR_RESULTS || name == CUDNN_ATTR_ENGINECFG_ENGINE,
         "an attribute is not acted out");
  const std::vector<int64_t> engines =
      name == CUDNN_ATTR_ENGINEHEUR_RESULTS ? engines_for(from) : std::vector{from.engine};
  *count = std::ssize(engines);
  for (int64_t i = 0; i < std::min(wanted, *count); ++i) {
    Descriptor& to = descriptor(static_cast<void**>(values)[i]);
    to = {to.type, true, {}, from.links, engines[i]};
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t given_pack) {
  const Descriptor& pack = descriptor(given_pack);
  if (!descriptor(plan).is_final || !pack.is_final) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  const Descriptor& configuration = descriptor(plan).link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  expect(configuration.engine > 1, "an engine was run that breaks the accuracy rule");
  if (acts_out("refused_algorithms") && configuration.engine != 4)
    return CUDNN_STATUS_NOT_SUPPORTED;
  use_workspace(handle->stream, pack.value<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE),
                workspace_of(configuration));
  if (is_attention(configuration)) {
    Addresses addresses(&pack);
    const auto tensor = [&](cudnnBackendAttributeName_t name) {
      return addresses.take(operations_of(configuration)[0].link(name));
    };
    count("fused attentions");
    submit(
        handle->stream,
        Attending{tensor(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC),
                  tensor(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC),
                  tensor(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC),
                  tensor(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC),
                  *static_cast<const float*>(tensor(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC).data)},
        0.001F);
    return CUDNN_STATUS_SUCCESS;
  }
  const Convolving conv = *convolution_of(configuration, Addresses(&pack));
  count(configuration.engine == kFastestEngine ? "fastest algorithms" : "other algorithms");
  if (!kEngines.at(configuration.engine).notes.empty()) count("convolutions on tensor cores");
  if (conv.relu != Convolving::Relu::None) count("fused relus");
  submit(handle->stream, conv, kEngines.at(configuration.engine).milliseconds);
  return CUDNN_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
