// Detects a picture's file format, and distinguishes pictures from videos.
#pragma once

#include <string>

namespace ferrule::stream {

enum class PictureFormat {
  None,
  JpegOrPng,
  Bmp,
  Webp,
  Tiff,
  /// AVIF and HEIC.
  Heif,
  /// One of the rarer formats, which is left to FFmpeg to recognise.
  Other,
  /// A camera's raw file. Most start as a TIFF does, with a thumbnail for their first page.
  Raw,
  /// GIF and animated PNG, which are read as video.
  Animation,
};

/// Goes by the file's content, or by its extension for formats that have no reliable signature.
PictureFormat picture_format(const std::string& path);

/// Each takes an extension in lower case, with its dot.
bool is_picture_extension(const std::string& extension);
bool is_video_extension(const std::string& extension);

}  // namespace ferrule::stream
