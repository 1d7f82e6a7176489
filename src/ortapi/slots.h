// Every entry of OrtApi up to version 31, in order. A new version only ever adds to the end.
// Whoever includes this defines FERRULE_SLOT(name, signature).

// NOLINTBEGIN(readability-identifier-naming): the names are ONNX Runtime's.
FERRULE_SLOT(CreateStatus, OrtStatus*(OrtErrorCode, const char*))
FERRULE_SLOT(GetErrorCode, OrtErrorCode(const OrtStatus*))
FERRULE_SLOT(GetErrorMessage, const char*(const OrtStatus*))
FERRULE_SLOT(CreateEnv, OrtStatus*(OrtLoggingLevel, const char*, OrtEnv**))
FERRULE_SLOT(CreateEnvWithCustomLogger,
             OrtStatus*(OrtLoggingFunction, void*, OrtLoggingLevel, const char*, OrtEnv**))
FERRULE_SLOT(EnableTelemetryEvents, OrtStatus*(const OrtEnv*))
FERRULE_SLOT(DisableTelemetryEvents, OrtStatus*(const OrtEnv*))
FERRULE_SLOT(CreateSession,
             OrtStatus*(const OrtEnv*, const OrtChar*, const OrtSessionOptions*, OrtSession**))
FERRULE_SLOT(CreateSessionFromArray,
             OrtStatus*(const OrtEnv*, const void*, size_t, const OrtSessionOptions*, OrtSession**))
FERRULE_SLOT(Run,
             OrtStatus*(OrtSession*, const OrtRunOptions*, const char* const*,
                        const OrtValue* const*, size_t, const char* const*, size_t, OrtValue**))
FERRULE_SLOT(CreateSessionOptions, OrtStatus*(OrtSessionOptions**))
FERRULE_SLOT(SetOptimizedModelFilePath, OrtStatus*(OrtSessionOptions*, const OrtChar*))
FERRULE_SLOT(CloneSessionOptions, OrtStatus*(const OrtSessionOptions*, OrtSessionOptions**))
FERRULE_SLOT(SetSessionExecutionMode, OrtStatus*(OrtSessionOptions*, ExecutionMode))
FERRULE_SLOT(EnableProfiling, OrtStatus*(OrtSessionOptions*, const OrtChar*))
FERRULE_SLOT(DisableProfiling, OrtStatus*(OrtSessionOptions*))
FERRULE_SLOT(EnableMemPattern, OrtStatus*(OrtSessionOptions*))
FERRULE_SLOT(DisableMemPattern, OrtStatus*(OrtSessionOptions*))
FERRULE_SLOT(EnableCpuMemArena, OrtStatus*(OrtSessionOptions*))
FERRULE_SLOT(DisableCpuMemArena, OrtStatus*(OrtSessionOptions*))
FERRULE_SLOT(SetSessionLogId, OrtStatus*(OrtSessionOptions*, const char*))
FERRULE_SLOT(SetSessionLogVerbosityLevel, OrtStatus*(OrtSessionOptions*, int))
FERRULE_SLOT(SetSessionLogSeverityLevel, OrtStatus*(OrtSessionOptions*, int))
FERRULE_SLOT(SetSessionGraphOptimizationLevel,
             OrtStatus*(OrtSessionOptions*, GraphOptimizationLevel))
FERRULE_SLOT(SetIntraOpNumThreads, OrtStatus*(OrtSessionOptions*, int))
FERRULE_SLOT(SetInterOpNumThreads, OrtStatus*(OrtSessionOptions*, int))
FERRULE_SLOT(CreateCustomOpDomain, OrtStatus*(const char*, OrtCustomOpDomain**))
FERRULE_SLOT(CustomOpDomain_Add, OrtStatus*(OrtCustomOpDomain*, const OrtCustomOp*))
FERRULE_SLOT(AddCustomOpDomain, OrtStatus*(OrtSessionOptions*, OrtCustomOpDomain*))
FERRULE_SLOT(RegisterCustomOpsLibrary, OrtStatus*(OrtSessionOptions*, const char*, void**))
FERRULE_SLOT(SessionGetInputCount, OrtStatus*(const OrtSession*, size_t*))
FERRULE_SLOT(SessionGetOutputCount, OrtStatus*(const OrtSession*, size_t*))
FERRULE_SLOT(SessionGetOverridableInitializerCount, OrtStatus*(const OrtSession*, size_t*))
FERRULE_SLOT(SessionGetInputTypeInfo, OrtStatus*(const OrtSession*, size_t, OrtTypeInfo**))
FERRULE_SLOT(SessionGetOutputTypeInfo, OrtStatus*(const OrtSession*, size_t, OrtTypeInfo**))
FERRULE_SLOT(SessionGetOverridableInitializerTypeInfo,
             OrtStatus*(const OrtSession*, size_t, OrtTypeInfo**))
FERRULE_SLOT(SessionGetInputName, OrtStatus*(const OrtSession*, size_t, OrtAllocator*, char**))
FERRULE_SLOT(SessionGetOutputName, OrtStatus*(const OrtSession*, size_t, OrtAllocator*, char**))
FERRULE_SLOT(SessionGetOverridableInitializerName,
             OrtStatus*(const OrtSession*, size_t, OrtAllocator*, char**))
FERRULE_SLOT(CreateRunOptions, OrtStatus*(OrtRunOptions**))
FERRULE_SLOT(RunOptionsSetRunLogVerbosityLevel, OrtStatus*(OrtRunOptions*, int))
FERRULE_SLOT(RunOptionsSetRunLogSeverityLevel, OrtStatus*(OrtRunOptions*, int))
FERRULE_SLOT(RunOptionsSetRunTag, OrtStatus*(OrtRunOptions*, const char*))
FERRULE_SLOT(RunOptionsGetRunLogVerbosityLevel, OrtStatus*(const OrtRunOptions*, int*))
FERRULE_SLOT(RunOptionsGetRunLogSeverityLevel, OrtStatus*(const OrtRunOptions*, int*))
FERRULE_SLOT(RunOptionsGetRunTag, OrtStatus*(const OrtRunOptions*, const char**))
FERRULE_SLOT(RunOptionsSetTerminate, OrtStatus*(OrtRunOptions*))
FERRULE_SLOT(RunOptionsUnsetTerminate, OrtStatus*(OrtRunOptions*))
FERRULE_SLOT(CreateTensorAsOrtValue, OrtStatus*(OrtAllocator*, const int64_t*, size_t,
                                                ONNXTensorElementDataType, OrtValue**))
FERRULE_SLOT(CreateTensorWithDataAsOrtValue,
             OrtStatus*(const OrtMemoryInfo*, void*, size_t, const int64_t*, size_t,
                        ONNXTensorElementDataType, OrtValue**))
FERRULE_SLOT(IsTensor, OrtStatus*(const OrtValue*, int*))
FERRULE_SLOT(GetTensorMutableData, OrtStatus*(OrtValue*, void**))
FERRULE_SLOT(FillStringTensor, OrtStatus*(OrtValue*, const char* const*, size_t))
FERRULE_SLOT(GetStringTensorDataLength, OrtStatus*(const OrtValue*, size_t*))
FERRULE_SLOT(GetStringTensorContent, OrtStatus*(const OrtValue*, void*, size_t, size_t*, size_t))
FERRULE_SLOT(CastTypeInfoToTensorInfo,
             OrtStatus*(const OrtTypeInfo*, const OrtTensorTypeAndShapeInfo**))
