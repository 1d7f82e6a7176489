// Reading and preprocessing pictures, and postprocessing a detector's outputs into boxes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/engine.h"
#include "ferrule/picture.h"

namespace ferrule {

/// Reads a JPEG or PNG file as RGB, with its EXIF orientation. What is transparent becomes white.
FERRULE_API Picture read_picture(const std::string& path);

/// The picture upright, as uint8 height x width x RGB.
FERRULE_API Tensor to_rgb(const Picture& picture);

/// How a picture becomes a model's input. It is resized bilinearly, as by OpenCV's INTER_LINEAR,
/// and rounded to pixel values of 0 to 255. Each is then normalized to (value * scale - mean) /
/// deviation, except for a uint8 input.
struct Preprocessing {
  /// "stretch", "letterbox" (centred), "letterbox-top-left", or "crop" (to the centre).
  std::string fit = "stretch";
  /// "rgb" or "bgr". An input of one channel gets grey.
  std::string order = "rgb";
  float scale = 1.0F / 255;
  /// In the order of the input's channels.
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> deviation{1, 1, 1};
  /// The pixel value of letterbox padding.
  float pad = 114;
  /// The share of the picture's width or height that a crop keeps, such as 224 / 256.
  float crop_fraction = 1;
  /// For a model whose input size is dynamic. 0 takes the size from the engine's `opt_shapes`.
  int width = 0;
  int height = 0;
};

/// Where an upright picture lies in an input: x in the picture is x * scale_x + left there.
struct Placement {
  int picture_width = 0;
  int picture_height = 0;
  int input_width = 0;
  int input_height = 0;
  double scale_x = 1;
  double scale_y = 1;
  int left = 0;
  int top = 0;
};

/// Turns pictures into input tensors in one pass. One thread uses it at a time.
class FERRULE_API Preprocessor {
 public:
  /// For the input of an engine that has this name, or else for its only one. That is float32,
  /// float16 or uint8, NCHW or NHWC, with 1 or 3 channels. For an engine on a GPU, the work is done
  /// there and the results stay there.
  Preprocessor(const Engine& engine, const Preprocessing& options, std::string_view input = {});
  /// For float32 of 1 x 3 x height x width, at the options' size.
  explicit Preprocessor(const Preprocessing& options);
  Preprocessor(Preprocessor&& other) noexcept;
  Preprocessor& operator=(Preprocessor&& other) noexcept;
  ~Preprocessor();

  /// A batch of one. Its memory is reused once the tensor and its copies are gone.
  Tensor run(const Picture& picture);
  Placement placement(const Picture& picture) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct Detection {
  int class_id = 0;
  /// The class's name, or its number if it has none.
  std::string label;
  float score = 0;
  /// x1, y1, x2, y2, in pixels of the upright picture and within it. For a rotated box, these
  /// are its axis-aligned bounds.
  std::array<float, 4> box{};
};

/// How a detector's outputs become boxes.
struct Decoding {
  /// "yolox", "yolov5", "yolov8" (also for YOLO11), or "boxes" for corners that the model decodes.
  std::string decoder;
  /// The confidence threshold, which a box's score must exceed.
  float score = 0.25F;
  /// Non-maximum suppression (NMS) drops a box whose IoU with a better one of its class exceeds
  /// this.
  float iou = 0.45F;
  /// Whether NMS is class-agnostic.
  bool across_classes = false;
  int max_detections = 300;
  /// Whether boxes are normalized to the input's size. "yolox" has its own units.
  bool fractions = false;
  /// For "boxes": whether the first score is the background's.
  bool background = false;
  /// The names of the classes. If empty, those in the model's metadata.
  std::vector<std::string> labels;
  /// The preset that these options started from, if any. Under a YOLO's, 80 classes without names
  /// get COCO's, with a notice.
  std::string preset;
};

/// Turns a detector's outputs into boxes. Any number of threads may use one at once.
class FERRULE_API BoxDecoder {
 public:
  /// Reads an Ultralytics export's metadata: whether it has NMS inside, masks, key points
  /// or angles, and the names of its classes, unless the options have some. Without that
  /// metadata, "yolov8" looks for key points and angles in the model's graph.
  BoxDecoder(const Engine& engine, Decoding options);
  explicit BoxDecoder(Decoding options);

  /// `outputs` are one picture's, in the model's order. The best box comes first. Throws, naming
  /// the right decoder, if they do not fit this one. A notice goes to standard error.
  std::vector<Detection> run(std::span<const Tensor> outputs, const Placement& placement) const;
  /// The same, with the notice sent to a function. A decoder gives it only once.
  std::vector<Detection> run(std::span<const Tensor> outputs, const Placement& placement,
                             const std::function<void(const std::string& text)>& notice) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

struct Recipe {
  Preprocessing preprocessing;
  Decoding decoding;
};

/// What a family of models expects: "yolox", "yolov5", "yolov8", "yolo11", "yolov10", "ultraface"
/// or "imagenet".
FERRULE_API Recipe preset(std::string_view name);

/// The names in a file: one on each line, or JSON with a list, or with names by number.
/// Throws, naming the line, unless the text is UTF-8 or has a byte-order mark.
FERRULE_API std::vector<std::string> read_labels(const std::string& path);
/// The same for a file in an encoding that iconv knows, such as "windows-1252". The names are
/// UTF-8.
FERRULE_API std::vector<std::string> read_labels(const std::string& path,
                                                 const std::string& encoding);

}  // namespace ferrule
