// What the client's tests share. They run in a folder of the models that
// tests/python/ortapi/ort_models.py writes. Suites named Ferrule... or Cuda run only on Ferrule;
// all others must pass on ONNX Runtime too, which is what shows that they expect the right thing.
#pragma once

#include <gmock/gmock.h>
#include <onnxruntime_cxx_api.h>

#include <fstream>
#include <iterator>
#include <span>
#include <string>
#include <vector>

namespace client {

using Floats = std::vector<float>;
using Sizes = std::vector<int64_t>;
using Texts = std::vector<std::string>;
using Names = std::vector<const char*>;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

inline const OrtApi& api() { return Ort::GetApi(); }

inline Ort::MemoryInfo host_memory() {
  return Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
}

template <class T>
Ort::Value view_of(std::vector<T>& elements, const Sizes& shape) {
  return Ort::Value::CreateTensor(host_memory(), elements.data(), elements.size(), shape.data(),
                                  shape.size());
}

template <class T = float>
Ort::Value tensor_of(const std::vector<T>& elements, const Sizes& shape) {
  Ort::Value value =
      Ort::Value::CreateTensor<T>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
  std::copy(elements.begin(), elements.end(), value.GetTensorMutableData<T>());
  return value;
}

inline Ort::Value strings_of(const Names& texts) {
  const int64_t count = texts.size();
  Ort::Value value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), &count, 1,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  value.FillStringTensor(texts.data(), texts.size());
  return value;
}

template <class T = float>
std::vector<T> elements_of(const Ort::Value& value) {
  const T* first = value.GetTensorData<T>();
  return {first, first + value.GetTensorTypeAndShapeInfo().GetElementCount()};
}

inline Texts texts_of(const Ort::Value& value) {
  Texts texts(value.GetTensorTypeAndShapeInfo().GetElementCount());
  for (size_t i = 0; i < texts.size(); ++i) texts[i] = value.GetStringTensorElement(i);
  return texts;
}

inline Sizes shape_of(const Ort::Value& value) {
  return value.GetTensorTypeAndShapeInfo().GetShape();
}

inline Ort::Value part_of(const Ort::Value& value, int index) {
  return value.GetValue(index, Ort::AllocatorWithDefaultOptions());
}

template <class... Values>
std::vector<Ort::Value> list_of(Values&&... values) {
  std::vector<Ort::Value> list;
  (list.push_back(std::forward<Values>(values)), ...);
  return list;
}

inline std::vector<Ort::Value> run(Ort::Session& session, const Names& input_names,
                                   const std::vector<Ort::Value>& inputs, const Names& output_names,
                                   const Ort::RunOptions& options = Ort::RunOptions(nullptr)) {
  return session.Run(options, input_names.data(), inputs.data(), inputs.size(), output_names.data(),
                     output_names.size());
}

/// Of a model with the input "x" and the output "y", on one row of two.
inline Floats y_for(Ort::Session& session, const Floats& x) {
  return elements_of(run(session, {"x"}, list_of(tensor_of(x, {1, 2})), {"y"})[0]);
}

inline std::string content_of(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

/// The code that `action` fails with, or ORT_OK.
template <class Action>
OrtErrorCode code_of(const Action& action) try {
  action();
  return ORT_OK;
} catch (const Ort::Exception& error) {
  return error.GetOrtErrorCode();
}

inline OrtErrorCode code_of(OrtStatus* status) {
  return status == nullptr ? ORT_OK : Ort::Status(status).GetErrorCode();
}

template <class Action>
std::string message_of(const Action& action) try {
  action();
  return "no error";
} catch (const Ort::Exception& error) {
  return error.what();
}

/// A program's own allocator, as old as the API, which counts its blocks.
struct CountingAllocator : OrtAllocator {
  CountingAllocator() : OrtAllocator() {
    version = 1;
    Alloc = [](OrtAllocator* self, size_t bytes) {
      ++static_cast<CountingAllocator*>(self)->blocks;
      return operator new(bytes);
    };
    Free = [](OrtAllocator* self, void* memory) {
      --static_cast<CountingAllocator*>(self)->blocks;
      operator delete(memory);
    };
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
      return static_cast<const CountingAllocator*>(self)->place;
    };
  }

  Ort::MemoryInfo place = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  int blocks = 0;
};

class WithEnvironment : public ::testing::Test {
 protected:
  Ort::Session open(const char* path) { return {environment_, path, options_}; }

  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL, "client"};
  Ort::SessionOptions options_;
  Ort::AllocatorWithDefaultOptions allocator_;
};

}  // namespace client
