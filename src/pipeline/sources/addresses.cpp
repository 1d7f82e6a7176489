#include "pipeline/sources/addresses.h"

#include <algorithm>
#include <cctype>

#include "base/check.h"
#include "base/names.h"
#include "base/os/folders.h"
#include "base/os/paths.h"
#include "base/os/system.h"
#include "ops/text/unicode.h"
#include "pipeline/pictures/picture_formats.h"

namespace ferrule::stream {
namespace {

constexpr size_t kNowhere = std::string::npos;

/// Where the host starts in an address such as rtsp://host/path; 0 if it is a path.
size_t after_scheme(const std::string& source) {
  const size_t mark = source.find("://");
  if (os::starts_with_drive(source)) return 0;
  return mark != kNowhere && mark > 0 && source.find('/') > mark ? mark + 3 : 0;
}

/// Whether the text is just a host name or IP address, with or without a port.
bool is_host(std::string_view text) {
  const size_t colon = text.find(':', text.starts_with('[') ? text.find(']') : 0);
  const std::string_view port = colon == kNowhere ? "" : text.substr(colon + 1);
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c >= 0x80 || std::string_view(".-_[:%]").find(c) != kNowhere;
  };
  return std::ranges::all_of(text.substr(0, colon), is_allowed) && port.size() <= 5 &&
         port.find_first_not_of("0123456789") == kNowhere;
}

/// The host and port in the text after the scheme; empty if they cannot be told from a secret.
/// People leave slashes in passwords unescaped, so a later "@" may be the end of the login.
std::string_view host_in(std::string_view rest) {
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
  const std::string_view host = authority.substr(authority.rfind('@') + 1);
  const auto later_marks = std::ranges::count(rest.substr(authority.size()), '@');
  if (!is_host(host)) return later_marks == 1 ? host_in(rest.substr(rest.rfind('@') + 1)) : "";
  const bool is_sure = later_marks == 0 || host.find_first_of(".[") != kNowhere ||
                       host.substr(0, host.find(':')) == "localhost";
  return is_sure ? host : "";
}

/// Splits NAME=ADDRESS by its syntax, without checking whether the whole source is a file.
GivenSource split_at_name(const std::string& source) {
  const size_t mark = source.find('=');
  if (mark == kNowhere || source.find(":/") < mark) return {"", source};
  GivenSource parts{source.substr(0, mark), source.substr(mark + 1)};
  const bool is_path = parts.name.empty() || parts.name.find_first_of(os::kSeparators) != kNowhere;
  if (parts.address.empty() || (is_path && !is_address(parts.address))) return {"", source};
  // The "=" may be in the query or the password of an address that lacks its scheme.
  const bool is_in_query = parts.name.find('?') != kNowhere;
  const bool is_in_login = parts.name.find(':') != kNowhere && parts.address.find('@') != kNowhere;
  const bool is_sure = !is_path && (is_address(parts.address) || os::has_entry(parts.address));
  return (is_in_query || is_in_login) && !is_sure ? GivenSource{"", source} : parts;
}

/// Whether the missing part of a path may really be a URL whose scheme is mistyped or left out.
bool may_be_address(std::string_view missing) {
  const size_t slash = missing.find_first_of("/\\");
  const std::string_view first = missing.substr(0, slash);
  const size_t login_end = missing.rfind('@');
  if (missing.find('?') != kNowhere || (login_end != kNowhere && missing.find(':') < login_end))
    return true;
  if (slash == kNowhere) return false;
  const bool is_word = std::ranges::all_of(first, [](unsigned char c) { return std::isalpha(c); });
  return first.find_first_of(".:@") != kNowhere || first == "localhost" ||
         (is_word && missing.substr(slash).starts_with("//"));
}

/// What is safe to show of a path that does not exist, and so may be a mistyped URL with secrets.
std::string public_path(const std::string& path) {
  size_t known = 0;
  for (size_t slash = 0; (slash = path.find_first_of(os::kSeparators, known)) != kNowhere;
       known = slash + 1) {
    if (!os::has_entry(path.substr(0, slash + 1))) break;
  }
  if (!may_be_address(std::string_view(path).substr(known))) return path;
  // A scheme without its colon.
  const size_t word_end = path.find_first_not_of("abcdefghijklmnopqrstuvwxyz", known);
  if (path.compare(word_end, 2, "//") == 0) known = word_end + 2;
  const std::string_view host = host_in(std::string_view(path).substr(known));
  return fmt::format("{}{}{}...", path.substr(0, known), host, host.empty() ? "" : "/");
}

}  // namespace

GivenSource split_source(const std::string& source) {
  if (os::has_entry(source)) return {"", source};
  const auto [name, address] = split_at_name(source);
  return {name, local_path(address)};
}

std::string source_from(const std::string& folder, const std::string& source) {
  if (std::string whole = os::joined_path(folder, source); os::has_entry(whole)) return whole;
  const auto [name, address] = split_at_name(source);
  const std::string place = is_address(address) ? address : os::joined_path(folder, address);
  return name.empty() ? place : name + "=" + place;
}

bool is_address(const std::string& source) { return after_scheme(source) > 0; }

SourceKind kind_of(const std::string& source) {
  if (const std::string path = local_path(source); path != source) return kind_of(path);
  if (is_address(source)) return SourceKind::Network;
  if (os::is_folder(source)) return SourceKind::Folder;
  if (os::names_camera(source)) return SourceKind::Camera;
  const PictureFormat format = picture_format(source);
  return format == PictureFormat::None || format == PictureFormat::Animation ? SourceKind::VideoFile
                                                                             : SourceKind::Picture;
}

std::string local_path(const std::string& source) {
  constexpr std::string_view kScheme = "file://";
  if (!source.starts_with(kScheme)) return source;
  const std::string path = source.substr(kScheme.size());
  // As in file:///C:/clip.mp4.
  return path.starts_with('/') && os::starts_with_drive(path.substr(1)) ? path.substr(1) : path;
}

std::string public_name(const std::string& source) {
  if (const size_t host = after_scheme(source); host > 0) {
    return source.substr(0, host).append(host_in(std::string_view(source).substr(host)));
  }
  const bool is_windows_path =
      os::starts_with_drive(source) || (os::kIsWindows && source.starts_with('\\'));
  if (is_windows_path || os::has_entry(source)) return source;
  // A URL that has lost a slash, as it does in Python's Path, looks like a missing file.
  const size_t mark = source.find(":/");
  return mark == kNowhere ? public_path(source) : public_path(source.substr(0, mark)) + ":/...";
}

void refuse_address(const std::string& output) {
  require(!is_address(output), "results cannot be sent to the address {}. Give a file's path",
          public_name(output));
}

std::string extension_of(const std::string& path) {
  return lower_case(os::parse_path(path).extension().string());
}

std::string without_case(const std::string& name) {
  return ops::in_case(name, ops::LetterCase::Upper, false);
}

bool is_picture_name(const std::string& path) { return is_picture_extension(extension_of(path)); }

bool is_jpeg_or_png_name(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png";
}

std::string partial_name(std::string video) { return video.insert(video.rfind('.'), ".partial"); }

bool is_standard_output(const std::string& path) {
  return path == "-" || os::names_standard_output(path);
}

}  // namespace ferrule::stream
