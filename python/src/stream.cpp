// Pictures and detectors, for the classes of ferrule/stream.
#include "ferrule/stream.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "arrays.h"
#include "bindings.h"
#include "dlpack.h"
#include "gil.h"

namespace ferrule::python {
namespace {

using Plane = nb::ndarray<const uint8_t, nb::ndim<2>, nb::device::cpu>;

/// A picture that borrows arrays of rows, which ferrule/stream/_preprocessor.py has checked.
Picture borrow_picture(int format, int width, int height, const std::vector<Plane>& planes,
                       int matrix, bool is_full_range) {
  Picture picture{.format = static_cast<Picture::Format>(format),
                  .width = width,
                  .height = height,
                  .matrix = static_cast<Picture::Matrix>(matrix),
                  .is_full_range = is_full_range};
  for (size_t i = 0; i < planes.size(); ++i) {
    picture.planes.at(i) = planes[i].data();
    // The stride of a lone row may be anything.
    picture.strides.at(i) = planes[i].shape(0) > 1 ? planes[i].stride(0) : planes[i].shape(1);
  }
  return picture;
}

nb::object rgb_array(const Picture& picture) {
  Tensor rgb;
  without_gil([&] { rgb = to_rgb(picture); });
  return to_array(std::move(rgb));
}

class BoundPreprocessor {
 public:
  BoundPreprocessor(nb::handle engine, const Recipe& recipe, const std::string& input)
      : preprocessor_(engine.is_none()
                          ? Preprocessor(recipe.preprocessing)
                          : Preprocessor(engine_in(engine), recipe.preprocessing, input)) {
    constexpr std::string_view kNumbered = "cuda:";
    const std::string device = engine.is_none() ? "" : engine_in(engine).device();
    has_dlpack_ = device.starts_with("cuda");
    if (device.starts_with(kNumbered)) gpu_id_ = std::stoi(device.substr(kNumbered.size()));
  }

  nb::object run(int format, int width, int height, const std::vector<Plane>& planes, int matrix,
                 bool is_full_range) {
    const Picture picture = borrow_picture(format, width, height, planes, matrix, is_full_range);
    Tensor input;
    without_gil([&] {
      const std::scoped_lock lock(mutex_);
      input = preprocessor_.run(picture);
    });
    if (!input.is_on_device()) return to_array(std::move(input));
    return has_dlpack_ ? to_dlpack(input, gpu_id_) : nb::cast(OpaqueTensor{std::move(input)});
  }

  nb::tuple placement(int width, int height) const {
    const uint8_t unread = 0;
    const Placement at = preprocessor_.placement(
        {.width = width, .height = height, .planes = {&unread}, .strides = {ptrdiff_t{3} * width}});
    return nb::make_tuple(at.scale_x, at.scale_y, at.left, at.top);
  }

 private:
  std::mutex mutex_;
  Preprocessor preprocessor_;
  bool has_dlpack_ = false;
  int gpu_id_ = 0;
};

class BoundDetector {
 public:
  BoundDetector(nb::handle engine, const nb::list& sources, const Recipe& recipe, int64_t loop,
                std::optional<double> reconnect, int batch, double wait, nb::handle jsonl,
                nb::handle annotate) {
    stream::add_detector(
        pipeline_, engine_in(engine), from_texts(sources),
        {recipe, {loop, reconnect}, {batch, wait}, from_text(jsonl), from_text(annotate)});
    pipeline_.connect_to_caller("decode");
    without_gil([&] { pipeline_.start(); });
  }

  /// From a pipeline file. Without `stages`, the caller gets the frames of its result stages.
  BoundDetector(nb::handle path, const nb::list& stages, int threads, const std::string& encoding) {
    const std::string file = from_text(path);
    const std::vector<std::string> chosen = from_texts(stages);
    without_gil([&] {
      const stream::LoadedPipeline loaded =
          stream::load_pipeline(pipeline_, file, {threads, encoding, {.notice = keep_notice()}});
      for (const std::string& stage : chosen.empty() ? loaded.result_stages : chosen) {
        pipeline_.connect_to_caller(stage);
      }
      pipeline_.start();
    });
  }

  /// The parts of a ferrule.stream.Frame, or None if none comes in time.
  nb::object receive(double seconds) {
    std::optional<stream::Frame> frame;
    without_gil([&] { frame = pipeline_.receive(seconds); });
    if (!frame) return nb::none();
    nb::list detections;
    for (const auto& [class_id, label, score, box] : frame->detections) {
      detections.append(nb::make_tuple(class_id, to_text(label), score,
                                       nb::make_tuple(box[0], box[1], box[2], box[3])));
    }
    return nb::make_tuple(to_text(frame->source->name), frame->number, frame->timestamp, detections,
                          std::move(frame->picture));
  }

