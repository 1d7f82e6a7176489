#include "base/os/paths.h"

#include <algorithm>

#include "base/names.h"
#include "base/os/folders.h"
#include "base/os/windows/win32.h"

namespace ferrule::os {
namespace {

/// NTFS's alternate data streams stand in for extended attributes.
std::wstring stream_of(const std::string& path, const char* name) {
  return extended_path(path) + L":" + to_utf16(name);
}

/// Removes the digits from the front of the text, and returns them without leading zeros.
std::string_view take_number(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
}

}  // namespace

std::string real_path(const std::string& path, std::error_code& error) {
  const std::wstring extended = extended_path(path);
  error.clear();
  if (is_pipe_name(extended)) return path;
  const Handle file = open_shared(extended, FILE_READ_ATTRIBUTES);
  if (!file) {
    error = last_error();
    return {};
  }
  const std::wstring resolved = filled_text([&](wchar_t* buffer, DWORD size) {
    return GetFinalPathNameByHandleW(file.get(), buffer, size, FILE_NAME_NORMALIZED);
  });
  // Some RAM disks and virtual drives cannot answer.
  std::string real = to_utf8(resolved.empty() ? extended : resolved);
  std::ranges::replace(real, '\\', '/');
  if (real.starts_with("//?/UNC/")) return real.erase(2, 6);
  return real.starts_with("//?/") && real.find(':') == 5 ? real.substr(4) : real;
}

bool is_symbolic_link(const std::string& path) { return !link_target(path).empty(); }

std::error_code write_access_error(const std::string& path) {
  const std::wstring extended = extended_path(path);
  if (is_pipe_name(extended)) return {};
  const DWORD kinds = GetFileAttributesW(extended.c_str());
  if ((kinds & (FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_DIRECTORY)) == FILE_ATTRIBUTE_READONLY) {
    return std::make_error_code(std::errc::permission_denied);
  }
  // For a folder, the same bit is the right to add a file.
  return open_shared(extended, FILE_WRITE_DATA) ? std::error_code() : last_error();
}

bool names_standard_output(const std::string& path) {
  return _stricmp(path.c_str(), "CON") == 0 || _stricmp(path.c_str(), "CONOUT$") == 0;
}

bool names_device(std::string_view file_name) {
  const std::string stem = lower_case(file_name.substr(0, file_name.find('.')));
  const bool is_port = stem.size() == 4 && (stem.starts_with("com") || stem.starts_with("lpt")) &&
                       stem[3] >= '0' && stem[3] <= '9';
  return is_port || stem == "con" || stem == "prn" || stem == "aux" || stem == "nul";
}

bool names_camera(const std::string& /*path*/) { return false; }

// StrCmpLogicalW would give an order that depends on the user's language.
bool is_naturally_before(const std::string& a, const std::string& b) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  std::string_view first = a;
  std::string_view second = b;
  while (!first.empty() && !second.empty()) {
    if (is_digit(first[0]) && is_digit(second[0])) {
      const std::string_view one = take_number(first);
      const std::string_view other = take_number(second);
      if (one != other) return std::pair(one.size(), one) < std::pair(other.size(), other);
    } else if (first[0] == second[0]) {
      first.remove_prefix(1);
      second.remove_prefix(1);
    } else {
      break;
    }
  }
  return first == second ? a < b : first < second;
}

bool has_attribute(const std::string& path, const char* name, std::string_view value) {
  const Handle stream = open_shared(stream_of(path, name), GENERIC_READ);
  std::string found(value.size() + 1, '\0');
  DWORD count = 0;
  return stream && ReadFile(stream.get(), found.data(), found.size(), &count, nullptr) != 0 &&
         found.substr(0, count) == value;
}

void try_set_attribute(const std::string& path, const char* name, std::string_view value) {
  const Handle file = open_shared(extended_path(path), FILE_READ_ATTRIBUTES);
  DWORD abilities = 0;
  if (!file ||
      GetVolumeInformationByHandleW(file.get(), nullptr, 0, nullptr, nullptr, &abilities, nullptr,
                                    0) == 0 ||
      (abilities & FILE_NAMED_STREAMS) == 0) {
    return;
  }
  FILETIME modified{};
  GetFileTime(file.get(), nullptr, nullptr, &modified);
  const Handle stream = open_shared(stream_of(path, name), GENERIC_WRITE, CREATE_ALWAYS, 0);
  if (!stream) return;
  DWORD count = 0;
  WriteFile(stream.get(), value.data(), value.size(), &count, nullptr);
  // A stream shares the file's modification time, which an attribute must leave as it is.
  SetFileTime(stream.get(), nullptr, nullptr, &modified);
}

}  // namespace ferrule::os
