#include "pipeline/file/yaml_entry.h"

#include <algorithm>
#include <set>

#include "base/check.h"
#include "base/limits.h"
#include "base/names.h"
#include "ferrule/stream.h"
#include "formats/csv/text_stream.h"

namespace ferrule::stream {
namespace {

std::string with_hyphens(std::string key) {
  std::ranges::replace(key, '_', '-');
  return key;
}

}  // namespace

YamlEntry::YamlEntry(const std::string& path, const std::string& encoding) : path_(path) {
  std::string text;
  try {
    text = csv::read_text(path, encoding, limits::kPipelineBytes, "a pipeline file");
  } catch (const Error& error) {
    const std::string_view reason = error.what();
    fail(error.kind(), "{}",
         without_secrets(
             fmt::format("{}{} {}", path, reason.starts_with("line ") ? ',' : ':', reason), path));
  }
  try {
    value_ = std::make_shared<YAML::Node>(YAML::Load(text));
  } catch (const YAML::Exception& error) {
    line_ = std::max(error.mark.line, 0);
    refuse(
        fmt::format("this is not valid YAML ({}). Look for a missing quote or bracket, or a tab, "
                    "here or just above",
                    error.msg));
  }
}

std::string YamlEntry::message(std::string_view reason) const {
  const std::string text = without_secrets(
      fmt::format("{}, line {}{}{}: {}", path_, line_ + 1, key_.empty() ? "" : ": ", key_, reason),
      key_);
  return value_ && value_->IsScalar() ? without_secrets(text, value_->Scalar()) : text;
}

void YamlEntry::refuse(const std::string& reason) const { fail("{}", message(reason)); }

void YamlEntry::blame(FunctionRef<void()> action) const {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(path_ + ", line ")) throw;
    fail(error.kind(), "{}", message(error.what()));
  }
}

std::vector<YamlEntry> YamlEntry::entries() const {
  if (!value_->IsMap()) refuse("there should be names with values here, each as \"name: value\"");
  std::vector<YamlEntry> entries;
  std::set<std::string> seen;
  for (const auto& pair : *value_) {
    entries.push_back({path_, pair.first.Mark().line, pair.first.Scalar(), pair.second});
    if (!pair.first.IsScalar()) entries.back().refuse("a name must be plain text");
    if (!seen.insert(with_hyphens(entries.back().key_)).second)
      entries.back().refuse("it is given twice");
  }
  return entries;
}

void YamlEntry::expect_keys(std::span<const std::string_view> known) const {
  for (const YamlEntry& entry : entries()) {
    entry.blame([&] { choose_name("setting", with_hyphens(entry.key_), known); });
  }
}

std::optional<YamlEntry> YamlEntry::find(std::string_view key) const {
  for (const YamlEntry& entry : entries()) {
    if (with_hyphens(entry.key_) == key) return entry;
  }
  return std::nullopt;
}

YamlEntry YamlEntry::at(std::string_view key) const {
  std::optional<YamlEntry> found = find(key);
  if (!found) refuse(fmt::format("\"{}\" is missing", key));
  return *found;
}

std::string YamlEntry::text() const {
  if (!value_->IsScalar() || value_->Scalar().empty()) {
    refuse(value_->IsMap() ? "it needs a plain value. Put one that starts with { in quotes"
                           : "it needs one value");
  }
  if (value_->Scalar().find('\0') != std::string::npos) refuse("it has a null character");
  return value_->Scalar();
}

std::vector<YamlEntry> YamlEntry::items() const {
  if (!value_->IsSequence()) return {*this};
  if (value_->size() == 0) refuse("the list is empty");
  std::vector<YamlEntry> items;
  for (const YAML::Node& item : *value_) {
    items.push_back({path_, item.IsNull() ? line_ : item.Mark().line, key_, item});
  }
  return items;
}

}  // namespace ferrule::stream
