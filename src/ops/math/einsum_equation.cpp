#include "ops/math/einsum_equation.h"

#include <algorithm>

#include "base/check.h"

namespace ferrule::ops {
namespace {

constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

std::string read_term(std::string term) {
  const size_t ellipsis = term.find("...");
  if (ellipsis != std::string::npos) term.erase(ellipsis, 3);
  const size_t stray = term.find_first_not_of(kLetters);
  if (stray != std::string::npos) {
    fail(ErrorKind::InvalidModel,
         "its equation has a stray character; a term holds only letters and one \"...\"");
  }
  if (ellipsis != std::string::npos) term.insert(ellipsis, ".");
  return term;
}

Labels expand_term(const std::string& term, size_t ellipsis_rank) {
  Labels labels;
  for (const char letter : term) {
    if (letter != '.') {
      labels.push_back(letter);
      continue;
    }
    for (int label = -static_cast<int>(ellipsis_rank); label < 0; ++label) labels.push_back(label);
  }
  return labels;
}

}  // namespace

EinsumEquation::EinsumEquation(std::string_view equation) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string left = text.substr(0, arrow);
  for (size_t start = 0; start <= left.size();) {
    const size_t end = std::min(left.find(',', start), left.size());
    inputs_.push_back(read_term(left.substr(start, end - start)));
    start = end + 1;
  }

  if (arrow == std::string::npos) {
    output_ = ".";
    for (const char letter : kLetters) {
      if (std::count(left.begin(), left.end(), letter) == 1) output_ += letter;
    }
    return;
  }
  output_ = read_term(text.substr(arrow + 2));
  for (const char letter : output_) {
    if (letter != '.' &&
        (left.find(letter) == std::string::npos || output_.find(letter) != output_.rfind(letter))) {
      fail(ErrorKind::InvalidModel,
           "the output of \"{}\" must name {} only once, and only if an input has it", equation,
           letter);
    }
  }
}

EinsumLabels EinsumEquation::label(std::span<const size_t> ranks) const {
  EinsumLabels labels;
  size_t widest = 0;
  for (size_t input = 0; input < inputs_.size(); ++input) {
    const bool has_ellipsis = inputs_[input].find('.') != std::string::npos;
    const size_t letters = inputs_[input].size() - (has_ellipsis ? 1 : 0);
    require(has_ellipsis ? ranks[input] >= letters : ranks[input] == letters,
            "input {} has rank {}, but its term of the equation names {} axes", input, ranks[input],
            letters);
    widest = std::max(widest, ranks[input] - letters);
    labels.inputs.push_back(expand_term(inputs_[input], ranks[input] - letters));
  }
  labels.output = expand_term(output_, widest);
  return labels;
}

}  // namespace ferrule::ops
