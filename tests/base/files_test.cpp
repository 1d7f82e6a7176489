#include "base/files.h"

#ifndef _WIN32
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

#include <array>
#include <csignal>

#include "base/os/system.h"
#include "base/read_only_file.h"
#include "support/scratch_folder.h"
#include "support/system.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string file_content(const std::string& path) {
  return std::string(as_text(ReadOnlyFile(path).map().span));
}

TEST(MappedFile, NamesThePathAndTheCause) {
  const ScratchFolder folder;
  const auto error = [](const std::string& path) {
    return error_of([&] { ReadOnlyFile(path).map(); });
  };
  EXPECT_THAT(error(folder.path("gone")), AllOf(HasSubstr("gone"), HasSubstr("no such file")));
  EXPECT_THAT(error(folder.path()), HasSubstr("a folder"));
  EXPECT_THAT(error(folder.write("none", "")), HasSubstr("is empty"));
#ifndef _WIN32  // Wine makes no symbolic links.
  EXPECT_THAT(error(folder.link("link", "gone")), HasSubstr("a link"));
#endif
  EXPECT_THAT(error(folder.write("a", "text") + '\0' + "b"), HasSubstr("null character"));
}

#ifndef _WIN32
TEST(MappedFile, ReadsAPipe) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  ASSERT_EQ(write(ends[1], "piped", 5), 5);
  ::close(ends[1]);
  EXPECT_EQ(file_content("/dev/fd/" + std::to_string(ends[0])), "piped");
  ::close(ends[0]);
}
#endif

TEST(ReadFile, GivesContentThatLaterWritesCannotReach) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  const Bytes content = read_file(path);
  const ReadOnlyFile opened(path);
  resize_file(path, 1);
  EXPECT_EQ(as_text(content.span), "old");
  EXPECT_THAT(error_of([&] { opened.read_all(); }), HasSubstr("changed while it was being read"));
}

TEST(AtomicFile, ReplacesOnlyOnCommitAndSparesMappings) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  Bytes mapped = ReadOnlyFile(path).map();
  const std::string large(200'000, 'x');
  AtomicFile file(path);
  for (const std::string& piece : {std::string("a"), large, std::string("b")}) {
    file.write(bytes_of(piece));
  }
  EXPECT_EQ(file.size(), large.size() + 2);
  EXPECT_EQ(file_content(path), "old");
  file.commit();
  EXPECT_EQ(file_content(path), "a" + large + "b");
  EXPECT_EQ(as_text(mapped.span), "old");
  // Where Windows cannot rename over an open file, the old one keeps a name while it is mapped.
  if (os::kIsWindows) mapped = {};
  EXPECT_THAT(folder.names(), ElementsAre("file"));
}

#ifndef _WIN32
TEST(AtomicFile, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  // A limit on the size of files fails a write just as a full disk does.
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit small{1000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  const std::string error = error_of([&] { write_file(path, bytes_of(std::string(2000, 'x'))); });
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(error, HasSubstr("cannot write \"" + path));
  EXPECT_EQ(file_content(path), "old");
  EXPECT_THAT(folder.names(), ElementsAre("file"));
}

TEST(AtomicFile, KeepsLinksAndPermissions) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  ASSERT_EQ(chmod(path.c_str(), 0600), 0);
  write_file(folder.link("link", "file"), bytes_of("new"));
  EXPECT_EQ(file_content(path), "new");
  struct stat status = {};
  ASSERT_EQ(stat(path.c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0600);
}
#endif

TEST(AtomicFile, NamesWhatIsInTheWay) {
  const ScratchFolder folder;
  EXPECT_THAT(error_of([&] { write_file(folder.path("no/file"), {}); }),
              HasSubstr("folder does not exist"));
  EXPECT_THAT(error_of([&] { write_file(folder.path(), {}); }), HasSubstr("a folder"));
}

}  // namespace
}  // namespace ferrule::testing
