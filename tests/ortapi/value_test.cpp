#include <array>

#include "client.h"

namespace client {
namespace {

using Tensors = WithEnvironment;
using Strings = WithEnvironment;
using Containers = WithEnvironment;
using Memory = WithEnvironment;
using FerruleValues = WithEnvironment;

TEST_F(Tensors, UseTheProgramsMemoryInPlace) {
  Floats elements{1, 2, 3, 4, 5, 6};
  Ort::Value value = view_of(elements, {2, 3});
  EXPECT_TRUE(value.IsTensor() && value.HasValue() && !value.IsSparseTensor());
  EXPECT_EQ(value.GetTensorMutableData<float>(), elements.data());
  EXPECT_EQ(value.GetTensorSizeInBytes(), 24);
  EXPECT_EQ(value.At<float>({1, 1}), 5);
  EXPECT_EQ(value.GetTensorMemoryInfo().GetAllocatorName(), "Cpu");
  EXPECT_EQ(value.GetTypeInfo().GetTensorTypeAndShapeInfo().GetShape(), Sizes({2, 3}));
  ONNXTensorElementDataType type{};
  const int64_t* sizes = nullptr;
  size_t rank = 0;
  Ort::ThrowOnError(api().GetTensorElementTypeAndShapeDataReference(value, &type, &sizes, &rank));
  EXPECT_EQ(type, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  EXPECT_EQ(Sizes(sizes, sizes + rank), Sizes({2, 3}));
}

TEST_F(Tensors, HaveEveryTypeOfWholeBytes) {
  const std::vector<size_t> widths{0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 0, 0, 2, 1, 1, 1, 1};
  const int64_t count = 3;
  for (size_t number = 0; number < widths.size(); ++number) {
    if (widths[number] == 0) continue;
    const auto type = static_cast<ONNXTensorElementDataType>(number);
    const Ort::Value value = Ort::Value::CreateTensor(allocator_, &count, 1, type);
    EXPECT_EQ(value.GetTensorTypeAndShapeInfo().GetElementType(), type);
    EXPECT_EQ(value.GetTensorSizeInBytes(), 3 * widths[number]);
  }
}

TEST_F(Tensors, MayBeScalarsOrEmpty) {
  EXPECT_EQ(elements_of(tensor_of({7}, {})), Floats{7});
  Floats none;
  EXPECT_EQ(shape_of(view_of(none, {0, 2})), Sizes({0, 2}));
}

TEST_F(Tensors, RefuseWhatDoesNotFit) {
  Floats elements(4);
  EXPECT_EQ(code_of([&] { view_of(elements, {2, 3}); }), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code_of([&] { view_of(elements, {-1, 2}); }), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code_of([&] { view_of(elements, {4}).At<float>({4}); }), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code_of([&] { view_of(elements, {4}).At<float>({0, 0}); }), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code_of([&] { view_of(elements, {4}).GetCount(); }), ORT_FAIL);
  EXPECT_NE(code_of([&] { view_of(elements, {INT64_MAX, INT64_MAX}); }), ORT_OK);
}

TEST_F(Tensors, GiveTheirMemoryBackToItsAllocator) {
  CountingAllocator counting;
  const int64_t count = 5;
  {
    const Ort::Value own = Ort::Value::CreateTensor<float>(&counting, &count, 1);
    const Ort::Value taken =
        Ort::Value::CreateTensor(&counting, counting.Alloc(&counting, 20), 20, &count, 1,
                                 ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    EXPECT_EQ(counting.blocks, 2);
  }
  EXPECT_EQ(counting.blocks, 0);
}

TEST_F(Tensors, ShapeInfoCanBeMadeByHand) {
  OrtTensorTypeAndShapeInfo* made = nullptr;
  Ort::ThrowOnError(api().CreateTensorTypeAndShapeInfo(&made));
  const Ort::TensorTypeAndShapeInfo info(made);
  const Sizes sizes{2, 5};
  Ort::ThrowOnError(api().SetTensorElementType(made, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8));
  Ort::ThrowOnError(api().SetDimensions(made, sizes.data(), sizes.size()));
  EXPECT_EQ(info.GetElementType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8);
  EXPECT_EQ(info.GetShape(), sizes);
  EXPECT_EQ(info.GetElementCount(), 10);
  Names names{"rows", ""};
  Ort::ThrowOnError(api().SetSymbolicDimensions(made, names.data(), names.size()));
  EXPECT_STREQ(info.GetSymbolicDimensions()[0], "rows");
}

TEST_F(Strings, AreWrittenAndReadInEveryWay) {
  Ort::Value value = strings_of({"one", "", "three"});
  value.FillStringTensorElement("a string too long for a small buffer", 0);
  std::copy_n("z\0z", 3, value.GetResizedStringTensorElementBuffer(2, 3));
  const Texts expected{"a string too long for a small buffer", "", std::string("z\0z", 3)};
  EXPECT_EQ(texts_of(value), expected);

  std::string joined(value.GetStringTensorDataLength(), '?');
  std::array<size_t, 3> offsets{};
  value.GetStringTensorContent(joined.data(), joined.size(), offsets.data(), offsets.size());
  EXPECT_EQ(joined, expected[0] + expected[2]);
  EXPECT_THAT(offsets, ElementsAre(0, 36, 36));
}

TEST_F(Strings, RefuseWrongCountsAndSmallBuffers) {
  Ort::Value value = strings_of({"one", "two"});
  std::array<char, 6> buffer{};
  std::array<size_t, 2> offsets{};
  const char* text = "x";
  EXPECT_EQ(code_of(api().FillStringTensor(value, &text, 1)), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code_of(api().FillStringTensorElement(value, text, 2)), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code_of(api().GetStringTensorElement(value, 2, 0, buffer.data())), ORT_FAIL);
  EXPECT_EQ(code_of(api().GetStringTensorElement(value, 6, 2, buffer.data())),
            ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code_of(api().GetStringTensorContent(value, buffer.data(), 5, offsets.data(), 2)),
            ORT_FAIL);
  EXPECT_EQ(code_of(api().GetStringTensorContent(value, buffer.data(), 6, offsets.data(), 1)),
            ORT_FAIL);
  EXPECT_EQ(code_of([&] { value.GetTensorSizeInBytes(); }), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code_of([] { tensor_of({1}, {1}).GetStringTensorDataLength(); }), ORT_FAIL);
}

TEST_F(Strings, GoThroughAModel) {
  Ort::Session session = open("strings.onnx");
  EXPECT_EQ(texts_of(run(session, {"x"}, list_of(strings_of({"é", "b"})), {"y"})[0]),
            Texts({"é", "b", "é", "b"}));
}

TEST_F(Containers, MapsAreSortedByKey) {
  const Ort::Value map =
      Ort::Value::CreateMap(strings_of({"b", "c", "a", "b"}), tensor_of({1, 2, 3, 4}, {4}));
  EXPECT_EQ(map.GetCount(), 2);
  EXPECT_EQ(texts_of(part_of(map, 0)), Texts({"a", "b", "c"}));
  EXPECT_EQ(elements_of(part_of(map, 1)), Floats({3, 1, 2}));
  const Ort::TypeInfo type = map.GetTypeInfo();
  EXPECT_EQ(type.GetONNXType(), ONNX_TYPE_MAP);
  EXPECT_EQ(type.GetMapTypeInfo().GetMapKeyType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  EXPECT_EQ(type.GetMapTypeInfo().GetMapValueType().GetTensorTypeAndShapeInfo().GetElementType(),
            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  EXPECT_EQ(code_of([&] { part_of(map, 2); }), ORT_FAIL);
}

TEST_F(Containers, SequencesHoldMaps) {
  const auto map = [](float value) {
    return Ort::Value::CreateMap(tensor_of<int64_t>({9}, {1}), tensor_of({value}, {1}));
  };
  const Ort::Value sequence = Ort::Value::CreateSequence(list_of(map(1), map(2)));
  EXPECT_EQ(elements_of(part_of(part_of(sequence, 1), 1)), Floats{2});
  EXPECT_EQ(sequence.GetTypeInfo().GetSequenceTypeInfo().GetSequenceElementType().GetONNXType(),
            ONNX_TYPE_MAP);
}

TEST_F(Containers, SequencesGoThroughAModel) {
  Ort::Session session = open("sequences.onnx");
  const Ort::TypeInfo item =
      session.GetInputTypeInfo(0).GetSequenceTypeInfo().GetSequenceElementType();
  EXPECT_EQ(item.GetTensorTypeAndShapeInfo().GetShape(), Sizes{-1});
  EXPECT_EQ(session.GetOutputTypeInfo(0).GetONNXType(), ONNX_TYPE_SEQUENCE);

  const auto inputs = list_of(Ort::Value::CreateSequence(list_of(tensor_of({1, 2}, {2}))),
                              tensor_of({3, 4, 5}, {3}));
  const auto outputs = run(session, {"list", "x"}, inputs, {"longer", "none"});
  EXPECT_FALSE(outputs[0].IsTensor());
  ASSERT_EQ(outputs[0].GetCount(), 2);
  CountingAllocator counting;
  {
    const Ort::Value last = outputs[0].GetValue(1, &counting);
    EXPECT_EQ(elements_of(last), Floats({3, 4, 5}));
    EXPECT_EQ(counting.blocks, 1);
  }
  EXPECT_EQ(counting.blocks, 0);
  EXPECT_EQ(outputs[1].GetCount(), 0);
  const Ort::TypeInfo absent =
      outputs[1].GetTypeInfo().GetSequenceTypeInfo().GetSequenceElementType();
  EXPECT_EQ(absent.GetTensorTypeAndShapeInfo().GetElementType(),
            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  EXPECT_EQ(code_of([&] { part_of(outputs[0], 2); }), ORT_FAIL);
  EXPECT_EQ(code_of([&] { shape_of(outputs[0]); }), ORT_FAIL);
}

TEST_F(Containers, MapsGoThroughAModel) {
  Ort::Session session = open("maps.onnx");
  EXPECT_EQ(session.GetInputTypeInfo(0).GetMapTypeInfo().GetMapKeyType(),
            ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  const Ort::TypeInfo row =
      session.GetOutputTypeInfo(0).GetSequenceTypeInfo().GetSequenceElementType();
  EXPECT_EQ(row.GetMapTypeInfo().GetMapKeyType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);

  // The model's labels are "z" and "y", for "a" and "b".
  const auto inputs =
      list_of(Ort::Value::CreateMap(strings_of({"b", "a"}), tensor_of({1, 2}, {2})));
  const Ort::Value map = part_of(run(session, {"x"}, inputs, {"y"})[0], 0);
  EXPECT_EQ(texts_of(part_of(map, 0)), Texts({"y", "z"}));
  EXPECT_EQ(elements_of(part_of(map, 1)), Floats({1, 2}));
}

TEST_F(Containers, RefuseUnlikeParts) {
  EXPECT_EQ(
      code_of([] { Ort::Value::CreateSequence(list_of(tensor_of({1}, {1}), strings_of({""}))); }),
      ORT_FAIL);
  EXPECT_EQ(code_of([] { Ort::Value::CreateSequence({}); }), ORT_FAIL);
  EXPECT_EQ(code_of([] { Ort::Value::CreateMap(strings_of({"a"}), tensor_of({1, 2}, {2})); }),
            ORT_FAIL);
  EXPECT_EQ(code_of([] { Ort::Value::CreateMap(tensor_of({1}, {1}), tensor_of({1}, {1})); }),
            ORT_FAIL);
}

TEST_F(Containers, OptionalsMayBeLeftOut) {
  Ort::Session session = open("optional.onnx");
  const Ort::TypeInfo type = session.GetInputTypeInfo(0);
  EXPECT_EQ(type.GetONNXType(), ONNX_TYPE_OPTIONAL);
  EXPECT_EQ(
      type.GetOptionalTypeInfo().GetOptionalElementType().GetTensorTypeAndShapeInfo().GetShape(),
      Sizes{2});
  const auto given = run(session, {"x"}, list_of(tensor_of({1, 2}, {2})), {"has", "none"});
  EXPECT_TRUE(*given[0].GetTensorData<bool>());
  EXPECT_FALSE(given[1].HasValue());
  EXPECT_FALSE(*run(session, {}, {}, {"has"})[0].GetTensorData<bool>());
}

TEST_F(Memory, InfoSaysWhatItWasGiven) {
  const Ort::MemoryInfo pinned("CudaPinned", OrtDeviceAllocator, 0, OrtMemTypeCPUOutput);
  EXPECT_EQ(pinned.GetMemoryType(), OrtMemTypeCPUOutput);
  EXPECT_EQ(pinned.GetDeviceMemoryType(), OrtDeviceMemoryType_HOST_ACCESSIBLE);
  EXPECT_EQ(pinned.GetDeviceType(), OrtMemoryInfoDeviceType_GPU);
  const Ort::MemoryInfo gpu_memory("Cuda", OrtArenaAllocator, 1, OrtMemTypeDefault);
  EXPECT_EQ(gpu_memory.GetAllocatorName(), "Cuda");
  EXPECT_EQ(gpu_memory.GetAllocatorType(), OrtArenaAllocator);
  EXPECT_EQ(gpu_memory.GetDeviceId(), 1);
  EXPECT_EQ(gpu_memory.GetDeviceType(), OrtMemoryInfoDeviceType_GPU);
  EXPECT_EQ(gpu_memory.GetVendorId(), 0x10DE);
  EXPECT_TRUE(gpu_memory == Ort::MemoryInfo("Cuda", OrtMemoryInfoDeviceType_GPU, 0x10DE, 1,
                                            OrtDeviceMemoryType_DEFAULT, 0, OrtArenaAllocator));
  EXPECT_FALSE(gpu_memory == host_memory());
  EXPECT_TRUE(host_memory() == Ort::MemoryInfo("Cpu", OrtArenaAllocator, 0, OrtMemTypeDefault));
  EXPECT_EQ(code_of([] { Ort::MemoryInfo("Tape", OrtArenaAllocator, 0, OrtMemTypeDefault); }),
            ORT_INVALID_ARGUMENT);
}

TEST_F(Memory, ComesFromTheDefaultAllocatorOrASessions) {
  const Ort::Session session = open("affine.onnx");
  Ort::Allocator own(session, host_memory());
  for (OrtAllocator* allocator : {static_cast<OrtAllocator*>(allocator_), &*own}) {
    void* memory = allocator->Alloc(allocator, 100);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(memory) % 64, 0);
    std::fill_n(static_cast<char*>(memory), 100, 1);
    Ort::ThrowOnError(api().AllocatorFree(allocator, memory));
    EXPECT_EQ(Ort::ConstMemoryInfo(allocator->Info(allocator)).GetAllocatorName(), "Cpu");
  }
  EXPECT_NE(own.GetAllocation(8).get(), nullptr);
  EXPECT_EQ(own.GetStats().GetValue("no such figure"), nullptr);
  const Ort::MemoryInfo gpu_memory("Cuda", OrtArenaAllocator, 0, OrtMemTypeDefault);
  EXPECT_EQ(code_of([&] { Ort::Allocator(session, gpu_memory); }), ORT_INVALID_ARGUMENT);
}

TEST_F(Memory, AllocatorsAreRegisteredWithTheEnvironment) {
  CountingAllocator counting;
  environment_.RegisterAllocator(&counting);
  EXPECT_EQ(&*environment_.GetSharedAllocator(counting.place), &counting);
  environment_.UnregisterAllocator(counting.place);
  EXPECT_EQ(code_of([&] { environment_.UnregisterAllocator(counting.place); }),
            ORT_INVALID_ARGUMENT);

  environment_.CreateAndRegisterAllocator(host_memory(), Ort::ArenaCfg(0, -1, -1, -1));
  options_.AddConfigEntry("session.use_env_allocators", "1");
  Ort::Session session = open("affine.onnx");
  EXPECT_EQ(y_for(session, {1, 1}), Floats({14, 26}));
}

TEST(KeyValuePairs, AreAddedReplacedAndRemoved) {
  Ort::KeyValuePairs pairs;
  pairs.Add("a", "1");
  pairs.Add("b", "2");
  pairs.Add("a", "3");
  pairs.Remove("b");
  EXPECT_STREQ(pairs.GetValue("a"), "3");
  EXPECT_EQ(pairs.GetValue("b"), nullptr);
  EXPECT_THAT(pairs.GetKeyValuePairs(), ElementsAre(::testing::Pair("a", "3")));
}

TEST_F(FerruleValues, OfPackedTypesAreRefused) {
  const int64_t count = 2;
  EXPECT_EQ(code_of([&] {
              Ort::Value::CreateTensor(allocator_, &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4);
            }),
            ORT_NOT_IMPLEMENTED);
  Ort::Session session = open("packed.onnx");
  EXPECT_THAT(message_of([&] { y_for(session, {1, 2}); }), HasSubstr("no tensor of int4"));
}

TEST_F(FerruleValues, SayWhatIsWrong) {
  Floats elements(4);
  EXPECT_THAT(message_of([&] { view_of(elements, {-1, 2}); }), HasSubstr("Replace each -1"));
  EXPECT_THAT(message_of([&] { view_of(elements, {5}); }), HasSubstr("takes 20 bytes"));
  EXPECT_THAT(message_of([&] { Ort::Value(nullptr).IsTensor(); }),
              HasSubstr("IsTensor: argument 1 is null"));
  EXPECT_THAT(message_of([&] { texts_of(tensor_of({1}, {1})); }), HasSubstr("not strings"));
}

}  // namespace
}  // namespace client