FERRULE_SLOT(GetOnnxTypeFromTypeInfo, OrtStatus*(const OrtTypeInfo*, ONNXType*))
FERRULE_SLOT(CreateTensorTypeAndShapeInfo, OrtStatus*(OrtTensorTypeAndShapeInfo**))
FERRULE_SLOT(SetTensorElementType,
             OrtStatus*(OrtTensorTypeAndShapeInfo*, ONNXTensorElementDataType))
FERRULE_SLOT(SetDimensions, OrtStatus*(OrtTensorTypeAndShapeInfo*, const int64_t*, size_t))
FERRULE_SLOT(GetTensorElementType,
             OrtStatus*(const OrtTensorTypeAndShapeInfo*, ONNXTensorElementDataType*))
FERRULE_SLOT(GetDimensionsCount, OrtStatus*(const OrtTensorTypeAndShapeInfo*, size_t*))
FERRULE_SLOT(GetDimensions, OrtStatus*(const OrtTensorTypeAndShapeInfo*, int64_t*, size_t))
FERRULE_SLOT(GetSymbolicDimensions,
             OrtStatus*(const OrtTensorTypeAndShapeInfo*, const char**, size_t))
FERRULE_SLOT(GetTensorShapeElementCount, OrtStatus*(const OrtTensorTypeAndShapeInfo*, size_t*))
FERRULE_SLOT(GetTensorTypeAndShape, OrtStatus*(const OrtValue*, OrtTensorTypeAndShapeInfo**))
FERRULE_SLOT(GetTypeInfo, OrtStatus*(const OrtValue*, OrtTypeInfo**))
FERRULE_SLOT(GetValueType, OrtStatus*(const OrtValue*, ONNXType*))
FERRULE_SLOT(CreateMemoryInfo,
             OrtStatus*(const char*, OrtAllocatorType, int, OrtMemType, OrtMemoryInfo**))
FERRULE_SLOT(CreateCpuMemoryInfo, OrtStatus*(OrtAllocatorType, OrtMemType, OrtMemoryInfo**))
FERRULE_SLOT(CompareMemoryInfo, OrtStatus*(const OrtMemoryInfo*, const OrtMemoryInfo*, int*))
FERRULE_SLOT(MemoryInfoGetName, OrtStatus*(const OrtMemoryInfo*, const char**))
FERRULE_SLOT(MemoryInfoGetId, OrtStatus*(const OrtMemoryInfo*, int*))
FERRULE_SLOT(MemoryInfoGetMemType, OrtStatus*(const OrtMemoryInfo*, OrtMemType*))
FERRULE_SLOT(MemoryInfoGetType, OrtStatus*(const OrtMemoryInfo*, OrtAllocatorType*))
FERRULE_SLOT(AllocatorAlloc, OrtStatus*(OrtAllocator*, size_t, void**))
FERRULE_SLOT(AllocatorFree, OrtStatus*(OrtAllocator*, void*))
FERRULE_SLOT(AllocatorGetInfo, OrtStatus*(const OrtAllocator*, const OrtMemoryInfo**))
FERRULE_SLOT(GetAllocatorWithDefaultOptions, OrtStatus*(OrtAllocator**))
FERRULE_SLOT(AddFreeDimensionOverride, OrtStatus*(OrtSessionOptions*, const char*, int64_t))
FERRULE_SLOT(GetValue, OrtStatus*(const OrtValue*, int, OrtAllocator*, OrtValue**))
FERRULE_SLOT(GetValueCount, OrtStatus*(const OrtValue*, size_t*))
FERRULE_SLOT(CreateValue, OrtStatus*(const OrtValue* const*, size_t, ONNXType, OrtValue**))
FERRULE_SLOT(CreateOpaqueValue,
             OrtStatus*(const char*, const char*, const void*, size_t, OrtValue**))
FERRULE_SLOT(GetOpaqueValue, OrtStatus*(const char*, const char*, const OrtValue*, void*, size_t))
FERRULE_SLOT(KernelInfoGetAttribute_float, OrtStatus*(const OrtKernelInfo*, const char*, float*))
FERRULE_SLOT(KernelInfoGetAttribute_int64, OrtStatus*(const OrtKernelInfo*, const char*, int64_t*))
FERRULE_SLOT(KernelInfoGetAttribute_string,
             OrtStatus*(const OrtKernelInfo*, const char*, char*, size_t*))
FERRULE_SLOT(KernelContext_GetInputCount, OrtStatus*(const OrtKernelContext*, size_t*))
FERRULE_SLOT(KernelContext_GetOutputCount, OrtStatus*(const OrtKernelContext*, size_t*))
FERRULE_SLOT(KernelContext_GetInput, OrtStatus*(const OrtKernelContext*, size_t, const OrtValue**))
FERRULE_SLOT(KernelContext_GetOutput,
             OrtStatus*(OrtKernelContext*, size_t, const int64_t*, size_t, OrtValue**))
FERRULE_SLOT(ReleaseEnv, void(OrtEnv*))
FERRULE_SLOT(ReleaseStatus, void(OrtStatus*))
FERRULE_SLOT(ReleaseMemoryInfo, void(OrtMemoryInfo*))
FERRULE_SLOT(ReleaseSession, void(OrtSession*))
FERRULE_SLOT(ReleaseValue, void(OrtValue*))
FERRULE_SLOT(ReleaseRunOptions, void(OrtRunOptions*))
FERRULE_SLOT(ReleaseTypeInfo, void(OrtTypeInfo*))
FERRULE_SLOT(ReleaseTensorTypeAndShapeInfo, void(OrtTensorTypeAndShapeInfo*))
FERRULE_SLOT(ReleaseSessionOptions, void(OrtSessionOptions*))
FERRULE_SLOT(ReleaseCustomOpDomain, void(OrtCustomOpDomain*))
FERRULE_SLOT(GetDenotationFromTypeInfo, OrtStatus*(const OrtTypeInfo*, const char**, size_t*))
FERRULE_SLOT(CastTypeInfoToMapTypeInfo, OrtStatus*(const OrtTypeInfo*, const OrtMapTypeInfo**))
FERRULE_SLOT(CastTypeInfoToSequenceTypeInfo,
             OrtStatus*(const OrtTypeInfo*, const OrtSequenceTypeInfo**))
FERRULE_SLOT(GetMapKeyType, OrtStatus*(const OrtMapTypeInfo*, ONNXTensorElementDataType*))
FERRULE_SLOT(GetMapValueType, OrtStatus*(const OrtMapTypeInfo*, OrtTypeInfo**))
FERRULE_SLOT(GetSequenceElementType, OrtStatus*(const OrtSequenceTypeInfo*, OrtTypeInfo**))
FERRULE_SLOT(ReleaseMapTypeInfo, void(OrtMapTypeInfo*))
FERRULE_SLOT(ReleaseSequenceTypeInfo, void(OrtSequenceTypeInfo*))
FERRULE_SLOT(SessionEndProfiling, OrtStatus*(OrtSession*, OrtAllocator*, char**))
FERRULE_SLOT(SessionGetModelMetadata, OrtStatus*(const OrtSession*, OrtModelMetadata**))
FERRULE_SLOT(ModelMetadataGetProducerName,
             OrtStatus*(const OrtModelMetadata*, OrtAllocator*, char**))
