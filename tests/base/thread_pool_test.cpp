#include "base/thread_pool.h"

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <thread>

#include "support/latch.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

/// Also checks that no two tasks run at once under one thread number.
bool runs_each_task_once(Team& team, int64_t count) {
  std::vector<std::atomic<int>> runs(count);
  std::vector<std::atomic<bool>> busy(team.size());
  team.for_each(count, [&](int64_t task, int thread) {
    runs[task] += busy.at(thread).exchange(true) ? 2 : 1;
    busy[thread] = false;
  });
  return std::all_of(runs.begin(), runs.end(), [](const auto& times) { return times == 1; });
}

/// Returns only if every thread of the team takes part.
void meet_every_thread(Team& team) {
  Latch arrivals(team.size());
  team.for_each(team.size(), [&](int64_t, int) { arrivals.arrive_and_wait(); });
}

TEST(Team, RunsEveryTaskOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads, ThreadPool::Start::All);
    Team team(pool);
    meet_every_thread(team);
    for (int64_t count = 0; count < 200; ++count) ASSERT_TRUE(runs_each_task_once(team, count));
  }
  Team alone;
  EXPECT_TRUE(runs_each_task_once(alone, 10));
}

TEST(Team, RunsLoopsOfChangingSizesOnManyThreads) {
  for (const auto start : {ThreadPool::Start::All, ThreadPool::Start::UpToCpus}) {
    ThreadPool pool(21, start);
    Team team(pool);
    for (int64_t loop = 0; loop < 300; ++loop)
      ASSERT_TRUE(runs_each_task_once(team, loop * 7 % 45));
  }
}

TEST(Team, GivesALoopOfFewTasksOnlyThatManyThreads) {
  ThreadPool pool(6, ThreadPool::Start::All);
  Team team(pool);
  meet_every_thread(team);
  Latch arrivals(3);
  team.for_each(3, [&](int64_t, int thread) {
    arrivals.arrive_and_wait();
    EXPECT_LT(thread, 3);
  });
}

TEST(Team, CoversARangeInPiecesOfAtLeastTheGrain) {
  ThreadPool pool(3, ThreadPool::Start::All);
  Team team(pool);
  for (const int64_t count : {0, 1, 7, 64, 1001}) {
    for (const int64_t grain : {0, 1, 5, 100}) {
      std::vector<std::atomic<int>> runs(count);
      team.for_ranges(count, grain, [&](int64_t begin, int64_t end, int) {
        EXPECT_GE(end - begin, std::min(count, std::max<int64_t>(grain, 1)));
        for (int64_t i = begin; i < end; ++i) ++runs[i];
      });
      EXPECT_EQ(std::count(runs.begin(), runs.end(), 1), count);
    }
  }
}

TEST(Team, PassesOnAnExceptionFromAnyThreadAndWorksAfterwards) {
  ThreadPool pool(3, ThreadPool::Start::All);
  Team team(pool);
  for (int thrower = 0; thrower < team.size(); ++thrower) {
    Latch arrivals(team.size());
    const auto task = [&](int64_t, int thread) {
      arrivals.arrive_and_wait();
      require(thread != thrower, "thrown");
    };
    EXPECT_EQ(error_of([&] { team.for_each(team.size(), task); }), "thrown");
    EXPECT_TRUE(runs_each_task_once(team, 100));
  }
}

TEST(Team, WorksAloneWhileAnotherHoldsThePool) {
  ThreadPool pool(2, ThreadPool::Start::All);
  Team second(pool);
  {
    Team first(pool);
    meet_every_thread(first);
    second.for_each(20, [](int64_t, int thread) { EXPECT_EQ(thread, 0); });
  }
  meet_every_thread(second);
}

TEST(Team, ManyCallersShareOnePool) {
  ThreadPool pool(3, ThreadPool::Start::All);
  std::vector<std::thread> callers(4);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int64_t count = 0; count < 100; ++count) {
        Team team(pool);
        EXPECT_TRUE(runs_each_task_once(team, count));
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
}

#ifndef _WIN32
TEST(ThreadPool, StartsAfreshInTheChildOfAFork) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer does not allow new threads after a fork";
#endif
  ThreadPool pool(3, ThreadPool::Start::All);
  Team holder(pool);
  meet_every_thread(holder);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(60);  // Turns a deadlock into a failure.
    Team team(pool);
    meet_every_thread(team);
    _exit(runs_each_task_once(team, 100) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(runs_each_task_once(holder, 100));
}
#endif

}  // namespace
}  // namespace ferrule::testing
