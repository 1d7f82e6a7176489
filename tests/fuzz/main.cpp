// The fuzzer for the target that FERRULE_FUZZ names. Built without libFuzzer, it tries the files
// that it is given.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/names.h"
#include "base/read_only_file.h"
#include "fuzz/mutator.h"
#include "fuzz/targets.h"

namespace ferrule::fuzz {
namespace {

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  bool takes_messages = false;
};

const Target& chosen_target() {
  static constexpr std::array<Target, 6> kTargets{{{"onnx", try_onnx, true},
                                                   {"engine", try_engine, true},
                                                   {"arrays", try_arrays},
                                                   {"paddlejs", try_paddlejs},
                                                   {"table", try_table},
                                                   {"pipeline", try_pipeline}}};
  static const size_t chosen = [] {
    set_memory_limit(size_t{16} << 20);
    std::array<std::string_view, kTargets.size()> names;
    std::ranges::transform(kTargets, names.begin(), &Target::name);
    const char* name = std::getenv("FERRULE_FUZZ");  // NOLINT(concurrency-mt-unsafe)
    return choose_name("target", name == nullptr ? "" : name, names);
  }();
  return kTargets[chosen];
}

}  // namespace
}  // namespace ferrule::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  const auto run = ferrule::fuzz::chosen_target().run;
  try {
    run({reinterpret_cast<const char*>(bytes), size});
  } catch (const ferrule::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is no fault.
  }
  return 0;
}

#ifdef FERRULE_LIBFUZZER
extern "C" size_t LLVMFuzzerMutate(uint8_t* bytes, size_t size, size_t most);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t size, size_t most, unsigned seed) {
  if (ferrule::fuzz::chosen_target().takes_messages && seed % 8 != 0) {
    const std::string changed = ferrule::fuzz::mutate_message(
        {reinterpret_cast<const char*>(bytes), size}, seed, LLVMFuzzerMutate);
    if (changed.size() <= most) {
      std::memcpy(bytes, changed.data(), changed.size());
      return changed.size();
    }
  }
  return LLVMFuzzerMutate(bytes, size, most);
}
#else
int main(int argc, char** argv) {
  for (const char* path : std::span(argv, argc).subspan(1)) {
    const ferrule::Bytes file = ferrule::read_file(path);
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(file.span.data()), file.span.size());
  }
}
#endif
// NOLINTEND(readability-identifier-naming)
