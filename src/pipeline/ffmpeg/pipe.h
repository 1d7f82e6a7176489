#pragma once

#include <functional>

#include "base/os/file.h"
#include "pipeline/ffmpeg/library.h"

namespace ferrule::stream::FERRULE_FFMPEG {

/// Reads a pipe for FFmpeg, whose own reading of a pipe cannot be interrupted.
class PipeInput {
 public:
  PipeInput(const std::string& path, std::function<bool()> is_interrupted);
  PipeInput(const PipeInput&) = delete;
  PipeInput& operator=(const PipeInput&) = delete;

  AVIOContext* context() const { return context_.get(); }

 private:
  int read_some(uint8_t* buffer, int size) const;

  std::function<bool()> is_interrupted_;
  CustomInput context_;
  os::File file_;
};

}  // namespace ferrule::stream::FERRULE_FFMPEG
