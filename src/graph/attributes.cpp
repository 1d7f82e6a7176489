#include "graph/attributes.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace ferrule::ir {
namespace {

template <class T>
const T& content_of(const Attribute* attribute, std::string_view name, const char* kind) {
  if (attribute == nullptr) fail(ErrorKind::InvalidModel, "the attribute \"{}\" is missing", name);
  const T* content = std::get_if<T>(&attribute->content);
  if (content == nullptr) {
    fail(ErrorKind::InvalidModel, "the attribute \"{}\" must be {}", name, kind);
  }
  return *content;
}

template <class T>
const std::vector<T>& list_of(const Attribute* attribute, std::string_view name, const char* kind) {
  static const std::vector<T> none;
  return attribute == nullptr ? none : content_of<std::vector<T>>(attribute, name, kind);
}

bool same_content(const Attribute::Content& a, const Attribute::Content& b) {
  const auto equal = [&]<class T>(const T& first) {
    if constexpr (std::is_same_v<T, float>) {
      // Compare bits, so that 0 and -0 differ.
      return std::bit_cast<uint32_t>(first) == std::bit_cast<uint32_t>(std::get<T>(b));
    } else if constexpr (std::is_same_v<T, std::vector<float>>) {
      return std::ranges::equal(std::as_bytes(std::span(first)),
                                std::as_bytes(std::span(std::get<T>(b))));
    } else if constexpr (std::is_same_v<T, Fact>) {
      return false;
    } else {
      return first == std::get<T>(b);
    }
  };
  return a.index() == b.index() && std::visit(equal, a);
}

size_t hash_after(size_t earlier, size_t next) { return earlier * 1'000'003 + next; }

template <class T>
size_t hash_of_content(const T& content) {
  if constexpr (std::is_same_v<T, Fact>) {
    return 0;
  } else {
    return std::hash<T>()(content);
  }
}

template <class T>
size_t hash_of_content(const std::vector<T>& list) {
  size_t hash = 0;
  for (const T& item : list) hash = hash_after(hash, hash_of_content(item));
  return hash;
}

}  // namespace

Attributes::Attributes(std::initializer_list<Attribute> attributes) : attributes_(attributes) {}

const Attribute* Attributes::find(std::string_view name) const {
  for (const Attribute& attribute : attributes_) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

int64_t Attributes::integer(std::string_view name) const {
  return content_of<int64_t>(find(name), name, "an integer");
}

int64_t Attributes::integer(std::string_view name, int64_t fallback) const {
  return has(name) ? integer(name) : fallback;
}

bool Attributes::flag(std::string_view name, bool fallback) const {
  const int64_t value = integer(name, fallback ? 1 : 0);
  if (value != 0 && value != 1) {
    fail(ErrorKind::InvalidModel, "the attribute \"{}\" is {}, but must be 0 or 1", name, value);
  }
  return value == 1;
}

float Attributes::real(std::string_view name) const {
  return content_of<float>(find(name), name, "a float");
}

float Attributes::real(std::string_view name, float fallback) const {
  return has(name) ? real(name) : fallback;
}

const std::string& Attributes::text(std::string_view name) const {
  return content_of<std::string>(find(name), name, "a string");
}

std::string Attributes::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? text(name) : std::string(fallback);
}

const ConstantPtr& Attributes::tensor(std::string_view name) const {
  return content_of<ConstantPtr>(find(name), name, "a tensor");
}

const Graph& Attributes::graph(std::string_view name) const {
  return *content_of<GraphPtr>(find(name), name, "a graph");
}

const Fact& Attributes::type(std::string_view name) const {
  return content_of<Fact>(find(name), name, "a type");
}

const std::vector<int64_t>& Attributes::integers(std::string_view name) const {
  return list_of<int64_t>(find(name), name, "a list of integers");
}

const std::vector<float>& Attributes::reals(std::string_view name) const {
  return list_of<float>(find(name), name, "a list of floats");
}

const std::vector<std::string>& Attributes::texts(std::string_view name) const {
  return list_of<std::string>(find(name), name, "a list of strings");
}

size_t Attributes::choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const {
  if (!has(name)) return 0;
  const std::string& chosen = text(name);
  std::string allowed;
  size_t position = 0;
  for (const std::string_view choice : choices) {
    if (choice == chosen) return position;
    allowed += (position++ == 0 ? "" : ", ") + std::string(choice);
  }
  fail(ErrorKind::InvalidModel, "the attribute \"{}\" is \"{}\", but must be one of: {}", name,
       chosen, allowed);
}

void Attributes::set(std::string name, Attribute::Content content) {
  for (Attribute& attribute : attributes_) {
    if (attribute.name == name) {
      attribute = {std::move(name), std::move(content)};
      return;
    }
  }
  attributes_.push_back({std::move(name), std::move(content)});
}

void Attributes::erase(std::string_view name) {
  std::erase_if(attributes_, [&](const Attribute& attribute) { return attribute.name == name; });
}

bool same(const Attributes& a, const Attributes& b) {
  return std::ranges::equal(a.all(), b.all(), [](const Attribute& x, const Attribute& y) {
    return x.name == y.name && same_content(x.content, y.content);
  });
}

size_t hash_of(const Attributes& attributes) {
  size_t hash = 0;
  for (const Attribute& attribute : attributes.all()) {
    hash = hash_after(hash, std::visit([](const auto& content) { return hash_of_content(content); },
                                       attribute.content));
  }
  return hash;
}

}  // namespace ferrule::ir
