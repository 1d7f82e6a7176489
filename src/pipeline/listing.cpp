#include "pipeline/listing.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/check.h"
#include "pipeline/picture_formats.h"

namespace ferrule::stream {
namespace {

std::optional<std::pair<uint64_t, uint64_t>> identity_of(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error) fail(ErrorKind::File, "cannot read the folder {}: {}", folder, error.message());
  std::ranges::sort(names, [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return names;
}

Listing list_folder(const GivenSource& folder) {
  Listing listing;
  const bool is_named = !folder.name.empty();
  for (const std::string& name : names_in(folder.address)) {
    // macOS keeps each file's attributes in one of these.
    if (name.starts_with("._")) continue;
    const std::string path = std::filesystem::path(folder.address) / name;
    std::error_code ignored;
    const bool is_folder = std::filesystem::is_directory(path, ignored);
    const PictureFormat format = picture_format(path);
    // By its name too, so that one that is damaged is reported.
    const bool is_picture = !is_folder && (format != PictureFormat::None || is_picture_name(name));
    const bool is_hidden = name.starts_with('.');
    if (is_picture && !is_hidden) {
      listing.sources.push_back(
          {.address = path,
           .kind = format == PictureFormat::Animation ? SourceKind::VideoFile : SourceKind::Picture,
           .name = is_named ? folder.name + "/" + name : path,
           .is_named = is_named,
           .is_from_folder = true});
    } else if (is_picture ||
               (!is_hidden && (is_folder || is_video_extension(extension_of(name))))) {
      listing.passed_over.push_back(name);
    }
  }
  require(!listing.sources.empty(),
          "the folder {} has no pictures. Give videos and subfolders by their own names",
          folder.address);
  return listing;
}

}  // namespace

std::string Listed::description() const {
  return is_named ? fmt::format("{} ({})", name, public_name(address)) : name;
}

Listing list_source(const GivenSource& given) {
  const SourceKind kind = kind_of(given.address);
  if (kind == SourceKind::Folder) return list_folder(given);
  const bool is_named = !given.name.empty();
  Listing listing;
  listing.sources.push_back(
      {given.address, kind, is_named ? given.name : public_name(given.address), is_named});
  return listing;
}

void FilesRead::add(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  if (const auto identity = identity_of(path)) identities_.insert(*identity);
}

void FilesRead::refuse(const std::string& output) const {
  const auto identity = identity_of(output);
  const std::scoped_lock lock(mutex_);
  require(!identity || !identities_.contains(*identity),
          "{} is read, and would be written over. Choose another path for the results", output);
}

void Roster::enter(std::span<Listed* const> sources) {
  const std::scoped_lock lock(mutex_);
  // The user's names go first and the numbered ones last, so that no other can take one's place.
  for (const Listed* source : sources) {
    files_->add(source->address);
    require(!source->is_named || names_.emplace(source->name, 1).second,
            "two sources are called \"{}\". Give each a name of its own", source->name);
  }
  std::vector<Listed*> repeated;
  for (Listed* source : sources) {
    if (!source->is_named && !names_.emplace(source->name, 1).second) repeated.push_back(source);
  }
  for (Listed* source : repeated) {
    const std::string shared = source->name;
    while (!names_.emplace(source->name, 1).second) {
      source->name = fmt::format("{}#{}", shared, ++names_[shared]);
    }
  }
}

}  // namespace ferrule::stream
