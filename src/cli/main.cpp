// The `ferrule` command's exit codes.
#include <cstdio>
#include <new>

#include "base/check.h"
#include "cli/arguments.h"
#include "cli/command_line.h"
#include "ferrule/rewrite.h"
#include "ferrule/stream.h"

int main(int argc, char** argv) {
  using namespace ferrule;
  constexpr int kExitFailure = 1;
  constexpr int kExitUsage = 2;
  constexpr int kExitDifference = 3;
  // A URL given in place of a path ends up quoted in the error, so its credentials are removed.
  const auto message_of = [&](const std::exception& error) {
    std::string message = error.what();
    for (int i = 1; i < argc; ++i) message = stream::without_secrets(message, argv[i]);
    return message;
  };
  const auto usage_error = [&](const std::exception& error) {
    std::fprintf(stderr, "error: %s\nRun with --help for usage.\n", message_of(error).c_str());
    return kExitUsage;
  };
  try {
    cli::run_command_line(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      fail(ErrorKind::File, "cannot write to standard output");
    }
    return 0;
  } catch (const cli::UsageError& error) {
    return usage_error(error);
  } catch (const PathError& error) {
    return usage_error(error);
  } catch (const MismatchError& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return kExitDifference;
  } catch (const cli::FoundDifference& found) {
    std::fflush(stdout);
    std::fprintf(stderr, "%s\n", found.what());
    return kExitDifference;
  } catch (const std::bad_alloc&) {
    std::fputs("error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", message_of(error).c_str());
  }
  return kExitFailure;
}
