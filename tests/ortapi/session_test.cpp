#include <array>

#include "client.h"

extern "C" OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(  // NOLINT(*-naming)
    OrtSessionOptions* options, int uses_arena);

namespace client {
namespace {

using Sessions = WithEnvironment;
using Options = WithEnvironment;
using Providers = WithEnvironment;
using FerruleSessions = WithEnvironment;

Sizes sizes_in(const Ort::TypeInfo& type) { return type.GetTensorTypeAndShapeInfo().GetShape(); }

TEST(Library, HasEveryVersionOfTheTable) {
  EXPECT_THAT(Ort::GetVersionString(), ::testing::MatchesRegex(R"(1\.[0-9]+\.[0-9]+)"));
  EXPECT_FALSE(Ort::GetBuildInfoString().empty());
  for (uint32_t version = 1; version <= ORT_API_VERSION; ++version) {
    EXPECT_EQ(OrtGetApiBase()->GetApi(version), &api());
  }
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(OrtGetApiBase()->GetApi(0), nullptr);
  ::testing::internal::GetCapturedStderr();
  const Ort::Status status("why", ORT_EP_FAIL);
  EXPECT_EQ(status.GetErrorCode(), ORT_EP_FAIL);
  EXPECT_EQ(status.GetErrorMessage(), "why");
}

TEST(Environments, AreOneWhileAnyLives) {
  Ort::ThreadingOptions threading;
  threading.SetGlobalIntraOpNumThreads(2).SetGlobalInterOpNumThreads(1).SetGlobalSpinControl(0);
  Ort::SessionOptions options;
  options.DisablePerSessionThreads();
  {
    Ort::Env first(threading, ORT_LOGGING_LEVEL_FATAL, "first");
    Ort::Env second;
    first = Ort::Env(nullptr);
    second.DisableTelemetryEvents().UpdateEnvWithCustomLogLevel(ORT_LOGGING_LEVEL_FATAL);
    Ort::Session session(second, "affine.onnx", options);
    EXPECT_EQ(y_for(session, {1, 1}), Floats({14, 26}));
  }
  const Ort::Env plain(ORT_LOGGING_LEVEL_FATAL);
  EXPECT_EQ(code_of([&] { Ort::Session(plain, "affine.onnx", options); }), ORT_FAIL);
}

TEST_F(Sessions, OpenFromAPathOrFromBytesThatThenGo) {
  Ort::PrepackedWeightsContainer packed;
  std::vector<Ort::Session> sessions;
  sessions.emplace_back(environment_, "affine.onnx", Ort::SessionOptions(nullptr));
  sessions.emplace_back(environment_, "affine.onnx", options_, packed);
  {
    const std::string bytes = content_of("affine.onnx");
    sessions.emplace_back(environment_, bytes.data(), bytes.size(), options_);
    sessions.emplace_back(environment_, bytes.data(), bytes.size(), options_, packed);
  }
  for (Ort::Session& session : sessions) EXPECT_EQ(y_for(session, {1, 1}), Floats({14, 26}));
}

TEST_F(Sessions, FailWithTheCodeOfTheCause) {
  EXPECT_EQ(code_of([&] { open("absent.onnx"); }), ORT_NO_SUCHFILE);
  EXPECT_EQ(code_of([&] { open("garbage.onnx"); }), ORT_INVALID_PROTOBUF);
  EXPECT_EQ(code_of([&] { open("cut.onnx"); }), ORT_INVALID_PROTOBUF);
  EXPECT_EQ(code_of([&] { open("invalid.onnx"); }), ORT_INVALID_GRAPH);
  EXPECT_EQ(code_of([&] { Ort::Session(environment_, "garbage", 7, options_); }),
            ORT_INVALID_PROTOBUF);
  options_.SetLoadCancellationFlag(true);
  EXPECT_EQ(code_of([&] { open("affine.onnx"); }), ORT_MODEL_LOAD_CANCELED);
}

TEST_F(Sessions, DescribeTheirInputsAndOutputs) {
  const Ort::Session session = open("affine.onnx");
  EXPECT_EQ(session.GetInputNames(), Texts{"x"});
  EXPECT_EQ(session.GetOutputNames(), Texts({"y", "negated"}));
  EXPECT_EQ(session.GetOverridableInitializerCount(), 1);
  EXPECT_STREQ(session.GetOverridableInitializerNameAllocated(0, allocator_).get(), "bias");
  EXPECT_EQ(sizes_in(session.GetOverridableInitializerTypeInfo(0)), Sizes{2});
  for (const Ort::TypeInfo& type : {session.GetInputTypeInfo(0), session.GetOutputTypeInfo(1)}) {
    const auto tensor = type.GetTensorTypeAndShapeInfo();
    EXPECT_EQ(tensor.GetElementType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    EXPECT_EQ(tensor.GetShape(), Sizes({-1, 2}));
    const Names names = tensor.GetSymbolicDimensions();
    EXPECT_EQ(Texts(names.begin(), names.end()), Texts({"batch", ""}));
    EXPECT_EQ(static_cast<const OrtMapTypeInfo*>(type.GetMapTypeInfo()), nullptr);
  }
  const Ort::TypeInfo input = session.GetInputTypeInfo(0);
  const char* denotation = nullptr;
  size_t length = 0;
  Ort::ThrowOnError(api().GetDenotationFromTypeInfo(input, &denotation, &length));
  EXPECT_EQ(std::string(denotation, length), "TENSOR");
  EXPECT_EQ(session.GetMemoryInfoForInputs()[0].GetDeviceType(), OrtMemoryInfoDeviceType_CPU);
  EXPECT_EQ(session.GetMemoryInfoForOutputs().size(), 2);
  EXPECT_EQ(code_of([&] { session.GetInputTypeInfo(1); }), ORT_FAIL);
  EXPECT_EQ(code_of([&] { session.GetOutputNameAllocated(2, allocator_); }), ORT_FAIL);
}

TEST_F(Sessions, TakeOutputSizesFromTheFileOrWorkThemOut) {
  const Ort::Session session = open("sizes.onnx");
  EXPECT_EQ(sizes_in(session.GetOutputTypeInfo(0)), Sizes({1, 3}));
  EXPECT_EQ(sizes_in(session.GetOutputTypeInfo(1)), Sizes{4});
  EXPECT_FALSE(session.GetInputTypeInfo(1).GetTensorTypeAndShapeInfo().HasShape());
  EXPECT_EQ(open("old.onnx").GetOverridableInitializerCount(), 0);
}

TEST_F(Sessions, GiveMetadataThatOutlivesThem) {
  const Ort::ModelMetadata metadata = open("affine.onnx").GetModelMetadata();
  CountingAllocator counting;
  EXPECT_STREQ(metadata.GetProducerNameAllocated(&counting).get(), "tests");
  EXPECT_STREQ(metadata.GetGraphNameAllocated(&counting).get(), "affine");
  EXPECT_STREQ(metadata.GetDomainAllocated(&counting).get(), "org.example");
  EXPECT_STREQ(metadata.GetDescriptionAllocated(&counting).get(), "A model.");
  EXPECT_STREQ(metadata.GetGraphDescriptionAllocated(&counting).get(), "A graph.");
  EXPECT_EQ(metadata.GetVersion(), 7);
  EXPECT_EQ(open("old.onnx").GetModelMetadata().GetVersion(), INT64_MAX);
  EXPECT_STREQ(metadata.LookupCustomMetadataMapAllocated("names", &counting).get(), "cat,dog");
  EXPECT_EQ(metadata.LookupCustomMetadataMapAllocated("absent", &counting), nullptr);
  Texts keys;
  for (const auto& key : metadata.GetCustomMetadataMapKeysAllocated(&counting)) {
    keys.emplace_back(key.get());
  }
  EXPECT_THAT(keys, ::testing::UnorderedElementsAre("names", "stride"));
  EXPECT_TRUE(
      open("old.onnx").GetModelMetadata().GetCustomMetadataMapKeysAllocated(&counting).empty());
  EXPECT_EQ(counting.blocks, 0);
}

TEST_F(Options, TakeEveryHint) {
  options_.SetIntraOpNumThreads(2).SetInterOpNumThreads(1).SetExecutionMode(ORT_SEQUENTIAL);
  options_.SetGraphOptimizationLevel(ORT_ENABLE_EXTENDED).SetDeterministicCompute(true);
  options_.EnableCpuMemArena().DisableCpuMemArena().EnableMemPattern().DisableMemPattern();
  options_.SetLogId("session").SetLogSeverityLevel(4).EnableProfiling("profile").DisableProfiling();
  options_.AddConfigEntry("session.intra_op.allow_spinning", "0");
  options_.SetEpSelectionPolicy(OrtExecutionProviderDevicePolicy_PREFER_CPU);
  Ort::Session session(environment_, "affine.onnx", options_.Clone());
  EXPECT_EQ(y_for(session, {1, 1}), Floats({14, 26}));
  EXPECT_STREQ(session.EndProfilingAllocated(allocator_).get(), "");
}

TEST_F(Options, KeepTheirEntries) {
  options_.AddConfigEntry("key", "value");
  const Ort::SessionOptions copy = options_.Clone();
  options_.AddConfigEntry("later", "1");
  EXPECT_EQ(copy.GetConfigEntry("key"), "value");
  EXPECT_FALSE(copy.HasConfigEntry("later"));
  EXPECT_EQ(code_of([&] { copy.GetConfigEntry("later"); }), ORT_INVALID_ARGUMENT);
  std::array<char, 3> buffer{};
  size_t size = buffer.size();
  EXPECT_EQ(code_of(api().GetSessionConfigEntry(copy, "key", buffer.data(), &size)),
            ORT_INVALID_ARGUMENT);
  EXPECT_EQ(size, 6);
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(api().GetSessionOptionsConfigEntries(options_, &entries));
  EXPECT_STREQ(Ort::KeyValuePairs(entries).GetValue("later"), "1");
}

TEST_F(Options, FixFreeSizesByNameOrDenotation) {
  Ort::SessionOptions denoted;
  Ort::ThrowOnError(api().AddFreeDimensionOverride(denoted, "data_batch", 3));
  Ort::ThrowOnError(api().AddFreeDimensionOverrideByName(options_, "batch", 3));
  for (const Ort::SessionOptions* options : {&options_, &denoted}) {
    Ort::Session session(environment_, "affine.onnx", *options);
    EXPECT_EQ(sizes_in(session.GetInputTypeInfo(0)), Sizes({3, 2}));
    EXPECT_EQ(sizes_in(session.GetOutputTypeInfo(0)), Sizes({3, 2}));
    EXPECT_EQ(code_of([&] { y_for(session, {1, 1}); }), ORT_INVALID_ARGUMENT);
  }
  Ort::ThrowOnError(api().AddFreeDimensionOverride(denoted, "DATA_FEATURE", 5));
  EXPECT_NE(code_of([&] { Ort::Session(environment_, "affine.onnx", denoted); }), ORT_OK);
}

TEST_F(Options, ReplaceInitializers) {
  Floats weights{2, 0, 0, 2};
  const Ort::Value value = view_of(weights, {2, 2});
  options_.AddInitializer("weights", value).AddInitializer("of another model", value);
  EXPECT_EQ(code_of([&] { options_.AddInitializer("weights", value); }), ORT_INVALID_ARGUMENT);
  Ort::Session session = open("affine.onnx");
  EXPECT_EQ(y_for(session, {1, 2}), Floats({12, 24}));
}

TEST_F(Options, SupplyExternalDataAsTensors) {
  const std::string bytes = content_of("external/model.onnx");
  EXPECT_NE(code_of([&] { Ort::Session(environment_, bytes.data(), bytes.size(), options_); }),
            ORT_OK);
  auto weights = std::make_unique<Floats>(Floats{2, 0, 0, 2});
  options_.AddExternalInitializers({"weights"}, list_of(view_of(*weights, {2, 2})));
  Ort::Session session(environment_, bytes.data(), bytes.size(), options_);
  weights.reset();
  EXPECT_EQ(y_for(session, {1, 2}), Floats({2, 4}));

  Floats other(4);
  for (const auto& [name, rows] : {std::pair("absent", 2), std::pair("weights", 1)}) {
    Ort::SessionOptions wrong;
    wrong.AddExternalInitializers({name}, list_of(view_of(other, {rows, 4 / rows})));
    EXPECT_EQ(code_of([&] { Ort::Session(environment_, "external/model.onnx", wrong); }), ORT_FAIL);
  }
}

TEST_F(Options, SupplyExternalDataAsFilesOrAFolder) {
  const std::string bytes = content_of("external/model.onnx");
  Floats file{3, 0, 0, 3};
  options_.AddExternalInitializersFromFilesInMemory({"weights.bin"},
                                                    {reinterpret_cast<char*>(file.data())}, {16});
  Ort::Session from_memory(environment_, bytes.data(), bytes.size(), options_);
  file.assign(4, 0);
  EXPECT_EQ(y_for(from_memory, {1, 2}), Floats({3, 6}));

  Ort::SessionOptions in_folder;
  in_folder.AddConfigEntry("session.model_external_initializers_file_folder_path", "external");
  Ort::Session from_folder(environment_, bytes.data(), bytes.size(), in_folder);
  EXPECT_EQ(y_for(from_folder, {1, 1}), Floats({4, 6}));
}

TEST_F(Options, SaveAModelThatOpensAgain) {
  std::remove("saved.onnx");
  Ort::ThrowOnError(api().AddFreeDimensionOverrideByName(options_, "batch", 1));
  options_.SetOptimizedModelFilePath("saved.onnx");
  open("affine.onnx");
  Ort::Session session(environment_, "saved.onnx", Ort::SessionOptions());
  EXPECT_EQ(sizes_in(session.GetInputTypeInfo(0)), Sizes({1, 2}));
  EXPECT_EQ(y_for(session, {1, 1}), Floats({14, 26}));
}

TEST_F(Providers, AreTheCpusAloneWithoutAGpu) {
  EXPECT_EQ(Ort::GetAvailableProviders(), Texts{"CPUExecutionProvider"});
  EXPECT_EQ(code_of([&] { options_.AppendExecutionProvider_CUDA({}); }), ORT_FAIL);
  EXPECT_EQ(code_of([&] { options_.AppendExecutionProvider_TensorRT({}); }), ORT_FAIL);
  EXPECT_EQ(code_of([&] { options_.AppendExecutionProvider_ROCM({}); }), ORT_FAIL);
  EXPECT_EQ(code_of([&] { options_.AppendExecutionProvider_OpenVINO({}); }), ORT_FAIL);
  EXPECT_EQ(code_of([&] { options_.AppendExecutionProvider_MIGraphX({}); }), ORT_FAIL);
  EXPECT_EQ(code_of([&] { Ort::TensorRTProviderOptions(); }), ORT_FAIL);
  EXPECT_EQ(code_of([&] { options_.AppendExecutionProvider("XNNPACK"); }), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code_of([&] { options_.AppendExecutionProvider("Abacus"); }), ORT_INVALID_ARGUMENT);
  const void* table = nullptr;
  EXPECT_EQ(code_of(api().GetExecutionProviderApi("DML", 1, &table)), ORT_INVALID_ARGUMENT);

  // A program that caught those goes on with the same options.
  Ort::ThrowOnError(OrtSessionOptionsAppendExecutionProvider_CPU(options_, 1));
  Ort::Session session = open("affine.onnx");
  EXPECT_EQ(y_for(session, {1, 1}), Floats({14, 26}));
}

TEST_F(FerruleSessions, RefuseWhatTheyCannotHonour) {
  EXPECT_EQ(code_of([&] { options_.RegisterCustomOpsLibrary("libops.so"); }), ORT_NOT_IMPLEMENTED);
  EXPECT_EQ(code_of([&] { Ort::CustomOpDomain("org.example"); }), ORT_NOT_IMPLEMENTED);
  EXPECT_EQ(code_of([&] { open("unknown.onnx"); }), ORT_NOT_IMPLEMENTED);
  EXPECT_THAT(message_of([&] { open("unknown.onnx"); }), HasSubstr("org.example::Mystery"));
  for (const char* key : {"ep.context_enable", "session.disable_cpu_ep_fallback"}) {
    options_ = Ort::SessionOptions();
    options_.AddConfigEntry(key, "1");
    EXPECT_THAT(message_of([&] { open("affine.onnx"); }), HasSubstr(key));
  }
  options_ = Ort::SessionOptions();
  options_.SetOptimizedModelFilePath("saved.ort");
  EXPECT_EQ(code_of([&] { open("affine.onnx"); }), ORT_NOT_IMPLEMENTED);
}

TEST_F(FerruleSessions, NameExternalDataThatNothingReplaced) {
  const std::string bytes = content_of("external/two.onnx");
  Floats weights(4);
  options_.AddExternalInitializers({"weights"}, list_of(view_of(weights, {2, 2})));
  EXPECT_THAT(message_of([&] { Ort::Session(environment_, bytes.data(), bytes.size(), options_); }),
              HasSubstr("two.bin"));
}

// As the header says. The real library throws an overflow instead.
TEST_F(FerruleSessions, CountMinusOneElementsWhereASizeIsFree) {
  const Ort::TypeInfo type = open("affine.onnx").GetInputTypeInfo(0);
  EXPECT_EQ(static_cast<int64_t>(type.GetTensorTypeAndShapeInfo().GetElementCount()), -1);
}

TEST_F(FerruleSessions, OpenEngineFiles) {
  Ort::Session session = open("affine.engine");
  EXPECT_EQ(y_for(session, {1, 1}), Floats({14, 26}));
  EXPECT_EQ(sizes_in(session.GetOutputTypeInfo(0)), Sizes({-1, 2}));
  Ort::ThrowOnError(api().AddFreeDimensionOverrideByName(options_, "batch", 3));
  EXPECT_THAT(message_of([&] { open("affine.engine"); }), HasSubstr("already built"));
}

void keep_line(void* lines, OrtLoggingLevel level, const char* /*category*/, const char* id,
               const char* /*place*/, const char* message) {
  static_cast<Texts*>(lines)->push_back(std::to_string(level) + " " + id + " " + message);
}

TEST(FerruleLogging, GoesToTheNearestLoggerThatWantsIt) {
  Texts of_environment;
  Texts of_session;
  OrtEnvCreationOptions creation{ORT_API_VERSION, ORT_LOGGING_LEVEL_WARNING, "outer", keep_line,
                                 &of_environment};
  const Ort::Env environment(&creation);
  Ort::SessionOptions options;
  const auto open = [&] { Ort::Session(environment, "future.onnx", options); };
  open();
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_ERROR);
  open();
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_INFO).SetLogId("inner").EnableProfiling("profile");
  Ort::ThrowOnError(api().SetUserLoggingFunction(options, keep_line, &of_session));
  open();
  EXPECT_THAT(of_environment, ElementsAre(HasSubstr("2 outer future.onnx uses opset 99")));
  EXPECT_THAT(of_session, ElementsAre(HasSubstr("2 inner No profile"), HasSubstr("opset 99"),
                                      HasSubstr("runs future.onnx in place of ONNX Runtime")));
}

/// Made before the library's own statics, and so destroyed after them.
Ort::Session session_until_exit{nullptr};

TEST(FerruleEnvironments, MayLeaveASessionUntilTheProgramEnds) {
  session_until_exit = Ort::Session(Ort::Env(), "affine.onnx", Ort::SessionOptions());
  EXPECT_EQ(y_for(session_until_exit, {1, 1}), Floats({14, 26}));
}

TEST(FerruleEnvironments, MayGoBeforeTheirSessionsAndThoseBeforeTheirResults) {
  Ort::Session session(Ort::Env(), "affine.onnx", Ort::SessionOptions());
  const auto outputs = run(session, {"x"}, list_of(tensor_of({1, 1}, {1, 2})), {"y"});
  const Ort::IoBinding binding(session);
  session = Ort::Session(nullptr);
  EXPECT_EQ(elements_of(outputs[0]), Floats({14, 26}));
}

}  // namespace
}  // namespace client
