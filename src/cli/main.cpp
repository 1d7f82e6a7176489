// The `ferrule` command's exit codes.
#include <cstdio>
#include <new>

#include "base/check.h"
#include "base/os/process.h"
#include "cli/arguments.h"
#include "cli/command_line.h"
#include "cli/text.h"
#include "ferrule/rewrite.h"
#include "ferrule/stream.h"

int main(int argc, char** argv) {
  using namespace ferrule;
  constexpr int kExitFailure = 1;
  constexpr int kExitUsage = 2;
  constexpr int kExitDifference = 3;
  os::use_binary_streams();
  const std::vector<std::string> words = os::program_arguments(argc, argv);
  // A URL given in place of a path ends up quoted in the error, so its credentials are removed.
  const auto message_of = [&](const std::exception& error) {
    std::string message = error.what();
    for (size_t i = 1; i < words.size(); ++i) message = stream::without_secrets(message, words[i]);
    return message;
  };
  const auto usage_error = [&](const std::exception& error) {
    cli::print_to_stderr("error: {}\nRun with --help for usage.\n", message_of(error));
    return kExitUsage;
  };
  try {
    cli::run_command_line(words);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      fail(ErrorKind::File, "cannot write to standard output");
    }
    return 0;
  } catch (const cli::UsageError& error) {
    return usage_error(error);
  } catch (const PathError& error) {
    return usage_error(error);
  } catch (const MismatchError& error) {
    cli::print_to_stderr("error: {}\n", error.what());
    return kExitDifference;
  } catch (const cli::FoundDifference& found) {
    std::fflush(stdout);
    cli::print_to_stderr("{}\n", found.what());
    return kExitDifference;
  } catch (const std::bad_alloc&) {
    os::print(os::Stream::Error, "error: out of memory\n");
  } catch (const std::exception& error) {
    cli::print_to_stderr("error: {}\n", message_of(error));
  }
  return kExitFailure;
}