FERRULE_SLOT(ModelMetadataGetGraphName, OrtStatus*(const OrtModelMetadata*, OrtAllocator*, char**))
FERRULE_SLOT(ModelMetadataGetDomain, OrtStatus*(const OrtModelMetadata*, OrtAllocator*, char**))
FERRULE_SLOT(ModelMetadataGetDescription,
             OrtStatus*(const OrtModelMetadata*, OrtAllocator*, char**))
FERRULE_SLOT(ModelMetadataLookupCustomMetadataMap,
             OrtStatus*(const OrtModelMetadata*, OrtAllocator*, const char*, char**))
FERRULE_SLOT(ModelMetadataGetVersion, OrtStatus*(const OrtModelMetadata*, int64_t*))
FERRULE_SLOT(ReleaseModelMetadata, void(OrtModelMetadata*))
FERRULE_SLOT(CreateEnvWithGlobalThreadPools,
             OrtStatus*(OrtLoggingLevel, const char*, const OrtThreadingOptions*, OrtEnv**))
FERRULE_SLOT(DisablePerSessionThreads, OrtStatus*(OrtSessionOptions*))
FERRULE_SLOT(CreateThreadingOptions, OrtStatus*(OrtThreadingOptions**))
FERRULE_SLOT(ReleaseThreadingOptions, void(OrtThreadingOptions*))
FERRULE_SLOT(ModelMetadataGetCustomMetadataMapKeys,
             OrtStatus*(const OrtModelMetadata*, OrtAllocator*, char***, int64_t*))
FERRULE_SLOT(AddFreeDimensionOverrideByName, OrtStatus*(OrtSessionOptions*, const char*, int64_t))
FERRULE_SLOT(GetAvailableProviders, OrtStatus*(char***, int*))
FERRULE_SLOT(ReleaseAvailableProviders, OrtStatus*(char**, int))
FERRULE_SLOT(GetStringTensorElementLength, OrtStatus*(const OrtValue*, size_t, size_t*))
FERRULE_SLOT(GetStringTensorElement, OrtStatus*(const OrtValue*, size_t, size_t, void*))
FERRULE_SLOT(FillStringTensorElement, OrtStatus*(OrtValue*, const char*, size_t))
FERRULE_SLOT(AddSessionConfigEntry, OrtStatus*(OrtSessionOptions*, const char*, const char*))
FERRULE_SLOT(CreateAllocator, OrtStatus*(const OrtSession*, const OrtMemoryInfo*, OrtAllocator**))
FERRULE_SLOT(ReleaseAllocator, void(OrtAllocator*))
FERRULE_SLOT(RunWithBinding, OrtStatus*(OrtSession*, const OrtRunOptions*, const OrtIoBinding*))
FERRULE_SLOT(CreateIoBinding, OrtStatus*(OrtSession*, OrtIoBinding**))
FERRULE_SLOT(ReleaseIoBinding, void(OrtIoBinding*))
FERRULE_SLOT(BindInput, OrtStatus*(OrtIoBinding*, const char*, const OrtValue*))
FERRULE_SLOT(BindOutput, OrtStatus*(OrtIoBinding*, const char*, const OrtValue*))
FERRULE_SLOT(BindOutputToDevice, OrtStatus*(OrtIoBinding*, const char*, const OrtMemoryInfo*))
FERRULE_SLOT(GetBoundOutputNames,
             OrtStatus*(const OrtIoBinding*, OrtAllocator*, char**, size_t**, size_t*))
FERRULE_SLOT(GetBoundOutputValues,
             OrtStatus*(const OrtIoBinding*, OrtAllocator*, OrtValue***, size_t*))
FERRULE_SLOT(ClearBoundInputs, void(OrtIoBinding*))
FERRULE_SLOT(ClearBoundOutputs, void(OrtIoBinding*))
FERRULE_SLOT(TensorAt, OrtStatus*(OrtValue*, const int64_t*, size_t, void**))
FERRULE_SLOT(CreateAndRegisterAllocator,
             OrtStatus*(OrtEnv*, const OrtMemoryInfo*, const OrtArenaCfg*))
FERRULE_SLOT(SetLanguageProjection, OrtStatus*(const OrtEnv*, OrtLanguageProjection))
FERRULE_SLOT(SessionGetProfilingStartTimeNs, OrtStatus*(const OrtSession*, uint64_t*))
FERRULE_SLOT(SetGlobalIntraOpNumThreads, OrtStatus*(OrtThreadingOptions*, int))
FERRULE_SLOT(SetGlobalInterOpNumThreads, OrtStatus*(OrtThreadingOptions*, int))
FERRULE_SLOT(SetGlobalSpinControl, OrtStatus*(OrtThreadingOptions*, int))
FERRULE_SLOT(AddInitializer, OrtStatus*(OrtSessionOptions*, const char*, const OrtValue*))
FERRULE_SLOT(CreateEnvWithCustomLoggerAndGlobalThreadPools,
             OrtStatus*(OrtLoggingFunction, void*, OrtLoggingLevel, const char*,
                        const OrtThreadingOptions*, OrtEnv**))
FERRULE_SLOT(SessionOptionsAppendExecutionProvider_CUDA,
             OrtStatus*(OrtSessionOptions*, const OrtCUDAProviderOptions*))
FERRULE_SLOT(SessionOptionsAppendExecutionProvider_ROCM,
             OrtStatus*(OrtSessionOptions*, const OrtROCMProviderOptions*))
FERRULE_SLOT(SessionOptionsAppendExecutionProvider_OpenVINO,
             OrtStatus*(OrtSessionOptions*, const OrtOpenVINOProviderOptions*))
FERRULE_SLOT(SetGlobalDenormalAsZero, OrtStatus*(OrtThreadingOptions*))
FERRULE_SLOT(CreateArenaCfg, OrtStatus*(size_t, int, int, int, OrtArenaCfg**))
FERRULE_SLOT(ReleaseArenaCfg, void(OrtArenaCfg*))
FERRULE_SLOT(ModelMetadataGetGraphDescription,
             OrtStatus*(const OrtModelMetadata*, OrtAllocator*, char**))
FERRULE_SLOT(SessionOptionsAppendExecutionProvider_TensorRT,
             OrtStatus*(OrtSessionOptions*, const OrtTensorRTProviderOptions*))
FERRULE_SLOT(SetCurrentGpuDeviceId, OrtStatus*(int))
FERRULE_SLOT(GetCurrentGpuDeviceId, OrtStatus*(int*))
FERRULE_SLOT(KernelInfoGetAttributeArray_float,
             OrtStatus*(const OrtKernelInfo*, const char*, float*, size_t*))
FERRULE_SLOT(KernelInfoGetAttributeArray_int64,
             OrtStatus*(const OrtKernelInfo*, const char*, int64_t*, size_t*))
FERRULE_SLOT(CreateArenaCfgV2, OrtStatus*(const char* const*, const size_t*, size_t, OrtArenaCfg**))
FERRULE_SLOT(AddRunConfigEntry, OrtStatus*(OrtRunOptions*, const char*, const char*))
FERRULE_SLOT(CreatePrepackedWeightsContainer, OrtStatus*(OrtPrepackedWeightsContainer**))
FERRULE_SLOT(ReleasePrepackedWeightsContainer, void(OrtPrepackedWeightsContainer*))
FERRULE_SLOT(CreateSessionWithPrepackedWeightsContainer,
             OrtStatus*(const OrtEnv*, const OrtChar*, const OrtSessionOptions*,
                        OrtPrepackedWeightsContainer*, OrtSession**))
