// GCC 12's libstdc++ has a new version of std::condition_variable::wait, which is all that Ferrule
// would need of it, and many conda environments have GCC 11's. The linker sends the package's calls
// here, to the first version. That differs only in that a waiting thread cannot be cancelled.
extern "C" {

void first_condition_wait(void* condition, void* lock);
asm(".symver first_condition_wait, "
    "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE@GLIBCXX_3.4.11");

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): --wrap names it.
void __wrap__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE(void* condition, void* lock) {
  first_condition_wait(condition, lock);
}
}
