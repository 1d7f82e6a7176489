// What the bindings for other languages do as they start, and what newer programs ask for.
#include <array>

#include "client.h"

namespace client {
namespace {

using Starts = WithEnvironment;
using FerruleStarts = WithEnvironment;

/// The table as a binding with its own declarations sees it.
template <class Table>
auto slots_of(const Table* table) {
  return reinterpret_cast<void* const*>(table);
}

TEST_F(Starts, CSharpMakesADelegateOfEverySlot) {
  const auto has_no_null = [](const auto* table) {
    return table != nullptr &&
           std::ranges::count(std::span(slots_of(table), sizeof *table / sizeof(void*)), nullptr) ==
               0;
  };
  EXPECT_TRUE(has_no_null(OrtGetApiBase()->GetApi(14)));
  EXPECT_TRUE(has_no_null(api().GetCompileApi()));
  EXPECT_EQ(code_of(api().SetLanguageProjection(environment_, ORT_PROJECTION_CSHARP)), ORT_OK);
}

TEST_F(Starts, JavaListsProvidersAndDevices) {
  EXPECT_THAT(Ort::GetAvailableProviders(), ::testing::Contains("CPUExecutionProvider"));
  const std::vector<Ort::ConstEpDevice> devices = environment_.GetEpDevices();
  ASSERT_EQ(devices.size(), 1);
  EXPECT_STREQ(devices[0].EpName(), "CPUExecutionProvider");
  EXPECT_STRNE(devices[0].EpVendor(), "");
  EXPECT_EQ(devices[0].EpMetadata().GetValue("version"), Ort::GetVersionString());
  EXPECT_TRUE(devices[0].EpOptions().GetKeyValuePairs().empty());
  EXPECT_EQ(devices[0].Device().Type(), OrtHardwareDeviceType_CPU);
  EXPECT_NE(devices[0].Device().Vendor(), nullptr);
  options_.AppendExecutionProvider_V2(environment_, devices, Ort::KeyValuePairs());
  Ort::Session session = open("affine.onnx");
  EXPECT_EQ(y_for(session, {1, 1}), Floats({14, 26}));
}

TEST_F(Starts, NodeDescribesMemoryThatItMayNeverUse) {
  for (const char* name : {"WebGPU_Buffer", "DML", "Hip", "OpenVINO_GPU"}) {
    const Ort::MemoryInfo place(name, OrtDeviceAllocator, 0, OrtMemTypeDefault);
    EXPECT_EQ(place.GetDeviceType(), OrtMemoryInfoDeviceType_GPU);
    EXPECT_NE(place.GetVendorId(), 0x10DE);
  }
}

TEST_F(Starts, RustAsksForAPolicyAndTheSessionsAllocator) {
  options_.SetEpSelectionPolicy(OrtExecutionProviderDevicePolicy_MAX_EFFICIENCY);
  Ort::Session session = open("affine.onnx");
  const Ort::Allocator own(session,
                           Ort::MemoryInfo("Cpu", OrtDeviceAllocator, 0, OrtMemTypeDefault));
  EXPECT_STREQ(session.GetInputNameAllocated(0, own).get(), "x");
  EXPECT_EQ(y_for(session, {1, 1}), Floats({14, 26}));
}

TEST_F(Starts, GenaiReadsNamesThroughAnAllocatorWithoutFree) {
  struct Arena : OrtAllocator {
    std::array<char, 16> text{};
  } arena{};
  arena.version = ORT_API_VERSION;
  arena.Alloc = [](OrtAllocator* self, size_t) -> void* {
    return static_cast<Arena*>(self)->text.data();
  };
  const Ort::Session session = open("affine.onnx");
  char* name = nullptr;
  Ort::ThrowOnError(api().SessionGetOutputName(session, 1, &arena, &name));
  EXPECT_EQ(name, arena.text.data());
  EXPECT_STREQ(name, "negated");
}

TEST_F(FerruleStarts, PutNoTensorInTheMemoryOfADeviceThatFerruleLacks) {
  const Ort::MemoryInfo place("WebGPU_Buf", OrtDeviceAllocator, 0, OrtMemTypeDefault);
  Ort::Session session = open("affine.onnx");
  float number = 0;
  const auto refusal = HasSubstr(R"(cannot use "WebGPU_Buf" memory)");
  EXPECT_THAT(message_of([&] { Ort::Value::CreateTensor(place, &number, 1, nullptr, 0); }),
              refusal);
  EXPECT_THAT(message_of([&] { Ort::IoBinding(session).BindOutput("y", place); }), refusal);
  EXPECT_NE(code_of([&] { Ort::Allocator(session, place); }), ORT_OK);
}

TEST_F(FerruleStarts, AVersionFromTheFutureGetsSlotsThatFail) {
  const OrtApi* future = OrtGetApiBase()->GetApi(1000);
  ASSERT_EQ(future, &api());
  for (const size_t position : {428, 429, 1400}) {
    const auto function =
        reinterpret_cast<OrtStatus* (*)(void*, size_t)>(slots_of(future)[position]);
    EXPECT_EQ(code_of(function(nullptr, 1)), ORT_NOT_IMPLEMENTED);
  }
  EXPECT_EQ(code_of([&] { Ort::ModelCompilationOptions(environment_, options_); }),
            ORT_NOT_IMPLEMENTED);
}

}  // namespace
}  // namespace client