FERRULE_SLOT(CreateSessionFromArrayWithPrepackedWeightsContainer,
             OrtStatus*(const OrtEnv*, const void*, size_t, const OrtSessionOptions*,
                        OrtPrepackedWeightsContainer*, OrtSession**))
FERRULE_SLOT(SessionOptionsAppendExecutionProvider_TensorRT_V2,
             OrtStatus*(OrtSessionOptions*, const OrtTensorRTProviderOptionsV2*))
FERRULE_SLOT(CreateTensorRTProviderOptions, OrtStatus*(OrtTensorRTProviderOptionsV2**))
FERRULE_SLOT(UpdateTensorRTProviderOptions,
             OrtStatus*(OrtTensorRTProviderOptionsV2*, const char* const*, const char* const*,
                        size_t))
FERRULE_SLOT(GetTensorRTProviderOptionsAsString,
             OrtStatus*(const OrtTensorRTProviderOptionsV2*, OrtAllocator*, char**))
FERRULE_SLOT(ReleaseTensorRTProviderOptions, void(OrtTensorRTProviderOptionsV2*))
FERRULE_SLOT(EnableOrtCustomOps, OrtStatus*(OrtSessionOptions*))
FERRULE_SLOT(RegisterAllocator, OrtStatus*(OrtEnv*, OrtAllocator*))
FERRULE_SLOT(UnregisterAllocator, OrtStatus*(OrtEnv*, const OrtMemoryInfo*))
FERRULE_SLOT(IsSparseTensor, OrtStatus*(const OrtValue*, int*))
FERRULE_SLOT(CreateSparseTensorAsOrtValue, OrtStatus*(OrtAllocator*, const int64_t*, size_t,
                                                      ONNXTensorElementDataType, OrtValue**))
FERRULE_SLOT(FillSparseTensorCoo, OrtStatus*(OrtValue*, const OrtMemoryInfo*, const int64_t*,
                                             size_t, const void*, const int64_t*, size_t))
FERRULE_SLOT(FillSparseTensorCsr,
             OrtStatus*(OrtValue*, const OrtMemoryInfo*, const int64_t*, size_t, const void*,
                        const int64_t*, size_t, const int64_t*, size_t))
FERRULE_SLOT(FillSparseTensorBlockSparse,
             OrtStatus*(OrtValue*, const OrtMemoryInfo*, const int64_t*, size_t, const void*,
                        const int64_t*, size_t, const int32_t*))
FERRULE_SLOT(CreateSparseTensorWithValuesAsOrtValue,
             OrtStatus*(const OrtMemoryInfo*, void*, const int64_t*, size_t, const int64_t*, size_t,
                        ONNXTensorElementDataType, OrtValue**))
FERRULE_SLOT(UseCooIndices, OrtStatus*(OrtValue*, int64_t*, size_t))
FERRULE_SLOT(UseCsrIndices, OrtStatus*(OrtValue*, int64_t*, size_t, int64_t*, size_t))
FERRULE_SLOT(UseBlockSparseIndices, OrtStatus*(OrtValue*, const int64_t*, size_t, int32_t*))
FERRULE_SLOT(GetSparseTensorFormat, OrtStatus*(const OrtValue*, OrtSparseFormat*))
FERRULE_SLOT(GetSparseTensorValuesTypeAndShape,
             OrtStatus*(const OrtValue*, OrtTensorTypeAndShapeInfo**))
FERRULE_SLOT(GetSparseTensorValues, OrtStatus*(const OrtValue*, const void**))
FERRULE_SLOT(GetSparseTensorIndicesTypeShape,
             OrtStatus*(const OrtValue*, OrtSparseIndicesFormat, OrtTensorTypeAndShapeInfo**))
FERRULE_SLOT(GetSparseTensorIndices,
             OrtStatus*(const OrtValue*, OrtSparseIndicesFormat, size_t*, const void**))
FERRULE_SLOT(HasValue, OrtStatus*(const OrtValue*, int*))
FERRULE_SLOT(KernelContext_GetGPUComputeStream, OrtStatus*(const OrtKernelContext*, void**))
FERRULE_SLOT(GetTensorMemoryInfo, OrtStatus*(const OrtValue*, const OrtMemoryInfo**))
FERRULE_SLOT(GetExecutionProviderApi, OrtStatus*(const char*, uint32_t, const void**))
FERRULE_SLOT(SessionOptionsSetCustomCreateThreadFn,
             OrtStatus*(OrtSessionOptions*, OrtCustomCreateThreadFn))
FERRULE_SLOT(SessionOptionsSetCustomThreadCreationOptions, OrtStatus*(OrtSessionOptions*, void*))
FERRULE_SLOT(SessionOptionsSetCustomJoinThreadFn,
             OrtStatus*(OrtSessionOptions*, OrtCustomJoinThreadFn))
FERRULE_SLOT(SetGlobalCustomCreateThreadFn,
             OrtStatus*(OrtThreadingOptions*, OrtCustomCreateThreadFn))
FERRULE_SLOT(SetGlobalCustomThreadCreationOptions, OrtStatus*(OrtThreadingOptions*, void*))
FERRULE_SLOT(SetGlobalCustomJoinThreadFn, OrtStatus*(OrtThreadingOptions*, OrtCustomJoinThreadFn))
FERRULE_SLOT(SynchronizeBoundInputs, OrtStatus*(OrtIoBinding*))
FERRULE_SLOT(SynchronizeBoundOutputs, OrtStatus*(OrtIoBinding*))
FERRULE_SLOT(SessionOptionsAppendExecutionProvider_CUDA_V2,
             OrtStatus*(OrtSessionOptions*, const OrtCUDAProviderOptionsV2*))
FERRULE_SLOT(CreateCUDAProviderOptions, OrtStatus*(OrtCUDAProviderOptionsV2**))
FERRULE_SLOT(UpdateCUDAProviderOptions,
             OrtStatus*(OrtCUDAProviderOptionsV2*, const char* const*, const char* const*, size_t))
FERRULE_SLOT(GetCUDAProviderOptionsAsString,
             OrtStatus*(const OrtCUDAProviderOptionsV2*, OrtAllocator*, char**))
FERRULE_SLOT(ReleaseCUDAProviderOptions, void(OrtCUDAProviderOptionsV2*))
FERRULE_SLOT(SessionOptionsAppendExecutionProvider_MIGraphX,
             OrtStatus*(OrtSessionOptions*, const OrtMIGraphXProviderOptions*))
FERRULE_SLOT(AddExternalInitializers,
             OrtStatus*(OrtSessionOptions*, const char* const*, const OrtValue* const*, size_t))
FERRULE_SLOT(CreateOpAttr, OrtStatus*(const char*, const void*, int, OrtOpAttrType, OrtOpAttr**))
FERRULE_SLOT(ReleaseOpAttr, void(OrtOpAttr*))
FERRULE_SLOT(CreateOp, OrtStatus*(const OrtKernelInfo*, const char*, const char*, int, const char**,
                                  const ONNXTensorElementDataType*, int, const OrtOpAttr* const*,
                                  int, int, int, OrtOp**))
FERRULE_SLOT(InvokeOp, OrtStatus*(const OrtKernelContext*, const OrtOp*, const OrtValue* const*,
                                  int, OrtValue* const*, int))
