#include "pipeline/outputs/overwriting.h"

#include <algorithm>

#include "base/check.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/os/folders.h"
#include "engine/file/source.h"
#include "formats/onnx/external_data.h"
#include "importers/paddlejs/reader.h"
#include "pipeline/outputs/drawn_mark.h"
#include "pipeline/pictures/picture_formats.h"
#include "pipeline/sources/addresses.h"
#include "pipeline/sources/file_peek.h"

namespace ferrule::stream {
namespace {

using namespace std::string_view_literals;

struct KindSignature {
  size_t offset;
  std::string_view magic;
  FileKind kind;
};

/// The first that matches counts.
constexpr KindSignature kKindSignatures[] = {
    {0, "\211Ferrule", FileKind::Engine},
    {0, "\x93NUMPY", FileKind::Arrays},
    {0, "GGUF", FileKind::OtherModel},
    {4, "TFL3", FileKind::OtherModel},
    {4, "ORTM", FileKind::OtherModel},
    {8, "{\"", FileKind::OtherModel},  // safetensors
    {0, "\x89HDF", FileKind::OtherModel},
    {1, "trt", FileKind::OtherModel},
    {4, "ftyp", FileKind::Video},
    {4, "moov", FileKind::Video},
    {4, "mdat", FileKind::Video},
    {0, "\x1a\x45\xdf\xa3", FileKind::Video},  // Matroska and WebM
    {8, "AVI ", FileKind::Video},
    {0, "FLV\1", FileKind::Video},
    {0, "OggS", FileKind::Video},
    {0, "\x30\x26\xb2\x75", FileKind::Video},  // ASF
    {0, "\0\0\1\xba"sv, FileKind::Video},      // MPEG program stream
    {0, "\x47\x40", FileKind::Video},          // MPEG transport stream
};

/// These formats have a text header, and their data may look like text too.
constexpr KindSignature kTextSignatures[] = {
    {0, "YUV4MPEG2", FileKind::Video}, {0, "P2\n", FileKind::Picture},
    {0, "P3\n", FileKind::Picture},    {0, "P5\n", FileKind::Picture},
    {0, "P6\n", FileKind::Picture},
};

const KindSignature* find_signature(std::span<const KindSignature> all, std::string_view start) {
  const auto found = std::ranges::find_if(all, [&](const KindSignature& each) {
    return each.offset < start.size() && start.substr(each.offset).starts_with(each.magic);
  });
  return found == all.end() ? nullptr : &*found;
}

/// Exporters write the IR version first, and then another field of ModelProto. That tells a model
/// from a TensorProto, whose second field is a size or a type.
bool starts_as_onnx(std::string_view start) {
  constexpr int kPlausibleVersions = 100;
  constexpr std::string_view kNextTags = "\x12\x1a\x22\x28\x32\x3a\x42\x72";
  return start.size() > 2 && start[0] == '\x08' &&
         static_cast<unsigned char>(start[1]) <= kPlausibleVersions &&
         kNextTags.find(start[2]) != std::string_view::npos;
}

bool is_model_in_text(std::string_view start) {
  // JSON keys of Paddle.js, TensorFlow.js, XGBoost, LightGBM and CatBoost.
  constexpr std::string_view kKeys[] = {R"("ops":)",     R"("vars":)",      R"("modelTopology":)",
                                        R"("learner":)", R"("tree_info":)", R"("features_info":)"};
  // Without white space: ONNX's three text formats, LightGBM, LIBSVM, TensorFlow and Darknet.
  constexpr std::string_view kStarts[] = {
      R"({"ir_version":)", R"({"irVersion":)", "ir_version:", "<ir_version:",
      "treeversion=",      "svm_type",         "node{name:",  "[net]"};
  // PMML and OpenVINO.
  constexpr std::string_view kRoots[] = {"<PMML", "<netname="};
  std::string dense(start);
  std::erase_if(dense, [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); });
  const auto holds = [&](std::string_view part) { return dense.find(part) != std::string::npos; };
  const auto starts = [&](std::string_view part) { return dense.starts_with(part); };
  if (paddlejs::is_json(bytes_of(start)) && std::ranges::any_of(kKeys, holds)) return true;
  if (starts("<?xml")) dense.erase(0, dense.find('>') + 1);
  return std::ranges::any_of(kStarts, starts) || std::ranges::any_of(kRoots, starts);
}

FileKind kind_of_start(std::string_view start) {
  if (const KindSignature* found = find_signature(kTextSignatures, start)) return found->kind;
  const bool is_utf16 = start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff");
  if (is_utf16 || std::ranges::none_of(start, [](unsigned char c) { return c < '\t'; })) {
    return is_model_in_text(start) ? FileKind::OtherModel : FileKind::Text;
  }
  if (starts_as_onnx(start)) return FileKind::Onnx;
  if (const KindSignature* found = find_signature(kKindSignatures, start)) return found->kind;
  if (start.starts_with("PK\3\4")) {
    // The name of the archive's first file is near its start.
    const std::string_view first = start.substr(0, 1024);
    if (first.find(".pkl") != std::string_view::npos) return FileKind::OtherModel;
    if (first.find(".npy") != std::string_view::npos) return FileKind::Arrays;
  }
  return FileKind::Unknown;
}

}  // namespace

