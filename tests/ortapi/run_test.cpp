#include <cstring>
#include <future>
#include <thread>

#include "client.h"

namespace client {
namespace {

class Runs : public WithEnvironment {
 protected:
  // ONNX Runtime's RunAsync needs two threads.
  Runs() {
    options_.SetIntraOpNumThreads(2);
    session_ = open("affine.onnx");
  }

  void run_into(const Ort::Value& x, Ort::Value& y) {
    session_.Run(Ort::RunOptions(), &kX, &x, 1, &kY, &y, 1);
  }

  static constexpr const char* kX = "x";
  static constexpr const char* kY = "y";
  Ort::Session session_{nullptr};
};

using Bindings = Runs;
using FerruleRuns = Runs;

/// What RunAsync's callback was given.
using Outcome = std::pair<size_t, OrtErrorCode>;

void keep_outcome(void* promise, OrtValue** /*outputs*/, size_t count, OrtStatus* status) {
  static_cast<std::promise<Outcome>*>(promise)->set_value({count, code_of(status)});
}

TEST_F(Runs, GiveTheOutputsAskedForInThatOrder) {
  const auto inputs = list_of(tensor_of({1, 1, 0, 1}, {2, 2}));
  const auto both = run(session_, {"x"}, inputs, {"negated", "y"});
  const auto one = run(session_, {"x"}, list_of(tensor_of({0, 0}, {1, 2})), {"negated"});
  EXPECT_EQ(elements_of(both[0]), Floats({-14, -26, -13, -24}));
  EXPECT_EQ(elements_of(both[1]), Floats({14, 26, 13, 24}));
  EXPECT_EQ(shape_of(both[1]), Sizes({2, 2}));
  EXPECT_EQ(both[1].GetTensorMemoryInfo().GetDeviceType(), OrtMemoryInfoDeviceType_CPU);
  EXPECT_EQ(elements_of(one[0]), Floats({-10, -20}));
  EXPECT_EQ(shape_of(run(session_, {"x"}, list_of(tensor_of({}, {0, 2})), {"y"})[0]),
            Sizes({0, 2}));
}

TEST_F(Runs, OverrideAnInitializerForOneRun) {
  const auto inputs = list_of(tensor_of({0, 1}, {2}), tensor_of({1, 1}, {1, 2}));
  EXPECT_EQ(elements_of(run(session_, {"bias", "x"}, inputs, {"y"})[0]), Floats({4, 7}));
  EXPECT_EQ(y_for(session_, {1, 1}), Floats({14, 26}));
}

TEST_F(Runs, WriteIntoOutputsThatAreGiven) {
  Floats result(2);
  Ort::Value y = view_of(result, {1, 2});
  const OrtValue* handle = y;
  run_into(tensor_of({1, 1}, {1, 2}), y);
  EXPECT_EQ(result, Floats({14, 26}));
  EXPECT_EQ(static_cast<const OrtValue*>(y), handle);
  // The run keeps no hold on it.
  y_for(session_, {0, 0});
  EXPECT_EQ(result, Floats({14, 26}));
  EXPECT_NE(code_of([&] { run_into(tensor_of({1, 1, 1, 1}, {2, 2}), y); }), ORT_OK);
  Ort::Value integers = tensor_of<int32_t>({0, 0}, {1, 2});
  EXPECT_EQ(code_of([&] { run_into(tensor_of({1, 1}, {1, 2}), integers); }), ORT_INVALID_ARGUMENT);
}

TEST_F(FerruleRuns, TakeOneTensorAsAStatesInputAndOutput) {
  Floats state{1, 1};
  Ort::Value value = view_of(state, {1, 2});
  run_into(value, value);
  EXPECT_EQ(state, Floats({14, 26}));
}

TEST_F(Runs, TakeMemoryAtAnyAddress) {
  std::vector<char> packet(17);
  const Floats x{1, 1};
  std::memcpy(&packet[1], x.data(), 8);
  const Sizes shape{1, 2};
  const auto at = [&](size_t offset) {
    return Ort::Value::CreateTensor(host_memory(), &packet[offset], 8, shape.data(), 2,
                                    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  };
  Ort::Value y = at(9);
  run_into(at(1), y);
  Floats result(2);
  std::memcpy(result.data(), &packet[9], 8);
  EXPECT_EQ(result, Floats({14, 26}));
}

TEST_F(Runs, TakeOneElementForAScalar) {
  session_ = open("scalar.onnx");
  const auto inputs = list_of(tensor_of({3}, {1}));
  EXPECT_EQ(elements_of(run(session_, {"x"}, inputs, {"y"})[0]), Floats({-3}));
  Ort::Value y = tensor_of({0}, {1});
  run_into(inputs[0], y);
  EXPECT_EQ(elements_of(y), Floats({-3}));
  EXPECT_EQ(shape_of(y), Sizes({1}));

  Ort::IoBinding binding(session_);
  binding.BindInput("x", tensor_of({5}, {1, 1}));
  binding.BindOutput("y", host_memory());
  session_.Run(Ort::RunOptions(), binding);
  EXPECT_EQ(elements_of(binding.GetOutputValues()[0]), Floats({-5}));
}

TEST_F(Runs, NeedOnlyTheInputsThatAreRead) {
  session_ = open("unused.onnx");
  const auto row = [] { return tensor_of({1, 2}, {1, 2}); };
  const auto three = list_of(row(), row(), row());
  EXPECT_EQ(elements_of(run(session_, {"x", "inner", "passed"}, three, {"y"})[0]), Floats({2, 4}));
  EXPECT_NE(code_of([&] { run(session_, {"x", "passed"}, list_of(row(), row()), {"y"}); }), ORT_OK);
}

TEST_F(FerruleRuns, RefuseSeveralElementsForAScalarAndAnOutputThatIsNotFed) {
  session_ = open("scalar.onnx");
  EXPECT_EQ(code_of([&] { y_for(session_, {1, 2}); }), ORT_INVALID_ARGUMENT);
  session_ = open("unused.onnx");
  EXPECT_THAT(message_of([&] { y_for(session_, {1, 2}); }),
              HasSubstr(R"(input "inner" (float32[1x2]) is missing)"));
  const auto x = list_of(tensor_of({1, 2}, {1, 2}));
  EXPECT_THAT(message_of([&] { run(session_, {"x"}, x, {"y", "passed"}); }),
              HasSubstr(R"(inputs "inner" (float32[1x2]), "passed" (float32[1x2]) are missing)"));
  EXPECT_EQ(elements_of(run(session_, {"passed"}, x, {"passed"})[0]), Floats({1, 2}));
}

TEST_F(Runs, RefuseWrongInputsAndStayUsable) {
  const auto code = [&](const char* input, Ort::Value value, const Names& outputs) {
    return code_of([&] { run(session_, {input}, list_of(std::move(value)), outputs); });
  };
  EXPECT_EQ(code("z", tensor_of({1, 1}, {1, 2}), {"y"}), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code("x", tensor_of({1, 1}, {1, 2}), {"z"}), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code("x", tensor_of({1, 1}, {1, 2}), {}), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code("x", tensor_of({1, 1}, {2}), {"y"}), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code("x", tensor_of({1, 1}, {2, 1}), {"y"}), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code("x", tensor_of<double>({1, 1}, {1, 2}), {"y"}), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code("x", Ort::Value(nullptr), {"y"}), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code("bias", tensor_of({1, 1}, {2}), {"y"}), ORT_RUNTIME_EXCEPTION);
  EXPECT_EQ(y_for(session_, {1, 1}), Floats({14, 26}));
}

TEST_F(Runs, ReportAFaultInTheData) {
  Ort::Session session = open("gather.onnx");
  const auto code = [&](int64_t index, const Sizes& shape) {
    const auto inputs = list_of(tensor_of<int64_t>({index}, {1}), tensor_of(shape, {2}));
    return code_of([&] { run(session, {"index", "shape"}, inputs, {"y"}); });
  };
  EXPECT_EQ(code(1, {1, 1}), ORT_OK);
  EXPECT_EQ(code(9, {1, 1}), ORT_INVALID_ARGUMENT);
  EXPECT_NE(code(1, {2, 2}), ORT_OK);
}

TEST_F(Runs, ShareASessionBetweenThreads) {
  std::vector<std::jthread> threads;
  for (const float x : {1, 2, 3, 4}) {
    threads.emplace_back([&, x] {
      for (int i = 0; i < 100; ++i)
        EXPECT_EQ(y_for(session_, {x, 0}), Floats({10 + x, 20 + 2 * x}));
    });
  }
}

TEST_F(Runs, KeepTheirOptions) {
  Ort::RunOptions options;
  options.SetRunTag("tag").SetRunLogSeverityLevel(4).SetRunLogVerbosityLevel(3);
  options.AddConfigEntry("key", "value");
  EXPECT_STREQ(options.GetRunTag(), "tag");
  EXPECT_EQ(options.GetRunLogSeverityLevel(), 4);
  EXPECT_EQ(options.GetRunLogVerbosityLevel(), 3);
  EXPECT_STREQ(options.GetConfigEntry("key"), "value");
  EXPECT_EQ(options.GetConfigEntry("absent"), nullptr);
}

TEST_F(Runs, AreTerminatedFromAnotherThread) {
  Ort::Session session = open("loop.onnx");
  Ort::RunOptions options;
  const auto count_to = [&](int64_t trips) {
    const auto inputs = list_of(tensor_of<int64_t>({trips}, {}));
    return elements_of(run(session, {"trips"}, inputs, {"y"}, options)[0]);
  };
  std::jthread stopper([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    options.SetTerminate();
  });
  EXPECT_EQ(code_of([&] { count_to(INT64_MAX); }), ORT_FAIL);
  stopper.join();
  EXPECT_THAT(message_of([&] { count_to(3); }), HasSubstr("terminate flag"));
  options.UnsetTerminate();
  EXPECT_EQ(count_to(3), Floats{3});
}

TEST_F(Runs, MayBeAsynchronous) {
  const Ort::RunOptions options;
  const auto inputs =
      list_of(tensor_of({1, 1}, {1, 2}), tensor_of({1}, {1}), tensor_of({0, 0}, {1, 2}));
  auto outputs = list_of(Ort::Value(nullptr), Ort::Value(nullptr), tensor_of({0, 0}, {1, 2}));
  std::vector<std::promise<Outcome>> outcomes(3);
  for (size_t i = 0; i < 3; ++i) {
    session_.RunAsync(options, &kX, &inputs[i], 1, &kY, &outputs[i], 1, keep_outcome, &outcomes[i]);
  }
  EXPECT_EQ(outcomes[0].get_future().get(), Outcome(1, ORT_OK));
  EXPECT_EQ(outcomes[1].get_future().get(), Outcome(0, ORT_INVALID_ARGUMENT));
  EXPECT_EQ(outcomes[2].get_future().get(), Outcome(1, ORT_OK));
  EXPECT_EQ(elements_of(outputs[0]), Floats({14, 26}));
  EXPECT_EQ(elements_of(outputs[2]), Floats({10, 20}));
  session_ = Ort::Session(nullptr);
}

TEST_F(Bindings, ReadAndWriteTheProgramsMemoryOnEachRun) {
  Floats x{1, 1};
  Floats y(2);
  Ort::IoBinding binding(session_);
  binding.BindInput("x", tensor_of({5, 5}, {1, 2}));
  binding.BindInput("x", view_of(x, {1, 2}));
  binding.BindOutput("negated", host_memory());
  binding.BindOutput("y", view_of(y, {1, 2}));
  binding.SynchronizeInputs();
  session_.Run(Ort::RunOptions(), binding);
  binding.SynchronizeOutputs();
  EXPECT_EQ(y, Floats({14, 26}));

  x[0] = 0;
  session_.Run(Ort::RunOptions(), binding);
  EXPECT_EQ(y, Floats({13, 24}));
  EXPECT_EQ(binding.GetOutputNames(), Texts({"negated", "y"}));
  const std::vector<Ort::Value> outputs = binding.GetOutputValues();
  binding.ClearBoundOutputs();
  EXPECT_EQ(elements_of(outputs[0]), Floats({-13, -24}));
  EXPECT_EQ(outputs[1].GetTensorData<float>(), y.data());
  EXPECT_TRUE(binding.GetOutputNames().empty());
  EXPECT_TRUE(binding.GetOutputValues().empty());
}

TEST_F(Bindings, RefuseWrongNamesAndMissingValues) {
  Ort::IoBinding binding(session_);
  Ort::RunOptions options;
  const auto code = [&] { return code_of([&] { session_.Run(options, binding); }); };
  EXPECT_EQ(code_of([&] { Ort::IoBinding(session_).BindInput("z", tensor_of({1, 1}, {1, 2})); }),
            ORT_FAIL);
  binding.BindInput("x", tensor_of({1, 1}, {1, 2}));
  EXPECT_EQ(code(), ORT_INVALID_ARGUMENT);
  binding.BindOutput("y", host_memory());
  EXPECT_EQ(code(), ORT_OK);
  options.SetTerminate();
  EXPECT_EQ(code(), ORT_FAIL);
  options.UnsetTerminate();
  binding.ClearBoundInputs();
  EXPECT_EQ(code(), ORT_RUNTIME_EXCEPTION);
}

TEST_F(FerruleRuns, SayWhatIsWrong) {
  const auto inputs = list_of(tensor_of({1, 1}, {2}));
  EXPECT_THAT(message_of([&] { run(session_, {"x"}, inputs, {"y"}); }), HasSubstr("batch axis"));
  EXPECT_THAT(message_of([&] { run(session_, {nullptr}, inputs, {"y"}); }),
              HasSubstr("item 0 of the input names is null"));
  EXPECT_THAT(message_of([&] { run(session_, {"bias"}, inputs, {"negate"}); }),
              HasSubstr("Did you mean \"negated\""));
}

TEST_F(FerruleRuns, ThatAreQueuedEndBeforeTheirSession) {
  const Ort::Value x = tensor_of({1, 1}, {1, 2});
  std::vector<Ort::Value> outputs(20);
  int done = 0;
  for (Ort::Value& y : outputs) {
    session_.RunAsync(
        Ort::RunOptions(), &kX, &x, 1, &kY, &y, 1,
        [](void* count, OrtValue**, size_t, OrtStatus*) { ++*static_cast<int*>(count); }, &done);
  }
  session_ = Ort::Session(nullptr);
  EXPECT_EQ(done, 20);
}

TEST_F(FerruleRuns, MayReleaseTheirSessionInTheCallback) {
  struct Last {
    OrtSession* session;
    std::promise<void> released;
  };
  static Last last;
  last = {session_.release(), {}};
  std::future<void> released = last.released.get_future();
  const Ort::Value x = tensor_of({1, 1}, {1, 2});
  const OrtValue* input = x;
  OrtValue* y = nullptr;
  const auto release = [](void*, OrtValue**, size_t, OrtStatus*) {
    api().ReleaseSession(last.session);
    last.released.set_value();
  };
  Ort::ThrowOnError(
      api().RunAsync(last.session, nullptr, &kX, &input, 1, &kY, 1, &y, release, nullptr));
  released.wait();
  EXPECT_EQ(elements_of(Ort::Value(y)), Floats({14, 26}));
}

}  // namespace
}  // namespace client
