// Reading and writing video. FFmpeg does it, and is loaded when it is first needed.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "ferrule/picture.h"
#include "ferrule/tensor.h"
#include "stream/addresses.h"

namespace ferrule::stream {

/// Throws an Unsupported error, with the remedy, if FFmpeg cannot be had.
void load_ffmpeg();

class VideoReader {
 public:
  struct Timed {
    Picture picture;
    /// In seconds, from wherever the source starts counting; empty if it does not say.
    std::optional<double> time;
  };

  virtual ~VideoReader() = default;

  /// Empty at the end. Throws if the source is lost, or if it was interrupted.
  virtual std::optional<Timed> read() = 0;

  bool is_live = false;
  double frame_rate = 0;
  /// Why some of what was read may be wrong or missing; empty if nothing is known to be.
  std::string damage;
};

/// Waits end early once `is_interrupted` returns true. Errors do not name the source.
std::unique_ptr<VideoReader> open_video(const std::string& source, SourceKind kind, int threads,
                                        std::function<bool()> is_interrupted);

/// The file has ".partial" before its extension until it is finished.
class VideoWriter {
 public:
  virtual ~VideoWriter() = default;

  /// Takes height x width x RGB, and letterboxes it to the first one's size.
  virtual void write(const Tensor& rgb, double timestamp) = 0;
  virtual void finish() = 0;
};

/// Throws if the extension is not that of a video file. Nothing is written before the first frame.
std::unique_ptr<VideoWriter> make_video_writer(const std::string& path, double frame_rate);

}  // namespace ferrule::stream
