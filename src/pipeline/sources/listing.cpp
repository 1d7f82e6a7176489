#include "pipeline/sources/listing.h"

#include <algorithm>

#include "base/check.h"
#include "base/os/folders.h"
#include "base/os/paths.h"
#include "pipeline/pictures/picture_formats.h"

namespace ferrule::stream {
namespace {

std::vector<std::string> names_in(const std::string& folder) {
  std::error_code error;
  std::vector<std::string> names = os::names_in(folder, error);
  if (error) fail(ErrorKind::File, "cannot read the folder {}: {}", folder, error.message());
  std::ranges::sort(names, os::is_naturally_before);
  return names;
}

Listing list_folder(const GivenSource& folder) {
  Listing listing;
  const bool is_named = !folder.name.empty();
  for (const std::string& name : names_in(folder.address)) {
    // These are macOS's AppleDouble files, which hold another file's attributes.
    if (name.starts_with("._")) continue;
    const std::string path = os::joined_path(folder.address, name);
    const bool is_folder = os::is_folder(path);
    const PictureFormat format = picture_format(path);
    // Go by the extension too, so that a damaged picture is reported and not skipped.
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
  if (const auto status = os::regular_file_status(path)) identities_.insert(status->id);
}

void FilesRead::refuse(const std::string& output) const {
  const auto status = os::regular_file_status(output);
  const std::scoped_lock lock(mutex_);
  require(!status || !identities_.contains(status->id),
          "{} is read, and would be written over. Choose another path for the results", output);
}

void Roster::enter(std::span<Listed* const> sources) {
  const std::scoped_lock lock(mutex_);
  // Names that the user chose are entered first and numbered names last, so that a generated name
  // never displaces a real one.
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
