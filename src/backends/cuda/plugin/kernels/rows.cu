// Softmax and norms. A team reads a row once and keeps it in registers.
//
// A longer row is cut into parts, with a team for each, and takes two launches. The first leaves a
// summary of each part, and the second merges the row's summaries and writes the results.
#include "backends/cuda/plugin/kernels/maths.h"
#include "backends/cuda/plugin/kernels/teams.h"

namespace ferrule::cuda {
namespace {

/// The elements that one thread keeps.
constexpr int kHeld = 8;
static_assert(kLongestWholeRow <= kHeld * kLargestBlock);

enum class RowPass : uint8_t { Whole, Summarize, Finish };

__host__ __device__ constexpr uint32_t row_parts(uint32_t count) {
  return count <= kLongestWholeRow ? 1 : divide_up(count, kRowPart);
}

/// A thread's share of a row, or of one part of it.
template <class T, int kWidth, RowPass kPass>
struct HeldRow {
  static constexpr int kPacks = kHeld / kWidth;

  FERRULE_DEVICE HeldRow(const RowTeam& team, const Span& span, const Ref& x)
      : team(team), step(span.inner), parts(kPass == RowPass::Whole ? 1 : row_parts(span.count)) {
    number = team.number / parts;
    start = row_start(span, number);
    first = team.number % parts * kRowPart;
    count = !team.exists              ? 0
            : kPass == RowPass::Whole ? span.count
                                      : part_size(span.count, team.number % parts);
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      packs[p] = Loaded<T, kWidth>(0);
      packs[p].load_if(has(p), x, offset(p));
    }
  }

  FERRULE_DEVICE static uint32_t part_size(uint32_t row_size, uint32_t part) {
    const uint32_t rest = row_size - part * kRowPart;
    return rest < kRowPart ? rest : kRowPart;
  }

  FERRULE_DEVICE uint32_t position(int pack) const {
    return first + (pack * team.size + team.member) * kWidth;
  }
  FERRULE_DEVICE bool has(int pack) const { return position(pack) < first + count; }
  FERRULE_DEVICE uint32_t offset(int pack) const { return start + position(pack) * step; }

  template <class Visit>
  FERRULE_DEVICE void for_each(const Visit& visit) const {
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      if (!has(p)) continue;
      const Floats<kWidth> values = packs[p].floats();
#pragma unroll
      for (int i = 0; i < kWidth; ++i) visit(values.at[i]);
    }
  }

  /// Calls visit(part, its summary) for this thread's share of the row's parts.
  template <class Visit>
  FERRULE_DEVICE void for_each_part(const RowSummary* summaries, const Visit& visit) const {
    for (uint32_t part = team.member; part < parts; part += team.size) {
      visit(part, summaries[number * parts + part]);
    }
  }

  /// Stores result(pack, index in the pack, element) for each element.
  template <class Result>
  FERRULE_DEVICE void write(const Ref& y, const Result& result) const {
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      if (!has(p)) continue;
      Floats<kWidth> values = packs[p].floats();
#pragma unroll
      for (int i = 0; i < kWidth; ++i) values.at[i] = result(p, i, values.at[i]);
      store(y, offset(p), values);
    }
  }

  RowTeam team;
  uint32_t step;
  uint32_t parts;
  uint32_t number;
  uint32_t start;
  /// The positions of the row that the team holds.
  uint32_t first;
  uint32_t count;
  Loaded<T, kWidth> packs[kPacks];
};

FERRULE_DEVICE float team_sum(const RowTeam& team, float term) {
  return team.combine(term, [](float a, float b) { return a + b; });
}

/// Parts are merged as in Milakov and Gimelshein's online softmax. The terms that are exactly 1 are
/// counted apart from the others, so that a logarithm near 0 keeps its digits.
template <class T, int kWidth, RowPass kPass>
__global__ void __launch_bounds__(kLargestBlock)
    softmax_rows(const __grid_constant__ ForTeams<Softmax> task) {
  wait_for_inputs();
  const Softmax& work = task.work;
  const RowTeam team(task);
  const HeldRow<T, kWidth, kPass> row(team, work.span, work.x);
  // A single element is treated as a part of length 1.
  const auto for_each_summary = [&](const auto& visit) {
    if constexpr (kPass == RowPass::Finish) {
      row.for_each_part(work.summaries, [&](uint32_t, RowSummary part) { visit(part); });
    } else {
      row.for_each([&](float x) { visit(RowSummary{x, {1, 0}}); });
    }
  };
  float most = -INFINITY;
  for_each_summary([&](const RowSummary& each) { most = larger(most, each.centre); });
  most = team.combine(most, [](float a, float b) { return larger(a, b); });
  Floats<2> sums = repeated<2>(0);
  for_each_summary([&](const RowSummary& each) {
    const bool is_top = each.centre == most;
    sums.at[0] += is_top ? each.sums[0] : 0;
    sums.at[1] += is_top ? each.sums[1] : (each.sums[0] + each.sums[1]) * expf(each.centre - most);
  });
  sums = team.combine(sums, [](Floats<2> a, Floats<2> b) { return combined(BinaryOp::Add, a, b); });
  const float ones = sums.at[0];
  const float others = sums.at[1];
  if constexpr (kPass == RowPass::Summarize) {
    if (team.member == 0) work.summaries[team.number] = {most, {ones, others}};
  } else {
    const float norm = fabsf(most) == INFINITY ? NAN
                       : work.takes_log        ? log1pf(ones - 1 + others)
                                               : 1 / (ones + others);
    row.write(work.y, [&](int, int, float x) {
      return work.takes_log ? x - most - norm : expf(x - most) * norm;
    });
  }
}

