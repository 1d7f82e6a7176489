// Times an engine whose inputs and outputs stay on the GPU, and prints the median milliseconds of
// queueing a run and waiting for it. FOLDER has the bytes of the Nth input in inputN, and gets
// those of the first output in output0.
//
// usage: ferrule_gpu_time ENGINE FOLDER SECONDS
#include <cuda_runtime_api.h>
#include <ferrule/ferrule.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>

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

void run(const std::string& path, const std::string& folder, double seconds) {
  const ferrule::Engine engine = ferrule::load(path);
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
  std::cout << median_milliseconds(context, seconds) << '\n';

  ferrule::Tensor result = host_tensor(engine.outputs()[0]);
  copy(result, context.output(engine.outputs()[0].name).tensor());
  std::ofstream(folder + "/output0", std::ios::binary)
      .write(static_cast<char*>(result.raw_data()),
             static_cast<std::streamsize>(result.byte_size()));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: ferrule_gpu_time ENGINE FOLDER SECONDS");
  run(argv[1], argv[2], std::stod(argv[3]));
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