FileKind kind_of_file(const std::string& path) {
  const std::optional<os::FileStatus> status = os::regular_file_status(path);
  if (!status || status->version.size == 0) return FileKind::None;
  const std::string start = FilePeek(path).text(0, size_t{1} << 16);
  if (start.empty()) return FileKind::Unknown;
  if (start.starts_with(R"({"source": )")) return FileKind::Text;
  const FileKind kind = kind_of_start(start);
  if (kind == FileKind::Onnx || kind == FileKind::Engine) return kind;
  if (picture_format(path) != PictureFormat::None) return FileKind::Picture;
  // A playlist is text, and many kinds of video have no signature.
  const bool may_be_video = kind == FileKind::Text || kind == FileKind::Unknown;
  return may_be_video && is_video_extension(extension_of(path)) ? FileKind::Video : kind;
}

std::string_view describe(FileKind kind) {
  switch (kind) {
    case FileKind::None:
      return "nothing";
    case FileKind::Text:
      return "text";
    case FileKind::Onnx:
      return "an ONNX model";
    case FileKind::Engine:
      return "an engine";
    case FileKind::OtherModel:
      return "a model";
    case FileKind::Arrays:
      return "a file of NumPy arrays";
    case FileKind::Picture:
      return "a picture";
    case FileKind::Video:
      return "a video";
    default:
      return "binary data, such as a model's weights";
  }
}

bool may_replace(const std::string& path, OutputKind output) {
  switch (kind_of_file(path)) {
    case FileKind::None:
      return true;
    case FileKind::Text:
      return output == OutputKind::Records;
    case FileKind::Picture:
    case FileKind::Video:
    case FileKind::Unknown:  // FFmpeg writes more containers than there are signatures for.
      return output == OutputKind::Drawing && has_drawn_mark(path);
    default:
      return false;
  }
}

void refuse_other_kind(const std::string& path, OutputKind output) {
  if (may_replace(path, output)) return;
  const FileKind kind = kind_of_file(path);
  const bool is_original =
      output == OutputKind::Drawing && (kind == FileKind::Picture || kind == FileKind::Video);
  fail(
      "{} is {}{}, and would be written over{}. Choose another path for the results, or remove "
      "that "
      "file first",
      path, describe(kind), is_original ? " without Ferrule's mark" : "",
      output == OutputKind::Records ? " by a file of another kind" : "");
}

ModelParts parts_of(const std::string& model) {
  ModelParts parts;
  const auto note = [&](const std::string& name) {
    const std::string path = folder_of(model) + "/" + name;
    if (parts.weights.empty() || parts.weights.back() != path) parts.weights.push_back(path);
  };
  // Paddle.js finds its files by their sizes.
  const onnx::ExternalFiles files(model);
  const auto find_file = [&](const std::string& name) {
    note(name);
    return files.try_open(name);
  };
  // The ONNX reader does not touch weights, so one block of unused memory can stand in for all.
  Bytes unused;
  const auto resolve = [&](const onnx::Location& location) {
    note(location.file);
    if (location.length > unused.span.size()) {
      unused.owner = allocate(location.length);
      unused.span = {static_cast<const std::byte*>(unused.owner.get()), location.length};
    }
    return ir::Constant::Stored{unused.span.first(location.length), unused.owner};
  };
  try {
    // Reading a pipe here would consume the model.
    if (!os::is_regular_file(model)) return parts;
    constexpr size_t kStart = 1 << 16;
    parts.is_json = paddlejs::is_json(bytes_of(FilePeek(model).text(0, kStart)));
    const engine::Source source(model, {.find_file = find_file, .resolve = resolve});
  } catch (const std::runtime_error&) {
    return parts;  // Whoever opens the model will say what is wrong.
  }
  return parts;
}

}  // namespace ferrule::stream
