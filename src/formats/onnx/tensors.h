// TensorProto and SparseTensorProto.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "formats/onnx/external_data.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/wire.h"

namespace ferrule::onnx {

struct NamedConstant {
  std::string_view name;
  ir::ConstantPtr constant;
  /// The fields that are not interpreted.
  std::string extra;
};

/// Reads the tensors of one file. Errors name the tensor.
class TensorReader {
 public:
  /// `owner` keeps the messages alive; if it is null they must outlive the constants. `options`
  /// must outlive the reader.
  TensorReader(std::shared_ptr<const void> owner, const ReadOptions& options)
      : owner_(std::move(owner)),
        options_(options),
        files_(options.path, options.find_file, options.open_file) {}

  NamedConstant dense(std::string_view message);
  /// Reads a sparse tensor into a dense constant.
  NamedConstant sparse(std::string_view message);

 private:
  struct Parts;
  ir::ConstantPtr decode(const Parts& parts);
  ir::ConstantPtr external(const Parts& parts, DataType type, uint64_t size);

  std::shared_ptr<const void> owner_;
  const ReadOptions& options_;
  ExternalFiles files_;
  uint64_t densified_bytes_ = 0;
  /// Keyed by file and offset, so that a constant that was shared when written is shared again.
  std::map<std::pair<std::string, uint64_t>, ir::ConstantPtr> external_;
};

/// A tensor's type and shape, and its elements or, if `location` is given, where they are.
Message write_tensor(const ir::ConstantPtr& constant, const Location* location = nullptr);

}  // namespace ferrule::onnx
