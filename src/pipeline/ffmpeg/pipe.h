#pragma once

#include <functional>

#include "pipeline/ffmpeg/library.h"

namespace ferrule::stream {

/// Gives FFmpeg what comes through a pipe. Its own reading of one cannot be interrupted.
class PipeInput {
 public:
  PipeInput(const std::string& path, std::function<bool()> is_interrupted);
  PipeInput(const PipeInput&) = delete;
  PipeInput& operator=(const PipeInput&) = delete;
  ~PipeInput();

  AVIOContext* context() const { return context_.get(); }

 private:
  int read_some(uint8_t* buffer, int size) const;

  std::function<bool()> is_interrupted_;
  CustomInput context_;
  int descriptor_;
};

}  // namespace ferrule::stream
