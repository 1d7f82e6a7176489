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

std::string without_login_password(const std::string& address) {
  const size_t host = after_scheme(address);
  const size_t path = address.find_first_of("/?#", host);
  const size_t colon = address.find(':', host);
  if (colon >= path || address[host] == '[') return address;
  // What is not a port is a password, even if people leave a slash in it as it is.
  const bool is_port = address.find_first_not_of("0123456789", colon + 1) == path;
  size_t at = address.rfind('@', path);
  if (at == std::string::npos && !is_port) at = address.rfind('@');
  return at == std::string::npos || colon > at ? address
                                               : address.substr(0, colon) + address.substr(at);
}

/// Many cameras take theirs as ?user=me&password=secret.
std::string without_secret_values(std::string address) {
  constexpr std::string_view kEndings[] = {"password",   "passwd", "pass",     "pwd",
                                           "passphrase", "token",  "secret",   "key",
                                           "auth",       "sig",    "signature"};
  for (size_t at = 0; (at = address.find('=', at)) != std::string::npos;) {
    const std::string before = lower_case(address.substr(0, at++));
    if (std::ranges::any_of(kEndings, [&](auto ending) { return before.ends_with(ending); })) {
      address.erase(at, address.find('&', at) - at);
    }
  }
  return address;
}

}  // namespace

bool is_address(const std::string& source) { return after_scheme(source) > 0; }

SourceKind kind_of(const std::string& source) {
  if (const std::string path = local_path(source); path != source) return kind_of(path);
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

std::string local_path(const std::string& source) {
  constexpr std::string_view kScheme = "file://";
  return source.starts_with(kScheme) ? source.substr(kScheme.size()) : source;
}

std::string public_name(const std::string& source) {
  return is_address(source) ? without_secret_values(without_login_password(source)) : source;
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

std::string partial_name(std::string video) { return video.insert(video.rfind('.'), ".partial"); }

bool is_standard_output(const std::string& path) {
  return path == "-" || path == "/dev/stdout" || path == "/dev/fd/1";
}

}  // namespace ferrule::stream
