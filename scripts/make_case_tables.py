"""Prints src/ops/text/case_tables.h from the Unicode data of the Python that runs it."""

import sys
import textwrap
import unicodedata
from collections.abc import Callable


def lower(character: str) -> str:
    return character.lower()[0]


def upper(character: str) -> str:
    """Where the full upper case is several letters, the title case is the one-to-one mapping."""
    return next(c for c in (character.upper(), character.title(), character) if len(c) == 1)


def table(name: str, mapping: Callable[[str], str]) -> str:
    runs: list[list[int]] = []
    for code in range(sys.maxunicode + 1):
        shift = ord(mapping(chr(code))) - code
        if shift == 0:
            continue
        if runs:
            first, last, step, run_shift = runs[-1]
            if shift == run_shift and code - last in ((1, 2) if first == last else (step,)):
                runs[-1] = [first, code, code - last, shift]
                continue
        runs.append([code, code, 1, shift])
    text = " ".join(f"{{{a:#x},{b:#x},{step},{shift}}}," for a, b, step, shift in runs)
    rows = textwrap.fill(text, 100, initial_indent="    ", subsequent_indent="    ")
    return f"inline constexpr std::array<CaseRun, {len(runs)}> {name}{{{{\n{rows}\n}}}};"


print(f"""\
// The one-to-one case mappings of Unicode {unicodedata.unidata_version}.
// Made by scripts/make_case_tables.py; do not edit.
#pragma once

#include <array>
#include <cstdint>

namespace ferrule::ops {{

/// The characters `first`, `first + step`, ... `last` each map to the one `shift` further on.
struct CaseRun {{
  int32_t first;
  int32_t last;
  int32_t step;
  int32_t shift;
}};

// clang-format off
{table("kToLower", lower)}

{table("kToUpper", upper)}
// clang-format on

}}  // namespace ferrule::ops""")