FERRULE_SLOT(ReleaseOp, void(OrtOp*))
FERRULE_SLOT(SessionOptionsAppendExecutionProvider,
             OrtStatus*(OrtSessionOptions*, const char*, const char* const*, const char* const*,
                        size_t))
FERRULE_SLOT(CopyKernelInfo, OrtStatus*(const OrtKernelInfo*, OrtKernelInfo**))
FERRULE_SLOT(ReleaseKernelInfo, void(OrtKernelInfo*))
FERRULE_SLOT(GetTrainingApi, const OrtTrainingApi*(uint32_t))
FERRULE_SLOT(SessionOptionsAppendExecutionProvider_CANN,
             OrtStatus*(OrtSessionOptions*, const OrtCANNProviderOptions*))
FERRULE_SLOT(CreateCANNProviderOptions, OrtStatus*(OrtCANNProviderOptions**))
FERRULE_SLOT(UpdateCANNProviderOptions,
             OrtStatus*(OrtCANNProviderOptions*, const char* const*, const char* const*, size_t))
FERRULE_SLOT(GetCANNProviderOptionsAsString,
             OrtStatus*(const OrtCANNProviderOptions*, OrtAllocator*, char**))
FERRULE_SLOT(ReleaseCANNProviderOptions, void(OrtCANNProviderOptions*))
FERRULE_SLOT(MemoryInfoGetDeviceType, void(const OrtMemoryInfo*, OrtMemoryInfoDeviceType*))
FERRULE_SLOT(UpdateEnvWithCustomLogLevel, OrtStatus*(OrtEnv*, OrtLoggingLevel))
FERRULE_SLOT(SetGlobalIntraOpThreadAffinity, OrtStatus*(OrtThreadingOptions*, const char*))
FERRULE_SLOT(RegisterCustomOpsLibrary_V2, OrtStatus*(OrtSessionOptions*, const OrtChar*))
FERRULE_SLOT(RegisterCustomOpsUsingFunction, OrtStatus*(OrtSessionOptions*, const char*))
FERRULE_SLOT(KernelInfo_GetInputCount, OrtStatus*(const OrtKernelInfo*, size_t*))
FERRULE_SLOT(KernelInfo_GetOutputCount, OrtStatus*(const OrtKernelInfo*, size_t*))
FERRULE_SLOT(KernelInfo_GetInputName, OrtStatus*(const OrtKernelInfo*, size_t, char*, size_t*))
FERRULE_SLOT(KernelInfo_GetOutputName, OrtStatus*(const OrtKernelInfo*, size_t, char*, size_t*))
FERRULE_SLOT(KernelInfo_GetInputTypeInfo, OrtStatus*(const OrtKernelInfo*, size_t, OrtTypeInfo**))
FERRULE_SLOT(KernelInfo_GetOutputTypeInfo, OrtStatus*(const OrtKernelInfo*, size_t, OrtTypeInfo**))
FERRULE_SLOT(KernelInfoGetAttribute_tensor,
             OrtStatus*(const OrtKernelInfo*, const char*, OrtAllocator*, OrtValue**))
FERRULE_SLOT(HasSessionConfigEntry, OrtStatus*(const OrtSessionOptions*, const char*, int*))
FERRULE_SLOT(GetSessionConfigEntry,
             OrtStatus*(const OrtSessionOptions*, const char*, char*, size_t*))
FERRULE_SLOT(SessionOptionsAppendExecutionProvider_Dnnl,
             OrtStatus*(OrtSessionOptions*, const OrtDnnlProviderOptions*))
FERRULE_SLOT(CreateDnnlProviderOptions, OrtStatus*(OrtDnnlProviderOptions**))
FERRULE_SLOT(UpdateDnnlProviderOptions,
             OrtStatus*(OrtDnnlProviderOptions*, const char* const*, const char* const*, size_t))
FERRULE_SLOT(GetDnnlProviderOptionsAsString,
             OrtStatus*(const OrtDnnlProviderOptions*, OrtAllocator*, char**))
FERRULE_SLOT(ReleaseDnnlProviderOptions, void(OrtDnnlProviderOptions*))
FERRULE_SLOT(KernelInfo_GetNodeName, OrtStatus*(const OrtKernelInfo*, char*, size_t*))
FERRULE_SLOT(KernelInfo_GetLogger, OrtStatus*(const OrtKernelInfo*, const OrtLogger**))
FERRULE_SLOT(KernelContext_GetLogger, OrtStatus*(const OrtKernelContext*, const OrtLogger**))
FERRULE_SLOT(Logger_LogMessage, OrtStatus*(const OrtLogger*, OrtLoggingLevel, const char*,
                                           const OrtChar*, int, const char*))
FERRULE_SLOT(Logger_GetLoggingSeverityLevel, OrtStatus*(const OrtLogger*, OrtLoggingLevel*))
FERRULE_SLOT(KernelInfoGetConstantInput_tensor,
             OrtStatus*(const OrtKernelInfo*, size_t, int*, const OrtValue**))
FERRULE_SLOT(CastTypeInfoToOptionalTypeInfo,
             OrtStatus*(const OrtTypeInfo*, const OrtOptionalTypeInfo**))
FERRULE_SLOT(GetOptionalContainedTypeInfo, OrtStatus*(const OrtOptionalTypeInfo*, OrtTypeInfo**))
FERRULE_SLOT(GetResizedStringTensorElementBuffer, OrtStatus*(OrtValue*, size_t, size_t, char**))
FERRULE_SLOT(KernelContext_GetAllocator,
             OrtStatus*(const OrtKernelContext*, const OrtMemoryInfo*, OrtAllocator**))
FERRULE_SLOT(GetBuildInfoString, const char*())
FERRULE_SLOT(CreateROCMProviderOptions, OrtStatus*(OrtROCMProviderOptions**))
FERRULE_SLOT(UpdateROCMProviderOptions,
             OrtStatus*(OrtROCMProviderOptions*, const char* const*, const char* const*, size_t))
FERRULE_SLOT(GetROCMProviderOptionsAsString,
             OrtStatus*(const OrtROCMProviderOptions*, OrtAllocator*, char**))
FERRULE_SLOT(ReleaseROCMProviderOptions, void(OrtROCMProviderOptions*))
FERRULE_SLOT(CreateAndRegisterAllocatorV2,
             OrtStatus*(OrtEnv*, const char*, const OrtMemoryInfo*, const OrtArenaCfg*,
                        const char* const*, const char* const*, size_t))
FERRULE_SLOT(RunAsync, OrtStatus*(OrtSession*, const OrtRunOptions*, const char* const*,
                                  const OrtValue* const*, size_t, const char* const*, size_t,
                                  OrtValue**, RunAsyncCallbackFn, void*))
FERRULE_SLOT(UpdateTensorRTProviderOptionsWithValue,
             OrtStatus*(OrtTensorRTProviderOptionsV2*, const char*, void*))
FERRULE_SLOT(GetTensorRTProviderOptionsByName,
             OrtStatus*(const OrtTensorRTProviderOptionsV2*, const char*, void**))
FERRULE_SLOT(UpdateCUDAProviderOptionsWithValue,
             OrtStatus*(OrtCUDAProviderOptionsV2*, const char*, void*))
FERRULE_SLOT(GetCUDAProviderOptionsByName,
             OrtStatus*(const OrtCUDAProviderOptionsV2*, const char*, void**))
