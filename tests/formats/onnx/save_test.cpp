// Saving a model as two files.
#ifndef _WIN32
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <csignal>
#include <filesystem>
#include <set>

#include "base/os/folders.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/writer.h"
#include "support/scratch_folder.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

/// Its weights are all `version`, and so is its producer's name.
void save_version(int version, const std::string& path, bool external_data = true) {
  const auto graph = std::make_shared<ir::Graph>();
  Tensor weights(DataType::Int32, {1000});
  std::fill_n(weights.data<int32_t>(), weights.size(), version);
  graph->variable("w")->initializer = ir::make_constant(weights);
  graph->set_outputs({graph->variable("w")});
  onnx::save_model({.graph = graph, .producer_name = std::to_string(version)}, path, external_data);
}

/// Fails the test if the weights are of another version than the model.
int version_at(const std::string& path) {
  const ir::Model model = onnx::load_model(path);
  const int version = model.graph->find("w")->initializer->tensor().data<int32_t>()[999];
  EXPECT_EQ(model.producer_name, std::to_string(version));
  return version;
}

#ifndef _WIN32
/// Runs `work` in a child, and calls `look` while that is stopped before and after each system
/// call. What `look` sees is what a kill there would leave.
void at_each_system_call(FunctionRef<void()> work, FunctionRef<void()> look) {
  const pid_t child = fork();
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0 || raise(SIGSTOP) != 0) _exit(1);
    try {
      work();
    } catch (const Error&) {
      _exit(2);
    }
    _exit(0);
  }
  int status = 0;
  while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
    EXPECT_NO_THROW(look());
    ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
  }
  EXPECT_EQ(status, 0);
}

TEST(TwoFileSave, LeavesAWholeModelAtEveryMomentAndTheNextSaveTidiesUp) {
  const ScratchFolder folder;
  const std::string path = folder.path("m.onnx");
  save_version(1, path);
  std::vector<int> versions;
  std::set<std::pair<int, std::vector<std::string>>> states;
  const auto look = [&] {
    const int version = version_at(path);
    if (versions.empty() || versions.back() != version) versions.push_back(version);
    if (!states.emplace(version, folder.names()).second) return;
    const ScratchFolder after_kill;
    fs::copy(folder.path(), after_kill.path());
    save_version(3, after_kill.path("m.onnx"));
    EXPECT_EQ(version_at(after_kill.path("m.onnx")), 3);
    EXPECT_THAT(after_kill.names(), ElementsAre("m.onnx", "m.onnx.data"));
  };
  at_each_system_call([&] { save_version(2, path); }, look);
  EXPECT_THAT(versions, ElementsAre(1, 2));
  EXPECT_THAT(folder.names(), ElementsAre("m.onnx", "m.onnx.data"));
}
#endif

TEST(TwoFileSave, SparesTheWeightsOfOtherModels) {
  const ScratchFolder folder;
  const std::string path = folder.path("m.onnx");
  folder.write("m.onnx.notes.data", "not weights");
  save_version(1, path);
  fs::rename(os::parse_path(path), os::parse_path(folder.path("renamed.onnx")));
  save_version(2, path);
  fs::copy(os::parse_path(path), os::parse_path(folder.path("m.onnx.backup")));
  save_version(3, path);
  save_version(4, path);
  EXPECT_EQ(version_at(folder.path("renamed.onnx")), 1);
  EXPECT_EQ(version_at(folder.path("m.onnx.backup")), 2);
  EXPECT_EQ(version_at(path), 4);
  EXPECT_EQ(folder.names().size(), 7);

  os::try_remove_file(folder.path("m.onnx.backup"));
  save_version(5, path, /*external_data=*/false);
  EXPECT_THAT(folder.names(),
              ElementsAre("m.onnx", "m.onnx.data", "m.onnx.notes.data", "renamed.onnx"));
}

#ifndef _WIN32
TEST(TwoFileSave, KeepsTheWeightsPermissions) {
  const ScratchFolder folder;
  const std::string path = folder.path("m.onnx");
  const fs::perms owners = fs::perms::owner_read | fs::perms::owner_write;
  save_version(1, path);
  fs::permissions(path + ".data", owners);
  save_version(2, path);
  EXPECT_EQ(fs::status(path + ".data").permissions(), owners);
}
#endif

}  // namespace
}  // namespace ferrule::testing
