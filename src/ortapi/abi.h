// The types of ONNX Runtime's C API. Their names, numbers and layouts are fixed by the programs
// that were compiled against it. A test compares the signatures that use them with ONNX Runtime's
// headers.
#pragma once

#include <cstddef>
#include <cstdint>

/// A character of a path.
#ifdef _WIN32
using OrtChar = wchar_t;
#else
using OrtChar = char;
#endif

// Programs hold these only by pointer. Each is defined beside the functions that work on it.
struct OrtApi;
struct OrtArenaCfg;
struct OrtCUDAProviderOptionsV2;
struct OrtEnv;
struct OrtEpDevice;
struct OrtHardwareDevice;
struct OrtIoBinding;
struct OrtKeyValuePairs;
struct OrtMapTypeInfo;
struct OrtMemoryInfo;
struct OrtModelMetadata;
struct OrtOptionalTypeInfo;
struct OrtPrepackedWeightsContainer;
struct OrtRunOptions;
struct OrtSequenceTypeInfo;
struct OrtSession;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtThreadingOptions;
struct OrtTypeInfo;
struct OrtValue;

// These appear only in signatures.
struct OrtCANNProviderOptions;
struct OrtCompileApi;
struct OrtCustomHandleType;
struct OrtCustomOp;
struct OrtCustomOpDomain;
struct OrtDeviceEpIncompatibilityDetails;
struct OrtDnnlProviderOptions;
struct OrtEpApi;
struct OrtEpAssignedNode;
struct OrtEpAssignedSubgraph;
struct OrtExternalInitializerInfo;
struct OrtGraph;
struct OrtInteropApi;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtLogger;
struct OrtLoraAdapter;
struct OrtMIGraphXProviderOptions;
struct OrtModel;
struct OrtModelEditorApi;
struct OrtModelPackageApi;
struct OrtNode;
struct OrtOp;
struct OrtOpAttr;
struct OrtOpenVINOProviderOptions;
struct OrtROCMProviderOptions;
struct OrtShapeInferContext;
struct OrtSyncStream;
struct OrtTensorRTProviderOptions;
struct OrtTensorRTProviderOptionsV2;
struct OrtThreadPoolCallbacksConfig;
struct OrtTrainingApi;
struct OrtValueInfo;
enum class ExecutionMode : int;
enum class GraphOptimizationLevel : int;
enum class OrtCompiledModelCompatibility : int;
enum class OrtExecutionProviderDevicePolicy : int;
enum class OrtLanguageProjection : int;
enum class OrtOpAttrType : int;
enum class OrtSparseFormat : int;
enum class OrtSparseIndicesFormat : int;

enum class OrtErrorCode : int {
  Ok = 0,
  Fail = 1,
  InvalidArgument = 2,
  NoSuchFile = 3,
  RuntimeException = 6,
  InvalidProtobuf = 7,
  NotImplemented = 9,
  InvalidGraph = 10,
  ModelLoadCanceled = 12,
};

/// Numbered as DataType is, up to Float4E2M1.
enum class ONNXTensorElementDataType : int {
  Undefined = 0,
  UInt2 = 24,
  Int2 = 25,
  Float8E8M0 = 26
};

enum class ONNXType : int { Unknown = 0, Tensor = 1, Sequence = 2, Map = 3, Optional = 6 };
enum class OrtLoggingLevel : int { Verbose, Info, Warning, Error, Fatal };
enum class OrtAllocatorType : int { Device = 0, Arena = 1 };
enum class OrtMemType : int { CpuInput = -2, CpuOutput = -1, Default = 0 };
enum class OrtDeviceMemoryType : int { Default = 0, HostAccessible = 5 };
enum class OrtMemoryInfoDeviceType : int { Cpu = 0, Gpu = 1, Npu = 3 };
enum class OrtHardwareDeviceType : int { Cpu = 0 };

using OrtLoggingFunction = void (*)(void* state, OrtLoggingLevel level, const char* category,
                                    const char* log_id, const char* place, const char* message);
using RunAsyncCallbackFn = void (*)(void* state, OrtValue** outputs, size_t count,
                                    OrtStatus* status);
using OrtExperimentalFnPtr = void (*)();
using OrtCustomCreateThreadFn = const OrtCustomHandleType* (*)(void*, void (*)(void*), void*);
using OrtCustomJoinThreadFn = void (*)(const OrtCustomHandleType*);
using EpSelectionDelegate = OrtStatus* (*)(const OrtEpDevice**, size_t, const OrtKeyValuePairs*,
                                           const OrtKeyValuePairs*, const OrtEpDevice**, size_t,
                                           size_t*, void*);

/// Programs call these functions directly, and also define allocators of their own. Such an
/// allocator has only the members that existed in its `version`.
struct OrtAllocator {
  uint32_t version;
  void* (*allocate)(OrtAllocator* self, size_t bytes);
  void (*free)(OrtAllocator* self, void* memory);
  const OrtMemoryInfo* (*info)(const OrtAllocator* self);
  // From version 18.
  void* (*reserve)(OrtAllocator* self, size_t bytes);
  // From version 23.
  OrtStatus* (*statistics)(const OrtAllocator* self, OrtKeyValuePairs** out);
  void* (*allocate_on_stream)(OrtAllocator* self, size_t bytes, OrtSyncStream* stream);
  // From version 25.
  OrtStatus* (*shrink)(OrtAllocator* self);
};

/// Only the first members. The others are hints, and have grown from version to version.
struct OrtCUDAProviderOptions {
  int gpu_id;
  int convolution_search;
  size_t memory_limit;
  int arena_strategy;
  int copies_in_default_stream;
  int has_stream;
  void* stream;
};

struct OrtEnvCreationOptions {
  uint32_t version;
  int32_t log_level;
  const char* log_id;
  OrtLoggingFunction log_function;
  void* log_state;
  const OrtThreadingOptions* threading;
  const OrtKeyValuePairs* entries;
};

struct OrtApiBase {
  const OrtApi* (*api)(uint32_t version);
  const char* (*release)();
};

namespace ferrule::ortapi {

constexpr uint32_t kApiVersion = 32;

}  // namespace ferrule::ortapi
