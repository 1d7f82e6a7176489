// Reads items from standard input, as numbers, and prints the class that a model gives each.
// The model takes one float32 tensor and gives a score for each class.
//
// usage: echo 5.1 3.5 1.4 0.2 | classify MODEL
#include <ferrule/ferrule.h>

#include <algorithm>
#include <iostream>
#include <optional>
#include <span>
#include <stdexcept>

namespace {

/// The input's shape, with 1 for each size that the model leaves free.
ferrule::Shape shape_of_one_item(const ferrule::ValueInfo& input) {
  if (!input.type.shape) throw std::runtime_error("the model does not give its input's shape");
  ferrule::Shape shape;
  for (const ferrule::Axis& axis : *input.type.shape) shape.push_back(axis.size.value_or(1));
  return shape;
}

/// Returns false at the end of the input.
bool read_item(std::span<float> item) {
  if ((std::cin >> std::ws).eof()) return false;
  for (float& number : item) {
    if (!(std::cin >> number)) throw std::runtime_error("an item is cut off, or is not numbers");
  }
  return true;
}

void classify(const char* path) {
  const ferrule::Engine engine = ferrule::load(path, {.threads = 2});
  const ferrule::ValueInfo& input = engine.inputs().at(0);
  const ferrule::ValueInfo& output = engine.outputs().at(0);

  // The buffers are set once, so the runs in the loop allocate nothing.
  ferrule::Context context(engine);
  ferrule::Tensor item(ferrule::DataType::Float32, shape_of_one_item(input));
  context.set_input(input.name, item);
  const std::optional<ferrule::Shape> shape = context.output_shape(output.name);
  if (!shape) throw std::runtime_error("the size of the model's output depends on its input");
  const ferrule::Tensor result(ferrule::DataType::Float32, *shape);
  context.set_output(output.name, result);

  const std::span scores(result.data<float>(), result.size());
  while (read_item(std::span(item.data<float>(), item.size()))) {
    context.run();
    std::cout << std::ranges::max_element(scores) - scores.begin() << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: classify MODEL < NUMBERS\n";
    return 2;
  }
  try {
    classify(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
