#include "core/pictures.h"

#include <set>
#include <utility>

#include "base/check.h"
#include "base/names.h"
#include "core/host.h"

namespace ferrule::web {
namespace {

/// Takes a user's options one at a time, so that a mistyped or misspelt one is named.
class Options {
 public:
  explicit Options(Json given) : left_(std::move(given)) {}

  template <class T>
  void take(const char* name, T& to) {
    names_.emplace_back(name);
    if (!left_.contains(name)) return;
    const Json& given = left_.at(name);
    bool fits = true;
    try {
      given.get_to(to);
      // The conversion drops fractions, and the end of a list that is too long.
      fits = std::is_same_v<T, int> ? Json(to) == given : Json(to).size() == given.size();
    } catch (const Json::exception&) {
      fits = false;
    }
    require(fits, "the option {} cannot be {}", name, given.dump());
    left_.erase(name);
  }

  Recipe take_preset() {
    std::string name;
    take("preset", name);
    return name.empty() ? Recipe() : preset(name);
  }

  void refuse_others() const {
    if (!left_.empty()) choose_name("option", left_.begin().key(), names_);
  }

 private:
  Json left_;
  std::vector<std::string_view> names_;
};

Preprocessor make_preprocessor(const Engine& engine, Options given) {
  Preprocessing options = given.take_preset().preprocessing;
  std::string input;
  given.take("input", input);
  given.take("fit", options.fit);
  given.take("order", options.order);
  given.take("scale", options.scale);
  given.take("mean", options.mean);
  given.take("deviation", options.deviation);
  given.take("pad", options.pad);
  given.take("cropFraction", options.crop_fraction);
  given.take("width", options.width);
  given.take("height", options.height);
  given.refuse_others();
  return {engine, options, input};
}

Decoding decoding_from(Options given) {
  Decoding options = given.take_preset().decoding;
  given.take("decoder", options.decoder);
  given.take("score", options.score);
  given.take("iou", options.iou);
  given.take("acrossClasses", options.across_classes);
  given.take("maxDetections", options.max_detections);
  given.take("fractions", options.fractions);
  given.take("background", options.background);
  given.take("labels", options.labels);
  given.refuse_others();
  return options;
}

/// Converts RGBA to RGB in place, blending onto white as the file readers do.
void put_on_white(uint8_t* pixels, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const int alpha = pixels[4 * i + 3];
    for (int channel = 0; channel < 3; ++channel) {
      const int value = pixels[4 * i + channel];
      pixels[3 * i + channel] =
          alpha == 255 ? value : (value * alpha + 255 * (255 - alpha) + 127) / 255;
    }
  }
}

/// JavaScript has already checked that the buffer has the right size for tightly packed planes.
Picture picture_from(const Json& json) {
  auto* pixels = static_cast<uint8_t*>(address_from(json.at("address")));
  const auto format = json.at("format").get<std::string>();
  const auto matrix = json.at("matrix").get<std::string>();
  const int width = json.at("width");
  const int height = json.at("height");
  Picture picture{.width = width, .height = height, .planes = {pixels}};
  if (format == "RGBA") put_on_white(pixels, int64_t{width} * height);
  if (format.starts_with("RGB")) {
    picture.strides = {ptrdiff_t{3} * width};
    return picture;
  }
  const ptrdiff_t half = (width + 1) / 2;
  const uint8_t* chroma = pixels + ptrdiff_t{width} * height;
  if (format == "NV12") {
    picture.format = Picture::Format::NV12;
    picture.planes = {pixels, chroma};
    picture.strides = {width, 2 * half};
  } else {
    picture.format = Picture::Format::I420;
    picture.planes = {pixels, chroma, chroma + half * ((height + 1) / 2)};
    picture.strides = {width, half, half};
  }
  constexpr std::string_view kMatrices[] = {"bt601", "bt709", "bt2020"};
  picture.matrix = static_cast<Picture::Matrix>(choose_name("matrix", matrix, kMatrices));
  picture.is_full_range = json.at("fullRange");
  return picture;
}

/// Calls `visit` with the name and the member of each of a placement's fields.
template <class Visit>
void for_each_field(Placement& placement, const Visit& visit) {
  visit("pictureWidth", placement.picture_width);
  visit("pictureHeight", placement.picture_height);
  visit("inputWidth", placement.input_width);
  visit("inputHeight", placement.input_height);
  visit("scaleX", placement.scale_x);
  visit("scaleY", placement.scale_y);
  visit("left", placement.left);
  visit("top", placement.top);
}

/// Sends each notice only once. A module serves one engine, but makes a new decoder whenever the
/// options change, and that would repeat its notices.
void tell_once(const std::string& notice) {
  static std::set<std::string> told;
  if (!told.insert(notice).second) return;
  Json news;
  news["notice"] = notice;
  const std::string text = news.dump();
  ferrule_tell(text.data(), text.size());
}

}  // namespace

Json Pictures::preprocess(const Engine& engine, const Json& request) {
  const Json& options = request.at("options");
  if (!preprocessor_ || options != preprocessing_) {
    preprocessor_ = make_preprocessor(engine, Options(options));
    preprocessing_ = options;
  }
  const Picture picture = picture_from(request.at("picture"));
  result_ = {};
  result_ = preprocessor_->run(picture);
  Json answer;
  answer["tensor"] = value_to_json(result_);
  Placement placement = preprocessor_->placement(picture);
  for_each_field(placement,
                 [&](const char* name, auto value) { answer["placement"][name] = value; });
  return answer;
}

Json Pictures::decode_boxes(const Engine& engine, const Json& request) {
  std::vector<Tensor> outputs;
  for (const Json& output : request.at("outputs")) outputs.push_back(value_from(output).tensor());
  Placement placement;
  for_each_field(placement, [&](const char* name, auto& value) {
    request.at("placement").at(name).get_to(value);
  });
  if (const Json& options = request.at("options"); !decoder_ || options != decoding_) {
    decoder_ = BoxDecoder(engine, decoding_from(Options(options)));
    decoding_ = options;
  }
  Json answer = Json::array();
  for (const Detection& detection : decoder_->run(outputs, placement, tell_once)) {
    Json& entry = answer.emplace_back();
    entry["classId"] = detection.class_id;
    entry["label"] = detection.label;
    entry["score"] = detection.score;
    entry["box"] = detection.box;
  }
  return answer;
}

}  // namespace ferrule::web
