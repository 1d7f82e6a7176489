#include "tools/compare/dump.h"

#include <cctype>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/limits.h"
#include "base/os/folders.h"
#include "base/os/paths.h"
#include "base/os/system.h"
#include "base/read_only_file.h"
#include "engine/file/source.h"
#include "formats/npy/npy.h"

namespace ferrule::tools {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kIndexName = "/index.json";

/// A tensor's name as index.json stores it, with invalid UTF-8 replaced.
std::string indexed_name(const std::string& name) {
  return Json::parse(Json(name).dump(-1, ' ', false, Json::error_handler_t::replace));
}

void refuse_foreign_index(const std::string& path) {
  if (!os::is_regular_file(path)) return;
  const Json old =
      Json::parse(std::ifstream(os::path_for_streams(path)), nullptr, /*allow_exceptions=*/false);
  // A file that does not parse may be a damaged index, which dumping again must be able to replace.
  if (old.is_discarded() || (old.contains("version") && old.contains("tensors"))) return;
  fail(ErrorKind::File,
       "{} is not the index of a dump, and would be replaced. Choose another folder", path);
}

}  // namespace

std::string safe_file_stem(const std::string& name, std::set<std::string>& taken) {
  constexpr size_t kLongest = 100;
  std::string base = name.empty() ? "output" : name.substr(0, kLongest);
  if (os::names_device(base)) base.insert(0, "_");
  std::string lower = base;
  for (size_t i = 0; i < base.size(); ++i) {
    const bool is_inner_mark = i > 0 && (base[i] == '.' || base[i] == '-');
    if (std::isalnum(static_cast<unsigned char>(base[i])) == 0 && !is_inner_mark) base[i] = '_';
    lower[i] = static_cast<char>(std::tolower(base[i]));
  }
  std::string suffix;
  for (size_t n = 2; !taken.insert(lower + suffix).second; ++n) suffix = fmt::format("_{}", n);
  return base + suffix;
}

DumpSize dump(const Run& run, const Values& inputs, const std::string& folder) {
  refuse_foreign_index(folder + kIndexName);
  DumpSize size;
  Json tensors = Json::array();
  std::set<std::string> taken;
  std::set<std::string> saved;
  const auto save = [&](const std::string& name, const Value& value) {
    if (!value.is_tensor() || !saved.insert(name).second) return;
    const Tensor& tensor = value.tensor();
    const std::string file =
        safe_file_stem(fmt::format("{:04}_{}", size.tensors, name), taken) + ".npy";
    npy::save_npy(tensor, folder + "/" + file);
    size = {size.tensors + 1, size.bytes + tensor.byte_size()};
    Json& entry = tensors.emplace_back();
    entry["name"] = name;
    entry["file"] = file;
    entry["type"] = to_string(tensor.type());
    entry["shape"] = std::vector(tensor.shape().begin(), tensor.shape().end());
    const ir::Variable* variable = run.graph().find(name);
    const ir::Node* node = variable == nullptr ? nullptr : variable->producer();
    entry["node"] = node == nullptr ? Json() : Json(node->name);
    entry["operator"] = node == nullptr ? Json() : Json(node->op_type);
  };
  const auto write_index = [&] {
    if (size.tensors == 0) return;
    const Json index{{"version", 1}, {"tensors", tensors}};
    write_file(folder + kIndexName,
               bytes_of(index.dump(1, ' ', false, Json::error_handler_t::replace) + "\n"));
  };
  // Nothing is touched until the inputs have been accepted.
  const auto save_with_inputs = [&](const std::string& name, const Value& value) {
    if (saved.empty()) {
      make_folder(folder);
      os::try_remove_file(folder + kIndexName);
      for (const auto& [input, given] : inputs) save(input, given);
    }
    save(name, value);
  };
  try {
    run.run(inputs, save_with_inputs);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::File) write_index();
    throw;
  }
  write_index();
  return size;
}

bool Dump::is_at(const std::string& path) {
  return (os::is_folder(path) && engine::model_file(path) == path) || path.ends_with(".npz");
}

Dump::Dump(const std::string& path) {
  if (path.ends_with(".npz")) {
    for (const auto& [name, array] : npy::load_npz(path)) arrays_[name] = array;
    return;
  }
  const std::string index_path = path + kIndexName;
  try {
    const Bytes text = read_file(index_path);
    limits::check_json(as_text(text.span));
    const Json index = Json::parse(as_text(text.span));
    require(index.value("version", 1) == 1, "{} is from a later release. Dump the model again",
            index_path);
    for (const Json& entry : index.at("tensors")) {
      const std::string file = entry.at("file");
      require(file.find_first_of(os::kSeparators) == std::string::npos,
              "{} names \"{}\", which is not in its folder", index_path, file);
      paths_[entry.at("name")] = fmt::format("{}/{}", path, file);
    }
  } catch (const Json::exception& error) {
    fail("{} is not the index of a dump: {}. Dump the model again", index_path, error.what());
  }
}

Value Dump::find(const std::string& name) const {
  if (const auto array = arrays_.find(name); array != arrays_.end()) return array->second;
  const auto path = paths_.find(indexed_name(name));
  return path == paths_.end() ? Value() : npy::load_npy(path->second);
}

}  // namespace ferrule::tools