FERRULE_SLOT(KernelContext_GetResource, OrtStatus*(const OrtKernelContext*, int, int, void**))
FERRULE_SLOT(SetUserLoggingFunction, OrtStatus*(OrtSessionOptions*, OrtLoggingFunction, void*))
FERRULE_SLOT(ShapeInferContext_GetInputCount, OrtStatus*(const OrtShapeInferContext*, size_t*))
FERRULE_SLOT(ShapeInferContext_GetInputTypeShape,
             OrtStatus*(const OrtShapeInferContext*, size_t, OrtTensorTypeAndShapeInfo**))
FERRULE_SLOT(ShapeInferContext_GetAttribute,
             OrtStatus*(const OrtShapeInferContext*, const char*, const OrtOpAttr**))
FERRULE_SLOT(ShapeInferContext_SetOutputTypeShape,
             OrtStatus*(const OrtShapeInferContext*, size_t, const OrtTensorTypeAndShapeInfo*))
FERRULE_SLOT(SetSymbolicDimensions, OrtStatus*(OrtTensorTypeAndShapeInfo*, const char**, size_t))
FERRULE_SLOT(ReadOpAttr, OrtStatus*(const OrtOpAttr*, OrtOpAttrType, void*, size_t, size_t*))
FERRULE_SLOT(SetDeterministicCompute, OrtStatus*(OrtSessionOptions*, bool))
FERRULE_SLOT(KernelContext_ParallelFor,
             OrtStatus*(const OrtKernelContext*, void (*)(void*, size_t), size_t, size_t, void*))
FERRULE_SLOT(SessionOptionsAppendExecutionProvider_OpenVINO_V2,
             OrtStatus*(OrtSessionOptions*, const char* const*, const char* const*, size_t))
FERRULE_SLOT(SessionOptionsAppendExecutionProvider_VitisAI,
             OrtStatus*(OrtSessionOptions*, const char* const*, const char* const*, size_t))
FERRULE_SLOT(KernelContext_GetScratchBuffer,
             OrtStatus*(const OrtKernelContext*, const OrtMemoryInfo*, size_t, void**))
FERRULE_SLOT(KernelInfoGetAllocator, OrtStatus*(const OrtKernelInfo*, OrtMemType, OrtAllocator**))
FERRULE_SLOT(AddExternalInitializersFromFilesInMemory,
             OrtStatus*(OrtSessionOptions*, const OrtChar* const*, char* const*, const size_t*,
                        size_t))
FERRULE_SLOT(CreateLoraAdapter, OrtStatus*(const OrtChar*, OrtAllocator*, OrtLoraAdapter**))
FERRULE_SLOT(CreateLoraAdapterFromArray,
             OrtStatus*(const void*, size_t, OrtAllocator*, OrtLoraAdapter**))
FERRULE_SLOT(ReleaseLoraAdapter, void(OrtLoraAdapter*))
FERRULE_SLOT(RunOptionsAddActiveLoraAdapter, OrtStatus*(OrtRunOptions*, const OrtLoraAdapter*))
FERRULE_SLOT(SetEpDynamicOptions,
             OrtStatus*(OrtSession*, const char* const*, const char* const*, size_t))
FERRULE_SLOT(ReleaseValueInfo, void(OrtValueInfo*))
FERRULE_SLOT(ReleaseNode, void(OrtNode*))
FERRULE_SLOT(ReleaseGraph, void(OrtGraph*))
FERRULE_SLOT(ReleaseModel, void(OrtModel*))
FERRULE_SLOT(GetValueInfoName, OrtStatus*(const OrtValueInfo*, const char**))
FERRULE_SLOT(GetValueInfoTypeInfo, OrtStatus*(const OrtValueInfo*, const OrtTypeInfo**))
FERRULE_SLOT(GetModelEditorApi, const OrtModelEditorApi*())
FERRULE_SLOT(CreateTensorWithDataAndDeleterAsOrtValue,
             OrtStatus*(OrtAllocator*, void*, size_t, const int64_t*, size_t,
                        ONNXTensorElementDataType, OrtValue**))
FERRULE_SLOT(SessionOptionsSetLoadCancellationFlag, OrtStatus*(OrtSessionOptions*, bool))
FERRULE_SLOT(GetCompileApi, const OrtCompileApi*())
FERRULE_SLOT(CreateKeyValuePairs, void(OrtKeyValuePairs**))
FERRULE_SLOT(AddKeyValuePair, void(OrtKeyValuePairs*, const char*, const char*))
FERRULE_SLOT(GetKeyValue, const char*(const OrtKeyValuePairs*, const char*))
FERRULE_SLOT(GetKeyValuePairs,
             void(const OrtKeyValuePairs*, const char* const**, const char* const**, size_t*))
FERRULE_SLOT(RemoveKeyValuePair, void(OrtKeyValuePairs*, const char*))
FERRULE_SLOT(ReleaseKeyValuePairs, void(OrtKeyValuePairs*))
FERRULE_SLOT(RegisterExecutionProviderLibrary, OrtStatus*(OrtEnv*, const char*, const OrtChar*))
FERRULE_SLOT(UnregisterExecutionProviderLibrary, OrtStatus*(OrtEnv*, const char*))
FERRULE_SLOT(GetEpDevices, OrtStatus*(const OrtEnv*, const OrtEpDevice* const**, size_t*))
FERRULE_SLOT(SessionOptionsAppendExecutionProvider_V2,
             OrtStatus*(OrtSessionOptions*, OrtEnv*, const OrtEpDevice* const*, size_t,
                        const char* const*, const char* const*, size_t))
FERRULE_SLOT(SessionOptionsSetEpSelectionPolicy,
             OrtStatus*(OrtSessionOptions*, OrtExecutionProviderDevicePolicy))
FERRULE_SLOT(SessionOptionsSetEpSelectionPolicyDelegate,
             OrtStatus*(OrtSessionOptions*, EpSelectionDelegate, void*))
FERRULE_SLOT(HardwareDevice_Type, OrtHardwareDeviceType(const OrtHardwareDevice*))
FERRULE_SLOT(HardwareDevice_VendorId, uint32_t(const OrtHardwareDevice*))
FERRULE_SLOT(HardwareDevice_Vendor, const char*(const OrtHardwareDevice*))
FERRULE_SLOT(HardwareDevice_DeviceId, uint32_t(const OrtHardwareDevice*))
FERRULE_SLOT(HardwareDevice_Metadata, const OrtKeyValuePairs*(const OrtHardwareDevice*))
FERRULE_SLOT(EpDevice_EpName, const char*(const OrtEpDevice*))
FERRULE_SLOT(EpDevice_EpVendor, const char*(const OrtEpDevice*))
FERRULE_SLOT(EpDevice_EpMetadata, const OrtKeyValuePairs*(const OrtEpDevice*))
FERRULE_SLOT(EpDevice_EpOptions, const OrtKeyValuePairs*(const OrtEpDevice*))
FERRULE_SLOT(EpDevice_Device, const OrtHardwareDevice*(const OrtEpDevice*))
FERRULE_SLOT(GetEpApi, const OrtEpApi*())
FERRULE_SLOT(GetTensorSizeInBytes, OrtStatus*(const OrtValue*, size_t*))
FERRULE_SLOT(AllocatorGetStats, OrtStatus*(const OrtAllocator*, OrtKeyValuePairs**))
FERRULE_SLOT(CreateMemoryInfo_V2,
             OrtStatus*(const char*, OrtMemoryInfoDeviceType, uint32_t, int32_t,
                        OrtDeviceMemoryType, size_t, OrtAllocatorType, OrtMemoryInfo**))
