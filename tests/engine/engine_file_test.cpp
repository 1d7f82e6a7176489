#include <cstdlib>
#include <cstring>
#include <random>

#include "backends/cpu/backend.h"
#include "base/os/folders.h"
#include "base/os/process.h"
#include "base/read_only_file.h"
#include "engine/file/checksum.h"
#include "engine/file/sections.h"
#include "support/models.h"
#include "support/scratch_folder.h"
#include "support/system.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// Sets FERRULE_ISA until the end of the scope.
class CappedInstructionSet {
 public:
  explicit CappedInstructionSet(const std::string& name)
      : before_(os::environment_variable("FERRULE_ISA")) {
    set_environment_variable("FERRULE_ISA", name);
  }
  CappedInstructionSet(const CappedInstructionSet&) = delete;
  CappedInstructionSet& operator=(const CappedInstructionSet&) = delete;
  ~CappedInstructionSet() { set_environment_variable("FERRULE_ISA", before_); }

 private:
  std::string before_;
};

/// The file with one byte changed in its last section of a kind.
std::vector<std::byte> with_damaged(std::vector<std::byte> file, engine::SectionKind kind) {
  const engine::SectionReader reader({file, nullptr}, "the engine");
  size_t place = SIZE_MAX;
  for (const engine::Section& section : reader.sections()) {
    if (section.kind == kind) place = section.offset;
  }
  file.at(place) ^= std::byte{1};
  return file;
}

TEST(EngineFile, HoldsAllThatARunNeeds) {
  const TestModel model = transformer();
  const ScratchFolder folder;
  const std::string source = folder.write("model.onnx", model.text());
  const Engine built =
      build(source, {.threads = 2, .max_shapes = {{"x0", {4, 9}}, {"x1", {4, 9}}}});
  const std::string path = folder.path("model.engine");
  built.save(path);
  const std::vector<std::byte> bytes = built.to_bytes();
  EXPECT_TRUE(as_text(read_file(path).span) == as_text(bytes));
  ASSERT_TRUE(std::filesystem::remove(os::parse_path(source)));

  std::vector<std::string> notices;
  const LoadOptions options{.threads = 2, .callbacks = keeping(notices)};
  for (const Engine& loaded : {load(path, options), load(bytes, options)}) {
    EXPECT_TRUE(model.runs_on(loaded, transformer_inputs(2, 9)));
    EXPECT_EQ(to_string(loaded.report()), to_string(built.report()));
    EXPECT_THAT([&] { loaded.run(transformer_inputs(2, 10)); },
                fails_with(Error::Kind::InvalidArgument, "at most 9"));
  }
  EXPECT_THAT(notices, IsEmpty());
  EXPECT_EQ(load(path, {.threads = 3}).threads(), 3);
}

TEST(EngineFile, MayBeSavedOverItself) {
  const TestModel model = conv_net();
  const ScratchFolder folder;
  const std::string path = folder.path("model.engine");
  build(model.bytes()).save(path);
  const Engine loaded = load(path);
  loaded.save(path);
  EXPECT_TRUE(model.runs_on(loaded, conv_net_inputs()));
  EXPECT_TRUE(model.runs_on(load(path), conv_net_inputs()));
  EXPECT_THAT(folder.names(), ElementsAre("model.engine"));
  EXPECT_THAT([&] { loaded.save(folder.path("nowhere/model.engine")); },
              fails_with(Error::Kind::File, "nowhere/model.engine", "folder does not exist"));
}

TEST(EngineFile, BytesWithoutAnOwnerAreCopiedAtAnyAlignment) {
  const TestModel model = transformer();
  for (const std::string& file :
       {model.text(), std::string(as_text(build(model.bytes()).to_bytes()))}) {
    std::string shifted = "?" + file;
    const Engine engine = load(bytes_of(shifted).subspan(1));
    std::fill(shifted.begin(), shifted.end(), '\xff');
    EXPECT_TRUE(model.runs_on(engine, transformer_inputs()));
    EXPECT_TRUE(model.runs_on(load(engine.to_bytes()), transformer_inputs()));
  }
}

