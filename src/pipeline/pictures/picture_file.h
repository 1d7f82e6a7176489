#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "ferrule/picture.h"
#include "pipeline/pictures/picture_formats.h"

namespace ferrule::stream {

/// A picture file of any format. Only a TIFF has more than one page.
class PictureFile {
 public:
  explicit PictureFile(std::string path);

  size_t pages() const { return std::max<size_t>(directories_.size(), 1); }
  /// Decodes a page as a viewer shows it: with its orientation, and on white. Errors name the file.
  /// Each page can be read only once.
  Picture read(size_t page);

 private:
  Picture read_through_ffmpeg(size_t page);

  std::string path_;
  PictureFormat format_;
  /// The offset of each TIFF page's directory.
  std::vector<uint32_t> directories_;
  /// The file's bytes, read on first use.
  std::string content_;
};

}  // namespace ferrule::stream
