#include "stream/addresses.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/check.h"
#include "base/names.h"
#include "image/files.h"

namespace ferrule::stream {
namespace {

namespace fs = std::filesystem;

/// Where the host starts in an address such as rtsp://host/path; 0 if it is a path.
size_t after_scheme(const std::string& source) {
  const size_t mark = source.find("://");
  return mark != std::string::npos && mark > 0 && source.find('/') > mark ? mark + 3 : 0;
}

}  // namespace

bool is_address(const std::string& source) { return after_scheme(source) > 0; }

SourceKind kind_of(const std::string& source) {
  if (is_address(source)) return SourceKind::Network;
  std::error_code ignored;
  const fs::file_status status = fs::status(source, ignored);
  if (fs::is_directory(status)) return SourceKind::Folder;
  // By name too, as a camera that is unplugged has no file.
  if (source.starts_with("/dev/video") || source.starts_with("/dev/v4l/") ||
      fs::canonical(source, ignored).string().starts_with("/dev/video")) {
    return SourceKind::Camera;
  }
  // What is read from a pipe would be gone.
  if (!fs::is_regular_file(status)) return SourceKind::VideoFile;
  std::array<uint8_t, 4> start{};
  std::ifstream(source, std::ios::binary).read(reinterpret_cast<char*>(start.data()), start.size());
  const std::string extension = extension_of(source);
  const bool is_jpeg_video = extension == ".mjpeg" || extension == ".mjpg";
  return image::is_picture(start) && !is_jpeg_video ? SourceKind::Picture : SourceKind::VideoFile;
}

std::string public_name(const std::string& source) {
  const size_t host = after_scheme(source);
  if (host == 0) return source;
  const size_t at = source.rfind('@', source.find_first_of("/?", host));
  const size_t colon = source.find(':', host);
  return at == std::string::npos || colon > at ? source
                                               : source.substr(0, colon) + source.substr(at);
}

std::string extension_of(const std::string& path) {
  return lower_case(fs::path(path).extension().string());
}

bool is_picture_name(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png";
}

std::vector<std::string> pictures_in(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    std::error_code ignored;
    // macOS leaves a hidden file beside each picture.
    if (is_picture_name(entry->path()) && !entry->path().filename().string().starts_with('.') &&
        !entry->is_directory(ignored)) {
      paths.push_back(entry->path());
    }
  }
  if (error) fail(ErrorKind::File, "cannot read the folder {}: {}", folder, error.message());
  require(!paths.empty(), "the folder {} has no .jpg, .jpeg or .png file", folder);
  std::ranges::sort(paths, [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return paths;
}

bool is_folder_name(const std::string& path) {
  std::error_code ignored;
  return extension_of(path).empty() || fs::is_directory(path, ignored);
}

std::string annotation_path(const std::string& path, const std::vector<std::string>& sources) {
  if (is_folder_name(path) || path.find("{source}") != std::string::npos) return path;
  const auto count = [&](SourceKind kind) { return std::ranges::count(sources, kind, kind_of); };
  const bool has_folders = count(SourceKind::Folder) > 0;
  const bool are_all_pictures =
      count(SourceKind::Folder) + count(SourceKind::Picture) == std::ssize(sources);
  // Pictures may follow each other in one video.
  const bool are_many = is_picture_name(path) ? sources.size() > 1 || has_folders
                                              : sources.size() > 1 && !are_all_pictures;
  return are_many ? std::string(path).insert(path.rfind('.'), "-{source}") : path;
}

void check_not_read(const std::string& output, const std::vector<std::string>& inputs) {
  for (const std::string& input : inputs) {
    std::error_code ignored;
    require(!fs::equivalent(output, input, ignored),
            "{} is read, and would be written over. Choose another path for the results", output);
  }
}

}  // namespace ferrule::stream