FERRULE_SLOT(MemoryInfoGetDeviceMemType, OrtDeviceMemoryType(const OrtMemoryInfo*))
FERRULE_SLOT(MemoryInfoGetVendorId, uint32_t(const OrtMemoryInfo*))
FERRULE_SLOT(ValueInfo_GetValueProducer, OrtStatus*(const OrtValueInfo*, const OrtNode**, size_t*))
FERRULE_SLOT(ValueInfo_GetValueNumConsumers, OrtStatus*(const OrtValueInfo*, size_t*))
FERRULE_SLOT(ValueInfo_GetValueConsumers,
             OrtStatus*(const OrtValueInfo*, const OrtNode**, int64_t*, size_t))
FERRULE_SLOT(ValueInfo_GetInitializerValue, OrtStatus*(const OrtValueInfo*, const OrtValue**))
FERRULE_SLOT(ValueInfo_GetExternalInitializerInfo,
             OrtStatus*(const OrtValueInfo*, OrtExternalInitializerInfo**))
FERRULE_SLOT(ValueInfo_IsRequiredGraphInput, OrtStatus*(const OrtValueInfo*, bool*))
FERRULE_SLOT(ValueInfo_IsOptionalGraphInput, OrtStatus*(const OrtValueInfo*, bool*))
FERRULE_SLOT(ValueInfo_IsGraphOutput, OrtStatus*(const OrtValueInfo*, bool*))
FERRULE_SLOT(ValueInfo_IsConstantInitializer, OrtStatus*(const OrtValueInfo*, bool*))
FERRULE_SLOT(ValueInfo_IsFromOuterScope, OrtStatus*(const OrtValueInfo*, bool*))
FERRULE_SLOT(Graph_GetName, OrtStatus*(const OrtGraph*, const char**))
FERRULE_SLOT(Graph_GetModelPath, OrtStatus*(const OrtGraph*, const OrtChar**))
FERRULE_SLOT(Graph_GetOnnxIRVersion, OrtStatus*(const OrtGraph*, int64_t*))
FERRULE_SLOT(Graph_GetNumOperatorSets, OrtStatus*(const OrtGraph*, size_t*))
FERRULE_SLOT(Graph_GetOperatorSets, OrtStatus*(const OrtGraph*, const char**, int64_t*, size_t))
FERRULE_SLOT(Graph_GetNumInputs, OrtStatus*(const OrtGraph*, size_t*))
FERRULE_SLOT(Graph_GetInputs, OrtStatus*(const OrtGraph*, const OrtValueInfo**, size_t))
FERRULE_SLOT(Graph_GetNumOutputs, OrtStatus*(const OrtGraph*, size_t*))
FERRULE_SLOT(Graph_GetOutputs, OrtStatus*(const OrtGraph*, const OrtValueInfo**, size_t))
FERRULE_SLOT(Graph_GetNumInitializers, OrtStatus*(const OrtGraph*, size_t*))
FERRULE_SLOT(Graph_GetInitializers, OrtStatus*(const OrtGraph*, const OrtValueInfo**, size_t))
FERRULE_SLOT(Graph_GetNumNodes, OrtStatus*(const OrtGraph*, size_t*))
FERRULE_SLOT(Graph_GetNodes, OrtStatus*(const OrtGraph*, const OrtNode**, size_t))
FERRULE_SLOT(Graph_GetParentNode, OrtStatus*(const OrtGraph*, const OrtNode**))
FERRULE_SLOT(Graph_GetGraphView, OrtStatus*(const OrtGraph*, const OrtNode**, size_t, OrtGraph**))
FERRULE_SLOT(Node_GetId, OrtStatus*(const OrtNode*, size_t*))
FERRULE_SLOT(Node_GetName, OrtStatus*(const OrtNode*, const char**))
FERRULE_SLOT(Node_GetOperatorType, OrtStatus*(const OrtNode*, const char**))
FERRULE_SLOT(Node_GetDomain, OrtStatus*(const OrtNode*, const char**))
FERRULE_SLOT(Node_GetSinceVersion, OrtStatus*(const OrtNode*, int*))
FERRULE_SLOT(Node_GetNumInputs, OrtStatus*(const OrtNode*, size_t*))
FERRULE_SLOT(Node_GetInputs, OrtStatus*(const OrtNode*, const OrtValueInfo**, size_t))
FERRULE_SLOT(Node_GetNumOutputs, OrtStatus*(const OrtNode*, size_t*))
FERRULE_SLOT(Node_GetOutputs, OrtStatus*(const OrtNode*, const OrtValueInfo**, size_t))
FERRULE_SLOT(Node_GetNumImplicitInputs, OrtStatus*(const OrtNode*, size_t*))
FERRULE_SLOT(Node_GetImplicitInputs, OrtStatus*(const OrtNode*, const OrtValueInfo**, size_t))
FERRULE_SLOT(Node_GetNumAttributes, OrtStatus*(const OrtNode*, size_t*))
FERRULE_SLOT(Node_GetAttributes, OrtStatus*(const OrtNode*, const OrtOpAttr**, size_t))
FERRULE_SLOT(Node_GetAttributeByName, OrtStatus*(const OrtNode*, const char*, const OrtOpAttr**))
FERRULE_SLOT(OpAttr_GetTensorAttributeAsOrtValue, OrtStatus*(const OrtOpAttr*, OrtValue**))
FERRULE_SLOT(OpAttr_GetType, OrtStatus*(const OrtOpAttr*, OrtOpAttrType*))
FERRULE_SLOT(OpAttr_GetName, OrtStatus*(const OrtOpAttr*, const char**))
FERRULE_SLOT(Node_GetNumSubgraphs, OrtStatus*(const OrtNode*, size_t*))
FERRULE_SLOT(Node_GetSubgraphs, OrtStatus*(const OrtNode*, const OrtGraph**, size_t, const char**))
FERRULE_SLOT(Node_GetGraph, OrtStatus*(const OrtNode*, const OrtGraph**))
FERRULE_SLOT(Node_GetEpName, OrtStatus*(const OrtNode*, const char**))
FERRULE_SLOT(ReleaseExternalInitializerInfo, void(OrtExternalInitializerInfo*))
FERRULE_SLOT(ExternalInitializerInfo_GetFilePath, const OrtChar*(const OrtExternalInitializerInfo*))
FERRULE_SLOT(ExternalInitializerInfo_GetFileOffset, int64_t(const OrtExternalInitializerInfo*))
FERRULE_SLOT(ExternalInitializerInfo_GetByteSize, size_t(const OrtExternalInitializerInfo*))
FERRULE_SLOT(GetRunConfigEntry, const char*(const OrtRunOptions*, const char*))
FERRULE_SLOT(EpDevice_MemoryInfo, const OrtMemoryInfo*(const OrtEpDevice*, OrtDeviceMemoryType))
FERRULE_SLOT(CreateSharedAllocator,
             OrtStatus*(OrtEnv*, const OrtEpDevice*, OrtDeviceMemoryType, OrtAllocatorType,
                        const OrtKeyValuePairs*, OrtAllocator**))