/// A norm's scale and shift for the elements that a thread holds.
template <int kWidth>
struct HeldParameters {
  template <class Row>
  FERRULE_DEVICE HeldParameters(const Normalize& work, const Row& row) {
    const uint32_t set =
        work.groups == 1 ? 0 : row.number % work.groups * (work.count / work.spread);
    const bool has_shift = work.shift.data != nullptr;
    // The usual case needs no conversion, so these loads are in flight together with the row's.
    if (work.spread == 1 && work.scale.type == DataType::Float32 &&
        (!has_shift || work.shift.type == DataType::Float32)) {
#pragma unroll
      for (int p = 0; p < Row::kPacks; ++p) {
        scale[p] = shift[p] = repeated<kWidth>(0);
        const uint32_t at = set + row.position(p);
        if (row.has(p)) scale[p] = load_as<float, kWidth>(work.scale.data, at);
        if (row.has(p) && has_shift) shift[p] = load_as<float, kWidth>(work.shift.data, at);
      }
      return;
    }
#pragma unroll
    for (int p = 0; p < Row::kPacks; ++p) {
      const uint32_t at = set + row.position(p) / work.spread;
      const auto read = [&](const Ref& ref) {
        if (!row.has(p) || ref.data == nullptr) return repeated<kWidth>(0);
        return work.spread == 1 ? load<kWidth>(ref, at) : repeated<kWidth>(load_one(ref, at));
      };
      scale[p] = read(work.scale);
      shift[p] = read(work.shift);
    }
  }

  Floats<kWidth> scale[kHeld / kWidth];
  Floats<kWidth> shift[kHeld / kWidth];
};

/// The variance takes two passes over the registers, and parts are merged as by Chan, Golub and
/// LeVeque.
template <class T, int kWidth, RowPass kPass>
__global__ void __launch_bounds__(kLargestBlock)
    normalize_rows(const __grid_constant__ ForTeams<Normalize> task) {
  wait_for_inputs();
  const Normalize& work = task.work;
  const RowTeam team(task);
  const HeldRow<T, kWidth, kPass> row(team, {work.rows, work.count, 1}, work.x);
  // Sums are of differences from the first element, so that a large mean does not cancel.
  Loaded<T, 1> first_element(0);
  first_element.load_if(team.exists && work.centres, work.x, row.start);
  const HeldParameters<kWidth> parameters(work, row);
  const float first = first_element.floats().at[0];

  // Calls visit(a count of elements, their mean, the sum of their squares about it).
  const auto for_each_summary = [&](const auto& visit) {
    if constexpr (kPass == RowPass::Finish) {
      row.for_each_part(work.summaries, [&](uint32_t part, RowSummary summary) {
        visit(static_cast<float>(row.part_size(work.count, part)), summary.centre, summary.sums[0]);
      });
    } else {
      row.for_each([&](float x) { visit(1.0F, x - first, -0.0F); });
    }
  };
  const float share = 1 / static_cast<float>(kPass == RowPass::Summarize ? row.count : work.count);
  float mean = 0;
  if (work.centres) {
    for_each_summary([&](float count, float centre, float) { mean += count * centre; });
    mean = share * team_sum(team, mean);
  }
  float squares = 0;
  for_each_summary([&](float count, float centre, float own) {
    squares += own + count * (centre - mean) * (centre - mean);
  });
  squares = team_sum(team, squares);
  if constexpr (kPass == RowPass::Summarize) {
    if (team.member == 0) work.summaries[team.number] = {mean, {squares, 0}};
  } else {
    const float factor = 1 / sqrtf(share * squares + work.epsilon);
    row.write(work.y, [&](int p, int i, float x) {
      return (x - first - mean) * factor * parameters.scale[p].at[i] + parameters.shift[p].at[i];
    });
  }
}

/// `kernels` are in the order of RowPass.
template <class Task>
cudaError_t start_passes(std::initializer_list<void (*)(ForTeams<Task>)> kernels, const Task& work,
                         uint32_t rows, uint32_t count, cudaStream_t stream) {
  const auto* kernel = kernels.begin();
  const uint32_t parts = row_parts(count);
  if (parts == 1) return start_teams(kernel[0], work, rows, divide_up(count, kHeld), stream);
  const cudaError_t status = start_teams(kernel[1], work, rows * parts, kRowPart / kHeld, stream);
  if (status != cudaSuccess) return status;
  return start_teams(kernel[2], work, rows * parts, kRowPart / kHeld, stream);
}

}  // namespace

cudaError_t launch(const Softmax& work, cudaStream_t stream) {
  const Span& span = work.span;
  const int width = span.inner == 1 ? pack_width({work.x, work.y}, {span.count}) : 1;
  return with_pack_type(work.x.type, width, [&]<class T, int kWidth>(Pack<T, kWidth>) {
    return start_passes(
        {softmax_rows<T, kWidth, RowPass::Whole>, softmax_rows<T, kWidth, RowPass::Summarize>,
         softmax_rows<T, kWidth, RowPass::Finish>},
        work, span.outer * span.inner, span.count, stream);
  });
}

cudaError_t launch(const Normalize& work, cudaStream_t stream) {
  const int width = pack_width({work.x, work.scale, work.shift, work.y},
                               {work.count, work.spread == 1 ? 0 : work.spread});
  return with_pack_type(work.x.type, width, [&]<class T, int kWidth>(Pack<T, kWidth>) {
    return start_passes(
        {normalize_rows<T, kWidth, RowPass::Whole>, normalize_rows<T, kWidth, RowPass::Summarize>,
         normalize_rows<T, kWidth, RowPass::Finish>},
        work, work.rows, work.count, stream);
  });
}

}  // namespace ferrule::cuda
