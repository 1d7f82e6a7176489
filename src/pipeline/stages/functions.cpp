// The stages that do one thing to each frame.
#include <algorithm>

#include "base/check.h"
#include "ferrule/stream.h"

namespace ferrule::stream {
namespace {

class FunctionStage final : public Stage {
 public:
  explicit FunctionStage(std::function<void(Frame&, Ports&)> function)
      : function_(std::move(function)) {}

  bool process(Ports& ports) override {
    std::optional<Frame> frame = ports.receive();
    if (!frame) return false;
    function_(*frame, ports);
    ports.send(std::move(*frame));
    return true;
  }

 private:
  std::function<void(Frame&, Ports&)> function_;
};

}  // namespace

std::unique_ptr<Stage> function_stage(std::function<void(Frame&)> function) {
  return std::make_unique<FunctionStage>(
      [function = std::move(function)](Frame& frame, Ports&) { function(frame); });
}

std::unique_ptr<Stage> preprocess_stage(const Engine& engine, const Preprocessing& options) {
  return function_stage(
      [preprocessor = std::make_shared<Preprocessor>(engine, options)](Frame& frame) {
        frame.input = preprocessor->run(frame.picture);
        frame.placement = preprocessor->placement(frame.picture);
      });
}

std::unique_ptr<Stage> decode_stage(const Engine& engine, const Decoding& options) {
  return std::make_unique<FunctionStage>(
      [decoder = BoxDecoder(engine, options)](Frame& frame, Ports& ports) {
        require(!frame.outputs.empty(),
                "a frame has no outputs. Put an inference stage before this one");
        const auto notice = [&](const std::string& text) { ports.notice(text); };
        std::ranges::move(decoder.run(frame.outputs, frame.placement, notice),
                          std::back_inserter(frame.detections));
        std::ranges::stable_sort(frame.detections, std::greater(), &Detection::score);
      });
}

}  // namespace ferrule::stream
