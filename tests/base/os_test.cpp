#include <gtest/gtest.h>
#ifndef _WIN32
#include <sys/stat.h>
#endif

#include <array>
#include <stdexcept>
#include <system_error>
#include <thread>

#include "base/files.h"
#include "base/os/file.h"
#include "base/os/folders.h"
#include "base/os/paths.h"
#include "base/os/process.h"
#include "base/os/shared_library.h"
#include "base/os/system.h"
#include "base/os/text_decoder.h"
#include "support/scratch_folder.h"

namespace ferrule::testing {
namespace {

TEST(Os, IdentifiesAFileThroughLinksAndSeesItChange) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", "old");
  const os::FileStatus before = os::status_of(path).value();
#ifndef _WIN32  // Wine makes no symbolic links.
  EXPECT_EQ(os::regular_file_status(folder.link("link", "file")), before);
#endif
  ASSERT_FALSE(os::make_hard_link(path, folder.path("hard")));
  EXPECT_TRUE(os::is_same_file(folder.path("hard"), path));
  EXPECT_NE(os::status_of(folder.write("other", "old"))->id, before.id);
  os::File::create(path).write(bytes_of("longer"));
  EXPECT_EQ(os::status_of(path)->id, before.id);
  EXPECT_NE(os::status_of(path)->version, before.version);
  EXPECT_FALSE(os::regular_file_status(folder.path()));
  EXPECT_THROW(os::File::open(folder.path("gone")), std::system_error);
}

#ifndef _WIN32
TEST(Os, ReadsANamedPipeUntilItsWriterCloses) {
  const ScratchFolder folder;
  const std::string path = folder.path("pipe");
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const os::File reader = os::File::open(path);
  std::array<std::byte, 8> buffer{};
  EXPECT_EQ(reader.read(buffer), 0);
  os::File writer = os::File::create(path);
  EXPECT_FALSE(reader.read_within(buffer, 0));
  const std::jthread writing([&] {
    writer.write(bytes_of("abc"));
    writer.close();
  });
  EXPECT_EQ(as_text(std::span(buffer).first(reader.read(buffer))), "abc");
  EXPECT_EQ(reader.read(buffer), 0);
}
#endif

TEST(Os, SortsNumbersInNamesByValue) {
  EXPECT_TRUE(os::is_naturally_before("frame2", "frame10"));
  EXPECT_FALSE(os::is_naturally_before("frame10", "frame2"));
  EXPECT_TRUE(os::is_naturally_before("a10b2", "a10b10"));
  EXPECT_TRUE(os::is_naturally_before("a", "a1"));
  EXPECT_FALSE(os::is_naturally_before("a1", "a1"));
}

TEST(Os, DecodesACharacterThatIsSplitBetweenPieces) {
  os::TextDecoder decoder = os::TextDecoder::open("utf-16be").value();
  std::string bytes = "\x20\xAC\x20";
  std::string text;
  EXPECT_TRUE(decoder.decode(bytes, text, false));
  EXPECT_EQ(text, "€");
  EXPECT_FALSE(decoder.decode(bytes, text, true));
  EXPECT_TRUE(decoder.decode(bytes += '\xAC', text, true));
  EXPECT_EQ(text, "€€");
  EXPECT_FALSE(os::TextDecoder::open("latin1//IGNORE"));
}

TEST(Os, FindsSymbolsInASharedLibrary) {
  const std::string file = os::kIsWindows ? "ucrtbase.dll" : os::library_file_name("m", 6);
  const os::SharedLibrary library(file);
  EXPECT_TRUE(os::is_library_loaded(file));
  EXPECT_TRUE(os::file_containing(library.symbol("cbrt")).ends_with(file));
  EXPECT_EQ(library.symbol("no_such_function"), nullptr);
  EXPECT_THROW(os::SharedLibrary(os::library_file_name("no_such_library", 1)), std::runtime_error);
}

TEST(Os, TellsTheMainThreadFromOthers) {
  EXPECT_TRUE(os::is_main_thread());
  std::thread([] { EXPECT_FALSE(os::is_main_thread()); }).join();
}

}  // namespace
}  // namespace ferrule::testing
