#include <gmock/gmock.h>

#include "ferrule/vision.h"
#include "support/scratch_folder.h"

namespace ferrule::testing {
namespace {

TEST(Labels, AreDecodedFromTheirEncoding) {
  const ScratchFolder folder;
  const std::string path = folder.write("labels.txt", "tea\r\ncaf\xE9 \x80\r\n");
  EXPECT_THAT(read_labels(path, "windows-1252"), ::testing::ElementsAre("tea", "café €"));
  EXPECT_THAT(
      [&] { read_labels(path); },
      ::testing::ThrowsMessage<Error>(::testing::HasSubstr("line 2: the text is not UTF-8")));
}

}  // namespace
}  // namespace ferrule::testing
