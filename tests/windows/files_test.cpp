// What is particular to Windows' paths and files.
#include "base/files.h"

#include <fstream>
#include <future>
#include <thread>

#include "base/os/folders.h"
#include "base/os/locked_folder.h"
#include "base/os/paths.h"
#include "base/read_only_file.h"
#include "support/scratch_folder.h"
#include "support/test_graph.h"

// Last, as its macros would change the names in other headers.
#include "base/os/windows/win32.h"

namespace ferrule::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::string content_of(const std::string& path) {
  return std::string(as_text(read_file(path).span));
}

TEST(Paths, SplitAtEitherSeparatorAndAfterADrive) {
  EXPECT_EQ(folder_of(R"(C:\a/b\m.onnx)"), R"(C:\a/b)");
  EXPECT_EQ(folder_of(R"(C:\m.onnx)"), R"(C:\)");
  EXPECT_EQ(folder_of("C:m.onnx"), "C:.");
  EXPECT_EQ(folder_of(R"(\m.onnx)"), R"(\)");
  EXPECT_EQ(file_name_of(R"(C:\a/b\m.onnx)"), "m.onnx");
  EXPECT_EQ(file_name_of("C:m.onnx"), "m.onnx");
}

TEST(Paths, AreExtendedByTheirTextAlone) {
  EXPECT_EQ(os::extended_path("C:/a/../b/./é"), LR"(\\?\C:\b\é)");
  EXPECT_EQ(os::extended_path(R"(\\localhost\share/a)"), LR"(\\?\UNC\localhost\share\a)");
  EXPECT_EQ(os::extended_path(R"(\\?\C:\a/b)"), LR"(\\?\C:\a\b)");
  EXPECT_EQ(os::extended_path("NUL"), LR"(\\.\NUL)");
}

TEST(Paths, InACodePageAreRefused) {
  const ScratchFolder folder;
  EXPECT_THAT(error_of([&] { write_file(folder.path("caf\xE9"), {}); }), HasSubstr("not UTF-8"));
  EXPECT_THAT(folder.names(), IsEmpty());
}

TEST(Paths, MayBeLongerThan260Characters) {
  const ScratchFolder folder;
  const std::string part(120, 'x');
  const std::string deep = folder.path(fmt::format("{0}/{0}\\{0}", part));
  const std::string path = deep + "/😀";
  make_folder(deep + "/");
  write_file(path, bytes_of("old"));
  write_file(path, bytes_of("new"));
  EXPECT_EQ(content_of(path), "new");
  EXPECT_EQ(std::ifstream(os::path_for_streams(path)).get(), 'n');
  std::error_code error;
  EXPECT_THAT(os::names_in(deep, error), ElementsAre("😀"));
  EXPECT_TRUE(os::is_same_file(os::real_path(path, error), path));
  os::try_remove_file(path);
  EXPECT_FALSE(os::has_entry(path));
  // std::filesystem, which tidies up, cannot reach these.
  for (std::string inner = deep; inner.size() > folder.path().size(); inner = folder_of(inner)) {
    EXPECT_NE(RemoveDirectoryW(os::extended_path(inner).c_str()), 0);
  }
}

TEST(Paths, OfAnotherCaseNameTheSameFile) {
  const ScratchFolder folder;
  EXPECT_TRUE(os::is_same_file(folder.write("Model", "a"), folder.path("mODEL")));
  EXPECT_FALSE(os::is_same_file(folder.write("other", "a"), folder.path("Model")));
}

TEST(Paths, OfDevicesAreKnownInAnyFolder) {
  for (const char* name : {"nul", "CON.npy", "aux.a.b", "com1"})
    EXPECT_TRUE(os::names_device(name));
  for (const char* name : {"null", "conv", "com", "a.nul"}) EXPECT_FALSE(os::names_device(name));
  EXPECT_NO_THROW(write_file("NUL", bytes_of("gone")));
  EXPECT_THAT(error_of([] { read_file("NUL"); }), HasSubstr("a device"));
}

