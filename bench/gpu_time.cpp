// Builds a model for the GPU and times it, with inputs and outputs that stay there. Prints the
// seconds of the build, and the median milliseconds of queueing a run and waiting for it.
// FOLDER has the bytes of the Nth input in inputN. It gets those of the first output in output0,
// and the engine.
//
// usage: ferrule_gpu_time MODEL PRECISION FOLDER SECONDS ["INPUT SIZE..."]...
#include <cuda_runtime_api.h>
#include <ferrule/ferrule.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <span>
#include <sstream>

namespace {

using Clock = std::chrono::steady_clock;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

ferrule::Tensor host_tensor(const ferrule::ValueInfo& value) {
  ferrule::Shape shape;
  for (const ferrule::Axis& axis : value.type.shape.value()) shape.push_back(axis.size.value());
  return {value.type.element_type, shape};
}

void copy(ferrule::Tensor& to, const ferrule::Tensor& from) {
  check(
      cudaMemcpyAsync(to.raw_data(), from.raw_data(), to.byte_size(), cudaMemcpyDefault, nullptr));
  check(cudaStreamSynchronize(nullptr));
}

ferrule::Tensor device_copy(const ferrule::Tensor& tensor) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, tensor.byte_size()));
  auto made = ferrule::Tensor::device_view(tensor.type(), tensor.shape(), memory,
                                           std::shared_ptr<void>(memory, cudaFree));
  copy(made, tensor);
  return made;
}

double median_milliseconds(ferrule::Context& context, double seconds) {
  std::vector<double> times;
  for (const double length : {seconds / 3, seconds}) {
    times.clear();
    const auto end = Clock::now() + std::chrono::duration<double>(length);
    while (times.size() < 3 || Clock::now() < end) {
      const Clock::time_point start = Clock::now();
      context.enqueue(nullptr);
      context.wait();
      times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    }
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

ferrule::Shapes parse_shapes(std::span<char*> arguments) {
  ferrule::Shapes shapes;
  for (const char* argument : arguments) {
    std::istringstream words(argument);
    std::string name;
    words >> name;
    for (int64_t size = 0; words >> size;) shapes[name].push_back(size);
  }
  return shapes;
}

void run(const ferrule::Engine& engine, const std::string& folder, double seconds) {
  ferrule::Context context(engine);
  for (size_t i = 0; i < engine.inputs().size(); ++i) {
    ferrule::Tensor input = host_tensor(engine.inputs()[i]);
    std::ifstream file(folder + "/input" + std::to_string(i), std::ios::binary);
    file.exceptions(std::ios::failbit);
    file.read(static_cast<char*>(input.raw_data()),
              static_cast<std::streamsize>(input.byte_size()));
    context.set_input(engine.inputs()[i].name, device_copy(input));
  }
  for (const ferrule::ValueInfo& output : engine.outputs()) {
    context.set_output(output.name, device_copy(host_tensor(output)));
  }
  std::cout << engine.report().build_seconds << ' ' << median_milliseconds(context, seconds)
            << '\n';

  ferrule::Tensor result = host_tensor(engine.outputs()[0]);
  copy(result, context.output(engine.outputs()[0].name).tensor());
  std::ofstream(folder + "/output0", std::ios::binary)
      .write(static_cast<char*>(result.raw_data()),
             static_cast<std::streamsize>(result.byte_size()));
  engine.save(folder + "/engine");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 5) {
    throw std::runtime_error(
        "usage: ferrule_gpu_time MODEL PRECISION FOLDER SECONDS [\"INPUT SIZE...\"]...");
  }
  const ferrule::BuildOptions options{
      .precision = argv[2], .device = "cuda", .shapes = parse_shapes({argv + 5, argv + argc})};
  run(ferrule::build(argv[1], options), argv[3], std::stod(argv[4]));
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
