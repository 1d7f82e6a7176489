#include "formats/onnx/data_files.h"

#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include "base/check.h"
#include "base/os/folders.h"
#include "base/os/system.h"
#include "base/read_only_file.h"

namespace ferrule::onnx {
namespace {

constexpr std::string_view kDataSuffix = ".data";
constexpr size_t kIdDigits = 12;

std::vector<std::string> files_beside(const std::string& path) {
  std::vector<std::string> files;
  const std::string folder = folder_of(path);
  std::error_code ignored;
  for (const std::string& name : os::names_in(folder, ignored)) {
    if (std::string file = fmt::format("{}/{}", folder, name); os::is_regular_file(file)) {
      files.push_back(std::move(file));
    }
  }
  return files;
}

bool is_unique_data_name(std::string_view name, const std::string& model_name) {
  const size_t start = model_name.size() + 1;
  return name.size() == start + kIdDigits + kDataSuffix.size() &&
         name.starts_with(model_name + ".") && name.ends_with(kDataSuffix) &&
         name.find_first_not_of("0123456789abcdef", start) == start + kIdDigits;
}

/// The final name that an AtomicFile's temporary file was meant to get. Empty for any other file.
std::string_view target_of_temporary(std::string_view name) {
  constexpr std::string_view kPrefix = ".ferrule-";
  constexpr std::string_view kSuffix = ".tmp";
  if (!name.starts_with(kPrefix) || !name.ends_with(kSuffix)) return {};
  name.remove_prefix(kPrefix.size());
  name.remove_suffix(kSuffix.size());
  // The name starts with a process ID and a counter.
  for (int part = 0; part < 2; ++part) name.remove_prefix(name.find('-') + 1);
  return name;
}

bool may_be_a_model(const std::string& path, const ReadOnlyFile& file) {
  // Every exporter writes the IR version first, which is field 1.
  constexpr std::byte kFirstTag{0x08};
  std::array<std::byte, 1> first{};
  return file.size() <= INT32_MAX && file.read_at(0, first) == 1 &&
         (first[0] == kFirstTag || path.ends_with(".onnx"));
}

/// Whether `name` occurs in the file as a protobuf string, or as the end of a path. A byte search
/// also works for models that Ferrule cannot parse.
bool holds_file_name(const ReadOnlyFile& file, const std::string& name) {
  constexpr size_t kPiece = size_t{1} << 20;
  const auto end_of_length = static_cast<char>(name.size() < 128 ? name.size() : name.size() >> 7);
  // Chunks overlap, so that some chunk holds the whole name and the byte before it.
  std::vector<std::byte> buffer(kPiece + name.size());
  for (uint64_t offset = 0; offset < file.size(); offset += kPiece) {
    const std::string_view text = as_text(std::span(buffer).first(file.read_at(offset, buffer)));
    for (size_t at = text.find(name, 1); at != std::string::npos; at = text.find(name, at + 1)) {
      const char before = text[at - 1];
      if (before == end_of_length || os::kSeparators.find(before) != std::string::npos) return true;
    }
  }
  return false;
}

}  // namespace

std::string usual_data_path(const std::string& model_path) {
  return model_path + std::string(kDataSuffix);
}

std::string unique_data_path(const std::string& model_path) {
  std::random_device random;
  std::uniform_int_distribution<uint64_t> ids(0, (uint64_t{1} << (4 * kIdDigits)) - 1);
  return fmt::format("{}.{:0{}x}{}", model_path, ids(random), kIdDigits, kDataSuffix);
}

bool has_unique_data_files(const std::string& model_path) {
  const std::string model_name(file_name_of(model_path));
  return std::ranges::any_of(files_beside(model_path), [&](const std::string& path) {
    return is_unique_data_name(file_name_of(path), model_name);
  });
}

bool is_named_by_a_model(const std::string& data_path) {
  const std::string name(file_name_of(data_path));
  return std::ranges::any_of(files_beside(data_path), [&](const std::string& path) {
    if (!target_of_temporary(file_name_of(path)).empty()) return false;
    try {
      const ReadOnlyFile file(path);
      return may_be_a_model(path, file) && holds_file_name(file, name);
    } catch (const Error&) {
      // A model that cannot be read may still need the data file.
      return path.ends_with(".onnx");
    }
  });
}

void remove_unused_data_files(const std::string& model_path) {
  const std::string model_name(file_name_of(model_path));
  for (const std::string& path : files_beside(model_path)) {
    const std::string_view name = file_name_of(path);
    const std::string_view target = target_of_temporary(name);
    if (target == model_name || target == usual_data_path(model_name) ||
        is_unique_data_name(target, model_name) ||
        (is_unique_data_name(name, model_name) && !is_named_by_a_model(path))) {
      os::try_remove_file(path);
    }
  }
}

}  // namespace ferrule::onnx