TEST(Saving, ReplacesAFileThatIsOpenOrMappedAgainAndAgain) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "1");
  {
    const ReadOnlyFile opened(path);
    folder.write("file", "2");
    const Bytes mapped = ReadOnlyFile(path).map();
    folder.write("file", "3");
    EXPECT_EQ(as_text(opened.read_all().span), "1");
    EXPECT_EQ(as_text(mapped.span), "2");
    EXPECT_EQ(content_of(path), "3");
  }
  EXPECT_THAT(folder.names(), ElementsAre("file"));
}

TEST(Saving, FromManyThreadsLeavesOneWholeFile) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  const auto save = [&] {
    for (int round = 0; round < 30; ++round) {
      // An open file makes a save take two moves where the system cannot replace it in one.
      const os::Handle held = os::open_shared(os::extended_path(path), GENERIC_READ);
      folder.write("file", "new");
    }
  };
  std::vector<std::future<void>> savers(4);
  for (std::future<void>& saver : savers) saver = std::async(std::launch::async, save);
  for (std::future<void>& saver : savers) EXPECT_NO_THROW(saver.get());
  EXPECT_EQ(content_of(path), "new");
}

TEST(Saving, WaitsForAProgramThatHoldsTheFileAndElseLeavesItWhole) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  // As fopen() does, this does not let others remove the file.
  os::Handle held(CreateFileW(os::extended_path(path).c_str(), GENERIC_READ,
                              FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr, OPEN_EXISTING, 0,
                              nullptr));
  EXPECT_THAT(error_of([&] { write_file(path, bytes_of("new")); }),
              AllOf(HasSubstr(path), HasSubstr("another program has it open")));
  EXPECT_EQ(content_of(path), "old");
  EXPECT_THAT(folder.names(), ElementsAre("file"));

  const std::jthread releasing([&] {
    Sleep(100);
    held.reset();
  });
  write_file(path, bytes_of("new"));
  EXPECT_EQ(content_of(path), "new");
}

TEST(Saving, SparesAReadOnlyFile) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  ASSERT_NE(SetFileAttributesW(os::extended_path(path).c_str(), FILE_ATTRIBUTE_READONLY), 0);
  EXPECT_THAT(error_of([&] { write_file(path, bytes_of("new")); }), HasSubstr("denied"));
  EXPECT_EQ(content_of(path), "old");
  SetFileAttributesW(os::extended_path(path).c_str(), FILE_ATTRIBUTE_NORMAL);
}

TEST(Saving, LeavesNothingIfItIsNotCommitted) {
  const ScratchFolder folder;
  AtomicFile(folder.path("file")).flush();
  EXPECT_THAT(folder.names(), IsEmpty());
}

TEST(Saving, HoldsTheFolderAgainstOthers) {
  const ScratchFolder folder;
  std::optional<os::LockedFolder> held(folder.path());
  const auto other = std::async(std::launch::async, [&] { os::LockedFolder{folder.path(".")}; });
  EXPECT_EQ(other.wait_for(std::chrono::milliseconds(200)), std::future_status::timeout);
  held.reset();
  other.wait();
}

TEST(Pipes, AreReadUntilTheWriterCloses) {
  const std::string path = fmt::format(R"(\\.\pipe\ferrule-{})", GetCurrentProcessId());
  os::Handle writer(CreateNamedPipeW(os::to_utf16(path).c_str(), PIPE_ACCESS_OUTBOUND, 0, 1, 4096,
                                     4096, 0, nullptr));
  EXPECT_EQ(os::status_of(path).value().type, os::FileType::Pipe);
  const os::File reader = os::File::open(path);
  std::array<std::byte, 8> buffer{};
  EXPECT_FALSE(reader.read_within(buffer, 20));
  DWORD count = 0;
  ASSERT_NE(WriteFile(writer.get(), "a\r\n\x1A", 4, &count, nullptr), 0);
  EXPECT_EQ(as_text(std::span(buffer).first(reader.read(buffer))), "a\r\n\x1A");
  writer.reset();
  EXPECT_EQ(reader.read(buffer), 0);
}

}  // namespace
}  // namespace ferrule::testing
