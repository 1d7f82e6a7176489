#include "formats/npy/header.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <set>

#include "base/check.h"
#include "base/shapes.h"

namespace ferrule::npy {
namespace {

class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    Header header;
    std::set<std::string_view> keys;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      keys.insert(key);
      expect(":");
      if (key == "descr") {
        if (accept("["))
          fail(ErrorKind::Unsupported, "it holds records; save each field by itself");
        header.description = quoted();
      } else if (key == "fortran_order") {
        header.fortran_order = accept("True");
        if (!header.fortran_order) expect("False");
      } else {
        check(key == "shape");
        header.shape = sizes();
      }
      accept(",");
    }
    check(keys.size() == 3);
    return header;
  }

 private:
  static void check(bool condition) { require(condition, "its header is damaged"); }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) { check(accept(token)); }

  std::string_view quoted() {
    const bool single = accept("'");
    if (!single) expect("\"");
    const size_t end = rest_.find(single ? '\'' : '"');
    check(end != std::string_view::npos);
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  Shape sizes() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      check(error == std::errc() && size >= 0);
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(size);
      accept("L");  // Python 2 marked long integers so.
      accept(",");
    }
    return shape;
  }

  std::string_view rest_;
};

/// The magic, two bytes of version, and the header's length: 16 bits in version 1, later 32.
size_t preamble_size(int version) { return kMagic.size() + 2 + (version == 1 ? 2 : 4); }

}  // namespace

Header take_header(std::string_view& file) {
  require(file.size() >= preamble_size(2), "it is cut off inside its header");
  const int version = static_cast<unsigned char>(file[kMagic.size()]);
  if (version < 1 || version > 3) {
    fail(ErrorKind::Unsupported, "it is in version {} of NumPy's format; 1 to 3 are supported",
         version);
  }
  uint32_t length = 0;
  std::memcpy(&length, &file[kMagic.size() + 2], version == 1 ? 2 : 4);
  file.remove_prefix(preamble_size(version));
  require(length <= file.size(), "it is cut off inside its header");
  Header header = HeaderParser(file.substr(0, length)).parse();
  file.remove_prefix(length);
  return header;
}

std::string write_header(const Header& header) {
  std::string sizes;
  for (const int64_t size : header.shape)
    sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
  if (header.shape.size() == 1) sizes += ',';
  std::string text =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}", header.description,
                  header.fortran_order ? "True" : "False", sizes);
  // Spaces and a newline bring the elements to an aligned offset.
  constexpr int64_t kDataAlignment = 64;
  const int version = text.size() + kDataAlignment <= UINT16_MAX ? 1 : 2;
  const auto preamble = static_cast<int64_t>(preamble_size(version));
  text.resize(round_up(preamble + std::ssize(text) + 1, kDataAlignment) - preamble, ' ');
  text.back() = '\n';
  const auto length = static_cast<uint32_t>(text.size());
  std::string result = std::string(kMagic) + static_cast<char>(version) + '\0';
  result.append(reinterpret_cast<const char*>(&length), version == 1 ? 2 : 4);
  return result + text;
}

}  // namespace ferrule::npy
