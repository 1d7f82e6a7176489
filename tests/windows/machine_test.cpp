// Cores, processor groups, mathematics, the environment and code pages.
#include "base/os/machine.h"

#include <gmock/gmock.h>

#include <cmath>

#include "base/os/process.h"
#include "base/os/text_decoder.h"
#include "base/os/windows/processor_groups.h"
#include "base/os/windows/win32.h"
#include "base/resources.h"
#include "support/system.h"

namespace ferrule::testing {
namespace {

using os::GroupMask;
using ::testing::ElementsAre;

/// Two groups, each with two cores of two CPUs.
const std::vector<GroupMask> kTwoGroups{{0, 0b0011}, {0, 0b1100}, {1, 0b0011}, {1, 0b1100}};

TEST(ProcessorGroups, AreAllUsedUnlessAnAffinityIsChosen) {
  EXPECT_EQ(os::usable_cores(kTwoGroups, 0, 0b1111), kTwoGroups);
  EXPECT_EQ(os::usable_cores(kTwoGroups, 0, 0), kTwoGroups);
  EXPECT_THAT(os::usable_cores(kTwoGroups, 1, 0b0011), ElementsAre(GroupMask{1, 0b0011}));
  EXPECT_THAT(os::usable_cores(kTwoGroups, 0, 0b0110),
              ElementsAre(GroupMask{0, 0b0010}, GroupMask{0, 0b0100}));
}

TEST(ProcessorGroups, GetAsManyThreadsAsTheyHaveCoresAndTheCallersFirst) {
  const std::vector<GroupMask> cores = os::usable_cores(kTwoGroups, 1, 0b1111);
  EXPECT_EQ(os::group_for_thread(cores, 1), (GroupMask{1, 0b1111}));
  EXPECT_EQ(os::group_for_thread(cores, 2), (GroupMask{0, 0b1111}));
  EXPECT_EQ(os::group_for_thread(cores, 3), (GroupMask{0, 0b1111}));
  EXPECT_EQ(os::group_for_thread(cores, 4), (GroupMask{1, 0b1111}));
  EXPECT_FALSE(os::group_for_thread(os::usable_cores(kTwoGroups, 1, 0b0111), 1));
}

TEST(Machine, FollowsTheProcessAffinity) {
  DWORD_PTR usual = 0;
  DWORD_PTR all = 0;
  ASSERT_NE(GetProcessAffinityMask(GetCurrentProcess(), &usual, &all), 0);
  EXPECT_GE(os::logical_cpus(), __builtin_popcountll(usual));
  EXPECT_GE(os::logical_cpus(), os::physical_cores());
  ASSERT_NE(SetProcessAffinityMask(GetCurrentProcess(), usual & -usual), 0);
  EXPECT_EQ(os::logical_cpus(), 1);
  EXPECT_EQ(default_thread_count(), 1);
  SetProcessAffinityMask(GetCurrentProcess(), usual);
}

TEST(Machine, HasMemory) {
  EXPECT_GT(os::peak_resident_bytes(), 0);
  EXPECT_GT(os::available_memory(), os::peak_resident_bytes());
  EXPECT_LT(os::available_memory(), INT64_MAX);
}

TEST(Mathematics, ReducesALargeAngleExactly) {
  double sine = 0;
  double cosine = 0;
  const volatile double angle = 1e22;
  sincos(angle, &sine, &cosine);
  EXPECT_DOUBLE_EQ(sine, -0.8522008497671888);
  EXPECT_DOUBLE_EQ(cosine, 0.5232147853951389);
}

TEST(Environment, IsReadAsUtf8) {
  const std::string value = "é模😀" + std::string(300, 'x');
  set_environment_variable("FERRULE_TEST_VARIABLE", value);
  EXPECT_EQ(os::environment_variable("FERRULE_TEST_VARIABLE"), value);
  EXPECT_EQ(os::environment_variable("FERRULE_NO_SUCH_VARIABLE"), "");
}

/// Feeds the bytes one at a time. Empty if they are invalid.
std::optional<std::string> decoded(const char* encoding, std::string_view bytes) {
  os::TextDecoder decoder = os::TextDecoder::open(encoding).value();
  std::string waiting;
  std::string text;
  for (const char byte : bytes) {
    waiting += byte;
    if (!decoder.decode(waiting, text, false)) return std::nullopt;
  }
  return decoder.decode(waiting, text, true) ? std::optional(text) : std::nullopt;
}

TEST(CodePages, AreDecodedAcrossPieces) {
  using namespace std::string_view_literals;
  EXPECT_EQ(decoded("windows-1252", "\x80\xE9"), "€é");
  EXPECT_EQ(decoded("ISO-8859-5", "\xD0"), "а");
  EXPECT_EQ(decoded("shift_jis", "\x93\xFA\x96\x7B,"), "日本,");
  EXPECT_EQ(decoded("UTF-8", "é😀"), "é😀");
  EXPECT_EQ(decoded("utf-16le", "\x3D\xD8\x00\xDE"sv), "😀");
  EXPECT_EQ(decoded("utf-32be", "\x00\x01\xF6\x00"sv), "😀");
}

TEST(CodePages, RefuseWhatIsNotTheirs) {
  using namespace std::string_view_literals;
  EXPECT_FALSE(decoded("UTF-8", "caf\xE9, and more"));
  EXPECT_FALSE(decoded("ascii", "\xE9"));
  EXPECT_FALSE(decoded("shift_jis", "\x93"));
  EXPECT_FALSE(decoded("utf-16le", "\x3D\xD8x\0"sv));
  for (const char* name : {"cp0", "cp50220", "windows-", "klingon"}) {
    EXPECT_FALSE(os::TextDecoder::open(name)) << name;
  }
}

}  // namespace
}  // namespace ferrule::testing