  nb::list take_notices() {
    const std::scoped_lock lock(mutex_);
    return to_texts(std::exchange(notices_, {}));
  }

  nb::tuple statistics() const {
    const stream::Statistics all = pipeline_.statistics();
    nb::list stages;
    for (const stream::StageStatistics& stage : all.stages) {
      stages.append(nb::make_tuple(to_text(stage.name), stage.frames, stage.mean_latency,
                                   stage.max_latency, stage.mean_batch, stage.mean_queue_depth,
                                   stage.max_queue_depth, stage.drops));
    }
    return nb::make_tuple(all.seconds, all.frames, stages, to_texts(all.failures));
  }

  stream::Pipeline& pipeline() { return pipeline_; }

 private:
  std::function<void(const std::string&)> keep_notice() {
    return [this](const std::string& text) {
      const std::scoped_lock lock(mutex_);
      notices_.push_back(text);
    };
  }

  std::mutex mutex_;
  std::vector<std::string> notices_;
  stream::Pipeline pipeline_{keep_notice()};
};

}  // namespace

void bind_stream(nb::module_& module) {
  using nb::arg;
  nb::class_<Preprocessing>(module, "Preprocessing")
      .def_rw("fit", &Preprocessing::fit)
      .def_rw("order", &Preprocessing::order)
      .def_rw("scale", &Preprocessing::scale)
      .def_rw("mean", &Preprocessing::mean)
      .def_rw("deviation", &Preprocessing::deviation)
      .def_rw("pad", &Preprocessing::pad)
      .def_rw("crop_fraction", &Preprocessing::crop_fraction)
      .def_rw("width", &Preprocessing::width)
      .def_rw("height", &Preprocessing::height);
  nb::class_<Decoding>(module, "Decoding")
      .def_rw("decoder", &Decoding::decoder)
      .def_rw("score", &Decoding::score)
      .def_rw("iou", &Decoding::iou)
      .def_rw("across_classes", &Decoding::across_classes)
      .def_rw("max_detections", &Decoding::max_detections)
      .def_rw("fractions", &Decoding::fractions)
      .def_rw("background", &Decoding::background)
      .def_rw("labels", &Decoding::labels);
  nb::class_<Recipe>(module, "Recipe")
      .def_rw("preprocessing", &Recipe::preprocessing)
      .def_rw("decoding", &Recipe::decoding);
  module.def(
      "recipe",
      [](const std::optional<std::string>& name) { return name ? preset(*name) : Recipe(); },
      arg("preset").none());
  module.def("read_labels", [](nb::handle path, const std::string& encoding) {
    return read_labels(from_text(path), encoding);
  });

  module.def("public_name",
             [](nb::handle path) { return to_text(stream::public_name(from_text(path))); });

  nb::class_<Picture>(module, "Picture").def("to_rgb", rgb_array);
  module.def("read_picture", [](nb::handle path) {
    const std::string text = from_text(path);
    Picture picture;
    without_gil([&] { picture = stream::read_any_picture(text); });
    return picture;
  });

  nb::class_<OpaqueTensor>(module, "GpuTensor", "An input for an engine on the same WebGPU device.")
      .def("__array__",
           [](const OpaqueTensor&, const nb::args&, const nb::kwargs&) {
             throw nb::type_error(
                 "only an engine can read a GpuTensor. For an array, use a Preprocessor of an "
                 "engine on the CPU");
           })
      .def_prop_ro("shape", [](const OpaqueTensor& self) {
        const Shape& shape = self.tensor.shape();
        return nb::tuple(nb::cast(std::vector<int64_t>(shape.begin(), shape.end())));
      });
  nb::class_<BoundPreprocessor>(module, "Preprocessor")
      .def(nb::init<nb::handle, const Recipe&, const std::string&>(), arg("engine").none(),
           arg("recipe"), arg("input"))
      .def("run", &BoundPreprocessor::run)
      .def("placement", &BoundPreprocessor::placement);

  nb::class_<BoundDetector>(module, "Detector")
      .def(nb::init<nb::handle, const nb::list&, const Recipe&, int64_t, std::optional<double>, int,
                    double, nb::handle, nb::handle>(),
           arg("engine"), arg("sources"), arg("recipe"), arg("loop"), arg("reconnect").none(),
           arg("batch"), arg("wait"), arg("jsonl"), arg("annotate"))
      .def(nb::init<nb::handle, const nb::list&, int, const std::string&>(), arg("path"),
           arg("stages"), arg("threads"), arg("encoding"))
      .def("receive", &BoundDetector::receive)
      .def("take_notices", &BoundDetector::take_notices)
      .def("statistics", &BoundDetector::statistics)
      .def("stop", [](BoundDetector& self) { self.pipeline().stop(); })
      .def("is_done", [](BoundDetector& self) { return self.pipeline().is_done(); });
}

}  // namespace ferrule::python
