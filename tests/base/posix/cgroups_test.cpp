#include "base/os/posix/cgroups.h"

#include <gtest/gtest.h>

#include "support/scratch_folder.h"

namespace ferrule::testing {
namespace {

/// On a machine with 1,000 bytes of memory and 500 of swap.
uint64_t allowed_below(const ScratchFolder& root) {
  return os::memory_within_cgroups(1000, 500, root.path());
}

TEST(AvailableMemory, CountsOnlyTheSwapThatUnifiedCgroupsAllow) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "0::/pod/app\n");
  root.write("sys/fs/cgroup/pod/app/memory.max", "max\n");
  root.write("sys/fs/cgroup/pod/app/memory.swap.max", "max\n");
  EXPECT_EQ(allowed_below(root), 1500);
  root.write("sys/fs/cgroup/pod/app/memory.max", "200\n");
  EXPECT_EQ(allowed_below(root), 700);
  root.write("sys/fs/cgroup/pod/app/memory.swap.max", "30\n");
  EXPECT_EQ(allowed_below(root), 230);
  root.write("sys/fs/cgroup/pod/memory.swap.max", "0\n");
  EXPECT_EQ(allowed_below(root), 200);
}

TEST(AvailableMemory, CountsOnlyTheSwapThatCgroupsOfVersion1Allow) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "4:memory:/app\n1:cpu:/\n0::/\n");
  root.write("proc/sys/vm/swappiness", "0\n");
  root.write("sys/fs/cgroup/memory/app/memory.swappiness", "60\n");
  root.write("sys/fs/cgroup/memory/app/memory.limit_in_bytes", "200\n");
  root.write("sys/fs/cgroup/memory/memory.memsw.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(allowed_below(root), 700);
  root.write("sys/fs/cgroup/memory/app/memory.memsw.limit_in_bytes", "250\n");
  EXPECT_EQ(allowed_below(root), 250);
  root.write("sys/fs/cgroup/memory/app/memory.swappiness", "0\n");
  EXPECT_EQ(allowed_below(root), 200);
}

}  // namespace
}  // namespace ferrule::testing
