#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "ferrule/picture.h"
#include "pipeline/picture_formats.h"

namespace ferrule::stream {

/// A picture file of any format. Only a TIFF has more than one page.
class PictureFile {
 public:
  explicit PictureFile(std::string path);

  size_t pages() const { return std::max<size_t>(directories_.size(), 1); }
  /// As a viewer shows it: with its orientation, and on white. Errors name the file. Each page
  /// can be read once.
  Picture read(size_t page);

 private:
  Picture read_through_ffmpeg(size_t page);

  std::string path_;
  PictureFormat format_;
  /// Where a TIFF describes each page.
  std::vector<uint32_t> directories_;
  /// The file, once it has been needed.
  std::string content_;
};

}  // namespace ferrule::stream
