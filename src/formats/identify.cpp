#include "formats/identify.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/files.h"

namespace ferrule {
namespace {

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view description;
};

constexpr std::string_view kLfsPrefix = "version https://git-lfs";

constexpr auto kSignatures = std::to_array<Signature>({
    {0, kLfsPrefix, "a Git LFS pointer, not the file itself; fetch that with `git lfs pull`"},
    {0, "GGUF", "a GGUF file, for llama.cpp; get or export the model as ONNX"},
    {4, "TFL3", "a TensorFlow Lite model; convert it with tf2onnx"},
    {4, "ORTM", "in ONNX Runtime's own .ort format; use the .onnx file that it was made from"},
    {8, "{\"", "a safetensors file, which holds only weights; export the model as ONNX"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model; convert it with tf2onnx"},
    {0, "ptrt", "a TensorRT engine; use the .onnx file that it was built from"},
    {0, "ftrt", "a TensorRT engine; use the .onnx file that it was built from"},
    {0, "\x1f\x8b", "compressed with gzip; unpack it first"},
    {0,
     "\xfd"
     "7zXZ",
     "compressed with xz; unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"},
    {257, "ustar", "a tar archive; unpack it first"},
    {0, "\xff\xfe{", "JSON in UTF-16; save it as UTF-8"},
    {0, "\x93NUMPY", "a NumPy array (.npy)"},
    {0, "\x89PNG", "a PNG picture"},
    {0, "\xff\xd8\xff", "a JPEG picture"},
});

bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string describe_zip(std::string_view start) {
  if (mentions(start, ".pkl")) {
    return "a PyTorch checkpoint (a zip archive); export the model with torch.onnx.export";
  }
  if (mentions(start, ".npy")) return "a zip archive of NumPy arrays (.npz)";
  return "a zip archive; unpack it first";
}

std::string describe_text(std::string_view start) {
  std::string lower(start.substr(std::min(start.find_first_not_of(" \t\r\n"), start.size())));
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (mentions(lower, "<!doctype html") || mentions(lower, "<html")) {
    return "an HTML page; download the file itself (its raw or \"resolve\" address), not the page "
           "that shows it";
  }
  if (mentions(lower, "ir_version")) {
    return "text, perhaps a model in one of ONNX's text formats; save it in the binary format";
  }
  constexpr size_t kQuoted = 60;
  const size_t end = std::min(kQuoted, start.find_first_of("\r\n"));
  std::string quoted(start.substr(0, end));
  std::erase_if(quoted, [](char c) { return static_cast<unsigned char>(c) >= 0x7f; });
  return "a text file that begins \"" + quoted + "\"";
}

}  // namespace

bool is_lfs_pointer(std::span<const std::byte> bytes) {
  constexpr size_t kLongestPointer = 1024;
  return bytes.size() <= kLongestPointer && as_text(bytes).starts_with(kLfsPrefix);
}

std::optional<std::string> identify_foreign(std::span<const std::byte> bytes) {
  const std::string_view start = as_text(bytes).substr(0, 1024);
  if (start.empty()) return std::nullopt;
  const bool is_text = std::all_of(start.begin(), start.end(), [](char c) {
    return static_cast<unsigned char>(c) >= ' ' || c == '\n' || c == '\r' || c == '\t';
  });
  for (const auto& [offset, magic, description] : kSignatures) {
    if ((offset == 0 || !is_text) && offset < start.size() &&
        start.substr(offset).starts_with(magic)) {
      return std::string(description);
    }
  }
  if (start.starts_with("PK\x03\x04")) return describe_zip(start);
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    return "a Python pickle, such as a PyTorch checkpoint or a scikit-learn model; export the "
           "model "
           "as ONNX";
  }
  if (is_text) return describe_text(start);
  if (start.find_first_not_of('\0') == std::string_view::npos) {
    return "zeros where it begins, as an unfinished download is; download it again";
  }
  return std::nullopt;
}

}  // namespace ferrule
