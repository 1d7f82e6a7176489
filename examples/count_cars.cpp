// Counts the cars in each frame of videos or cameras, with a stage of its own.
//
// usage: count_cars YOLOX_MODEL SOURCE...
#include <ferrule/ferrule.h>

#include <algorithm>
#include <iostream>

namespace stream = ferrule::stream;

namespace {

class CarCounter final : public stream::Stage {
 public:
  std::vector<std::string> outputs() const override { return {}; }

  bool process(stream::Ports& ports) override {
    const std::optional<stream::Frame> frame = ports.receive();
    if (!frame) return false;
    const auto cars = std::ranges::count(frame->detections, "car", &ferrule::Detection::label);
    std::cout << frame->source->name << ' ' << frame->number << ' ' << cars << '\n';
    return true;
  }
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: count_cars YOLOX_MODEL SOURCE...\n";
    return 2;
  }
  const ferrule::Engine engine = ferrule::load(argv[1], {.threads = 1});
  stream::Pipeline pipeline;
  stream::add_detector(pipeline, engine, {argv + 2, argv + argc}, {ferrule::preset("yolox")});
  pipeline.add("count", std::make_unique<CarCounter>());
  pipeline.connect("decode", "count");
  pipeline.start();
  pipeline.wait();
  return pipeline.statistics().failures.empty() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
