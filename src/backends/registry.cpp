#include "backends/registry.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "base/names.h"

namespace ferrule::backends {
namespace {

std::map<std::string_view, Definition>& definitions() {
  static std::map<std::string_view, Definition> registered;
  return registered;
}

std::optional<int> parse_index(std::string_view text) {
  int index = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), index);
  const bool is_whole = error == std::errc() && stop == text.data() + text.size();
  return is_whole && index >= 0 ? std::optional(index) : std::nullopt;
}

}  // namespace

bool Definition::supports(Precision precision) const {
  return std::ranges::find(precisions, precision) != precisions.end();
}

Registration::Registration(Definition definition) {
  const std::string_view name = definition.name;
  definitions().emplace(name, std::move(definition));
}

DeviceId find_device(std::string_view name) {
  const size_t colon = name.find(':');
  if (const auto found = definitions().find(name.substr(0, colon)); found != definitions().end()) {
    if (colon == std::string_view::npos) return {found->second, 0};
    const std::optional<int> index = parse_index(name.substr(colon + 1));
    if (index && found->second.is_gpu) return {found->second, *index};
  }
  std::vector<std::string> choices;
  for (const auto& [known, definition] : definitions()) {
    choices.emplace_back(known);
    if (definition.is_gpu) choices.push_back(fmt::format("{}:N", known));
  }
  fail(ErrorKind::Unsupported, R"(there is no device "{}". Use {})", name, one_of(choices));
}

}  // namespace ferrule::backends
