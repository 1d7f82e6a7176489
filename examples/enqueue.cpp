// Builds an engine for the GPU, saves it, loads it, and queues it on a stream: first with an input
// in the host's memory, and then with one that is on the GPU already, as a decoder would leave it.
// The model takes one float32 tensor and gives one.
//
// usage: enqueue MODEL ENGINE
#include <cuda_runtime_api.h>
#include <ferrule/ferrule.h>

#include <algorithm>
#include <iostream>
#include <memory>
#include <stdexcept>

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

/// The input's shape, with 1 for each size that the model leaves free.
ferrule::Shape shape_of_one_item(const ferrule::ValueInfo& input) {
  ferrule::Shape shape;
  for (const ferrule::Axis& axis : input.type.shape.value()) shape.push_back(axis.size.value_or(1));
  return shape;
}

void print_largest(const char* label, const ferrule::Tensor& scores) {
  const auto* first = scores.data<float>();
  const float* largest = std::max_element(first, first + scores.size());
  std::cout << label << ": element " << largest - first << " is the largest, at " << *largest
            << '\n';
}

void run(const std::string& model, const std::string& engine_file) {
  const ferrule::Engine built = ferrule::build(model, {.precision = "fp16", .device = "cuda"});
  std::cout << to_string(built.report());
  built.save(engine_file);

  const ferrule::Engine engine = ferrule::load(engine_file);
  const ferrule::ValueInfo& input = engine.inputs().at(0);
  const std::string& output = engine.outputs().at(0).name;
  ferrule::Tensor item(ferrule::DataType::Float32, shape_of_one_item(input));
  for (int64_t i = 0; i < item.size(); ++i) item.data<float>()[i] = static_cast<float>(i % 7) / 7;

  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  ferrule::Context context(engine);
  const auto infer = [&](const char* label, const ferrule::Tensor& given) {
    context.set_input(input.name, given);
    const ferrule::Tensor scores(ferrule::DataType::Float32, context.output_shape(output).value());
    context.set_output(output, scores);
    context.enqueue(stream);
    check(cudaStreamSynchronize(stream));
    print_largest(label, scores);
  };
  infer("host input", item);

  void* memory = nullptr;
  check(cudaMalloc(&memory, item.byte_size()));
  const std::shared_ptr<void> owner(memory, cudaFree);
  check(cudaMemcpyAsync(memory, item.raw_data(), item.byte_size(), cudaMemcpyHostToDevice, stream));
  infer("device input", ferrule::Tensor::device_view(item.type(), item.shape(), memory, owner));
  check(cudaStreamDestroy(stream));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: enqueue MODEL ENGINE\n";
    return 2;
  }
  try {
    run(argv[1], argv[2]);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