TEST(EngineFile, IsBuiltAgainUnderAnotherInstructionSet) {
  const std::vector<std::string> names = cpu::available_instruction_sets();
  for (const auto& [model, inputs] : {std::pair(conv_net(), conv_net_inputs(2, 20)),
                                      std::pair(transformer(), transformer_inputs(2, 9))}) {
    for (const std::string& writer : names) {
      const CappedInstructionSet writing(writer);
      const std::vector<std::byte> file = build(model.bytes()).to_bytes();
      for (const std::string& reader : names) {
        SCOPED_TRACE(writer + " to " + reader);
        const CappedInstructionSet reading(reader);
        std::vector<std::string> notices;
        const Engine engine = load(file, {.callbacks = keeping(notices)});
        EXPECT_THAT(engine.report().target, HasSubstr(reader));
        EXPECT_TRUE(model.runs_on(engine, inputs));
        // Once it is saved again, it fits.
        EXPECT_TRUE(
            model.runs_on(load(engine.to_bytes(), {.callbacks = keeping(notices)}), inputs));
        if (reader == writer) {
          EXPECT_THAT(notices, IsEmpty());
        } else {
          EXPECT_THAT(notices, ElementsAre(::testing::AllOf(HasSubstr(writer), HasSubstr(reader))));
        }
      }
    }
  }
}

TEST(EngineFile, ADamagedCacheIsBuiltAgain) {
  using enum engine::SectionKind;
  const TestModel model = conv_net();
  const std::vector<std::byte> file = build(model.bytes()).to_bytes();
  for (const engine::SectionKind kind : {CacheKey, CacheSummary, CacheGraph, CacheTensor}) {
    std::vector<std::string> notices;
    const Engine engine = load(with_damaged(file, kind), {.callbacks = keeping(notices)});
    EXPECT_TRUE(model.runs_on(engine, conv_net_inputs()));
    EXPECT_THAT(notices, ElementsAre(HasSubstr("damaged cache")));
  }
}

TEST(EngineFile, ADamagedModelIsNoticedWhenItIsNeeded) {
  using enum engine::SectionKind;
  const TestModel model = conv_net();
  const std::vector<std::byte> file = build(model.bytes()).to_bytes();
  for (const engine::SectionKind kind : {Model, ModelTensor}) {
    const Engine engine = load(with_damaged(file, kind));
    EXPECT_TRUE(model.runs_on(engine, conv_net_inputs()));
    EXPECT_THAT([&] { engine.to_bytes(); }, fails_with(Error::Kind::InvalidModel, "is damaged"));
  }
}

TEST(EngineFile, AChangedByteGivesAnErrorOrTheRightAnswer) {
  const TestModel model = transformer();
  const Values inputs = transformer_inputs(1, 3);
  const std::vector<std::byte> file = build(model.bytes()).to_bytes();
  std::minstd_rand random(1);
  constexpr size_t kHeaderBytes = 64;
  size_t refused = 0;
  std::vector<std::string> notices;
  for (size_t trial = 0; trial < 400; ++trial) {
    // Weights are most of the file, so half of the trials keep to its start, where the table is.
    const size_t place =
        trial < kHeaderBytes ? trial : random() % (trial % 2 == 0 ? 2048 : file.size());
    SCOPED_TRACE(place);
    std::vector<std::byte> changed = file;
    changed.at(place) ^= static_cast<std::byte>(1 + random() % 255);
    try {
      EXPECT_TRUE(
          model.runs_on(load(changed, {.threads = 1, .callbacks = keeping(notices)}), inputs));
      EXPECT_GE(place, kHeaderBytes);
    } catch (const Error& error) {
      ++refused;
      EXPECT_EQ(error.kind(), Error::Kind::InvalidModel);
      EXPECT_THAT(error.what(), HasSubstr("the engine is damaged"));
    }
  }
  EXPECT_GT(refused, kHeaderBytes);
  EXPECT_THAT(notices, ::testing::Not(IsEmpty()));
}

TEST(EngineFile, OneOfTheWrongLengthIsRefused) {
  std::vector<std::byte> file = build(conv_net().bytes()).to_bytes();
  for (const size_t size :
       std::vector<size_t>{1, 8, 63, 64, 100, file.size() / 2, file.size() - 1}) {
    EXPECT_THAT([&] { load(std::span(file).first(size)); },
                fails_with(Error::Kind::InvalidModel, "cut off"));
  }
  file.emplace_back();
  EXPECT_THAT([&] { load(file); }, fails_with(Error::Kind::InvalidModel, "were written"));
}

TEST(EngineFile, ANewerFormatAsksForAnUpgrade) {
  constexpr size_t kVersionAt = 8;
  constexpr size_t kChecksumAt = 56;
  std::vector<std::byte> file = build(conv_net().bytes()).to_bytes();
  file[kVersionAt] = std::byte{2};
  const uint64_t checksum = engine::checksum(std::span(file).first(kChecksumAt));
  std::memcpy(&file[kChecksumAt], &checksum, sizeof checksum);
  EXPECT_THAT([&] { load(file); }, fails_with(Error::Kind::Unsupported, "version 2", "Upgrade"));
}

}  // namespace
}  // namespace ferrule::testing
