#include "vision/draw/draw.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

namespace ferrule::image {
namespace {

using Color = std::array<uint8_t, 3>;

constexpr int kGlyphRows = 5;

struct Glyph {
  char letter;
  std::string_view rows;

  int width() const { return static_cast<int>(rows.find(' ')); }
  bool has_dot(int row, int column) const { return rows[row * (width() + 1) + column] == '#'; }
};

constexpr Glyph kGlyphs[] = {
    {'A', ".##. #..# #### #..# #..#"},
    {'B', "###. #..# ###. #..# ###."},
    {'C', ".### #... #... #... .###"},
    {'D', "###. #..# #..# #..# ###."},
    {'E', "#### #... ###. #... ####"},
    {'F', "#### #... ###. #... #..."},
    {'G', ".### #... #.## #..# .###"},
    {'H', "#..# #..# #### #..# #..#"},
    {'I', "### .#. .#. .#. ###"},
    {'J', "...# ...# ...# #..# .##."},
    {'K', "#..# #.#. ##.. #.#. #..#"},
    {'L', "#... #... #... #... ####"},
    {'M', "#...# ##.## #.#.# #...# #...#"},
    {'N', "#..# ##.# #.## #..# #..#"},
    {'O', ".##. #..# #..# #..# .##."},
    {'P', "###. #..# ###. #... #..."},
    {'Q', ".##. #..# #..# #.#. .#.#"},
    {'R', "###. #..# ###. #.#. #..#"},
    {'S', ".### #... .##. ...# ###."},
    {'T', "### .#. .#. .#. .#."},
    {'U', "#..# #..# #..# #..# .##."},
    {'V', "#...# #...# .#.#. .#.#. ..#.."},
    {'W', "#...# #...# #.#.# ##.## #...#"},
    {'X', "#..# #..# .##. #..# #..#"},
    {'Y', "#.# #.# .#. .#. .#."},
    {'Z', "#### ...# .##. #... ####"},
    {'0', "### #.# #.# #.# ###"},
    {'1', ".#. ##. .#. .#. ###"},
    {'2', "### ..# ### #.. ###"},
    {'3', "### ..# .## ..# ###"},
    {'4', "#.# #.# ### ..# ..#"},
    {'5', "### #.. ### ..# ###"},
    {'6', "### #.. ### #.# ###"},
    {'7', "### ..# ..# .#. .#."},
    {'8', "### #.# ### #.# ###"},
    {'9', "### #.# ### ..# ###"},
    {' ', ".. .. .. .. .."},
    {'.', ". . . . #"},
    {',', ". . . # #"},
    {'\'', "# # . . ."},
    {':', ". # . # ."},
    {'-', ".. .. ## .. .."},
    {'_', "... ... ... ... ###"},
    {'/', "..# ..# .#. #.. #.."},
    {'(', ".# #. #. #. .#"},
    {')', "#. .# .# .# #."},
    {'+', "... .#. ### .#. ..."},
};

const Glyph* glyph_of(char letter) {
  const int capital = std::toupper(static_cast<unsigned char>(letter));
  const Glyph* found = std::ranges::find(kGlyphs, capital, &Glyph::letter);
  return found == std::end(kGlyphs) ? nullptr : found;
}

/// Every colour is light enough for black text.
constexpr std::array<Color, 8> kPalette{{{60, 230, 90},
                                         {255, 200, 40},
                                         {70, 200, 255},
                                         {255, 120, 200},
                                         {255, 140, 70},
                                         {190, 160, 255},
                                         {200, 240, 60},
                                         {60, 235, 210}}};

void fill(Tensor& rgb, int64_t left, int64_t top, int64_t right, int64_t bottom, Color color) {
  const int64_t width = rgb.shape()[1];
  uint8_t* pixels = rgb.data<uint8_t>();
  for (int64_t y = std::max<int64_t>(top, 0); y < std::min(bottom, rgb.shape()[0]); ++y) {
    for (int64_t x = std::max<int64_t>(left, 0); x < std::min(right, width); ++x) {
      std::ranges::copy(color, pixels + (y * width + x) * 3);
    }
  }
}

}  // namespace

bool can_draw(std::string_view text) { return std::ranges::all_of(text, glyph_of); }

void draw_box(Tensor& rgb, const Box& box, int kind, std::string_view caption) {
  const Color color = kPalette[static_cast<unsigned>(kind) % kPalette.size()];
  const int64_t dot = std::max<int64_t>(2, (rgb.shape()[0] + rgb.shape()[1]) / 700);
  const int64_t left = std::llround(box.left);
  const int64_t top = std::llround(box.top);
  const int64_t right = std::llround(box.right);
  const int64_t bottom = std::llround(box.bottom);
  fill(rgb, left, top, right, top + dot, color);
  fill(rgb, left, bottom - dot, right, bottom, color);
  fill(rgb, left, top, left + dot, bottom, color);
  fill(rgb, right - dot, top, right, bottom, color);

  int64_t width = dot;
  for (const char letter : caption) {
    if (const Glyph* glyph = glyph_of(letter)) width += (glyph->width() + 1) * dot;
  }
  const int64_t height = (kGlyphRows + 2) * dot;
  int64_t x = std::max<int64_t>(std::min(left, rgb.shape()[1] - width), 0);
  const int64_t y = top >= height ? top - height : top;
  fill(rgb, x, y, x + width, y + height, color);
  for (const char letter : caption) {
    const Glyph* glyph = glyph_of(letter);
    if (glyph == nullptr) continue;
    x += dot;
    for (int column = 0; column < glyph->width(); ++column, x += dot) {
      for (int row = 0; row < kGlyphRows; ++row) {
        if (!glyph->has_dot(row, column)) continue;
        fill(rgb, x, y + (row + 1) * dot, x + dot, y + (row + 2) * dot, {});
      }
    }
  }
}

}  // namespace ferrule::image