FERRULE_SLOT(GetSharedAllocator, OrtStatus*(OrtEnv*, const OrtMemoryInfo*, OrtAllocator**))
FERRULE_SLOT(ReleaseSharedAllocator, OrtStatus*(OrtEnv*, const OrtEpDevice*, OrtDeviceMemoryType))
FERRULE_SLOT(GetTensorData, OrtStatus*(const OrtValue*, const void**))
FERRULE_SLOT(GetSessionOptionsConfigEntries,
             OrtStatus*(const OrtSessionOptions*, OrtKeyValuePairs**))
FERRULE_SLOT(SessionGetMemoryInfoForInputs,
             OrtStatus*(const OrtSession*, const OrtMemoryInfo**, size_t))
FERRULE_SLOT(SessionGetMemoryInfoForOutputs,
             OrtStatus*(const OrtSession*, const OrtMemoryInfo**, size_t))
FERRULE_SLOT(SessionGetEpDeviceForInputs,
             OrtStatus*(const OrtSession*, const OrtEpDevice**, size_t))
FERRULE_SLOT(CreateSyncStreamForEpDevice,
             OrtStatus*(const OrtEpDevice*, const OrtKeyValuePairs*, OrtSyncStream**))
FERRULE_SLOT(SyncStream_GetHandle, void*(OrtSyncStream*))
FERRULE_SLOT(ReleaseSyncStream, void(OrtSyncStream*))
FERRULE_SLOT(CopyTensors, OrtStatus*(const OrtEnv*, const OrtValue* const*, OrtValue* const*,
                                     OrtSyncStream*, size_t))
FERRULE_SLOT(Graph_GetModelMetadata, OrtStatus*(const OrtGraph*, OrtModelMetadata**))
FERRULE_SLOT(GetModelCompatibilityForEpDevices,
             OrtStatus*(const OrtEpDevice* const*, size_t, const char*,
                        OrtCompiledModelCompatibility*))
FERRULE_SLOT(CreateExternalInitializerInfo,
             OrtStatus*(const OrtChar*, int64_t, size_t, OrtExternalInitializerInfo**))
FERRULE_SLOT(TensorTypeAndShape_HasShape, bool(const OrtTensorTypeAndShapeInfo*))
FERRULE_SLOT(KernelInfo_GetConfigEntries, OrtStatus*(const OrtKernelInfo*, OrtKeyValuePairs**))
FERRULE_SLOT(KernelInfo_GetOperatorDomain, OrtStatus*(const OrtKernelInfo*, char*, size_t*))
FERRULE_SLOT(KernelInfo_GetOperatorType, OrtStatus*(const OrtKernelInfo*, char*, size_t*))
FERRULE_SLOT(KernelInfo_GetOperatorSinceVersion, OrtStatus*(const OrtKernelInfo*, int*))
FERRULE_SLOT(GetInteropApi, const OrtInteropApi*())
FERRULE_SLOT(SessionGetEpDeviceForOutputs,
             OrtStatus*(const OrtSession*, const OrtEpDevice**, size_t))
FERRULE_SLOT(GetNumHardwareDevices, OrtStatus*(const OrtEnv*, size_t*))
FERRULE_SLOT(GetHardwareDevices, OrtStatus*(const OrtEnv*, const OrtHardwareDevice**, size_t))
FERRULE_SLOT(GetHardwareDeviceEpIncompatibilityDetails,
             OrtStatus*(const OrtEnv*, const char*, const OrtHardwareDevice*,
                        OrtDeviceEpIncompatibilityDetails**))
FERRULE_SLOT(DeviceEpIncompatibilityDetails_GetReasonsBitmask,
             OrtStatus*(const OrtDeviceEpIncompatibilityDetails*, uint32_t*))
FERRULE_SLOT(DeviceEpIncompatibilityDetails_GetNotes,
             OrtStatus*(const OrtDeviceEpIncompatibilityDetails*, const char**))
FERRULE_SLOT(DeviceEpIncompatibilityDetails_GetErrorCode,
             OrtStatus*(const OrtDeviceEpIncompatibilityDetails*, int32_t*))
FERRULE_SLOT(ReleaseDeviceEpIncompatibilityDetails, void(OrtDeviceEpIncompatibilityDetails*))
FERRULE_SLOT(GetCompatibilityInfoFromModel,
             OrtStatus*(const OrtChar*, const char*, OrtAllocator*, char**))
FERRULE_SLOT(GetCompatibilityInfoFromModelBytes,
             OrtStatus*(const void*, size_t, const char*, OrtAllocator*, char**))
FERRULE_SLOT(CreateEnvWithOptions, OrtStatus*(const OrtEnvCreationOptions*, OrtEnv**))
FERRULE_SLOT(Session_GetEpGraphAssignmentInfo,
             OrtStatus*(const OrtSession*, const OrtEpAssignedSubgraph* const**, size_t*))
FERRULE_SLOT(EpAssignedSubgraph_GetEpName, OrtStatus*(const OrtEpAssignedSubgraph*, const char**))
FERRULE_SLOT(EpAssignedSubgraph_GetNodes,
             OrtStatus*(const OrtEpAssignedSubgraph*, const OrtEpAssignedNode* const**, size_t*))
FERRULE_SLOT(EpAssignedNode_GetName, OrtStatus*(const OrtEpAssignedNode*, const char**))
FERRULE_SLOT(EpAssignedNode_GetDomain, OrtStatus*(const OrtEpAssignedNode*, const char**))
FERRULE_SLOT(EpAssignedNode_GetOperatorType, OrtStatus*(const OrtEpAssignedNode*, const char**))
FERRULE_SLOT(RunOptionsSetSyncStream, void(OrtRunOptions*, OrtSyncStream*))
FERRULE_SLOT(GetTensorElementTypeAndShapeDataReference,
             OrtStatus*(const OrtValue*, ONNXTensorElementDataType*, const int64_t**, size_t*))
FERRULE_SLOT(RunOptionsEnableProfiling, OrtStatus*(OrtRunOptions*, const OrtChar*))
FERRULE_SLOT(RunOptionsDisableProfiling, OrtStatus*(OrtRunOptions*))
FERRULE_SLOT(KernelInfoGetAttributeArray_string,
             OrtStatus*(const OrtKernelInfo*, const char*, OrtAllocator*, char***, size_t*))
FERRULE_SLOT(SetPerSessionThreadPoolCallbacks,
             OrtStatus*(OrtEnv*, const OrtThreadPoolCallbacksConfig*))
FERRULE_SLOT(GetMemPatternEnabled, OrtStatus*(const OrtSessionOptions*, int*))
FERRULE_SLOT(GetSessionExecutionMode, OrtStatus*(const OrtSessionOptions*, ExecutionMode*))
FERRULE_SLOT(SessionReleaseCapturedGraph, OrtStatus*(OrtSession*, int))
FERRULE_SLOT(GetExperimentalFunction, OrtExperimentalFnPtr(const char*))
FERRULE_SLOT(KernelContext_GetSyncStream, OrtStatus*(const OrtKernelContext*, OrtSyncStream**))
FERRULE_SLOT(SessionOptionsSetWeightlessSourceModelBuffer,
             OrtStatus*(OrtSessionOptions*, const void*, size_t))
FERRULE_SLOT(KernelContext_GetPreallocatedOutput,
             OrtStatus*(const OrtKernelContext*, size_t, OrtValue**))
FERRULE_SLOT(SessionOptionsSetEpContextDataReadFunc, OrtStatus*(OrtSessionOptions*, void*, void*))
FERRULE_SLOT(GetModelPackageApi, const OrtModelPackageApi*())
// NOLINTEND(readability-identifier-naming)
