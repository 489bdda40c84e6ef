#include <csignal>
#include <exception>

#include "common/base/exit_status.h"
#include "common/net/signal.h"
#include "tools/keywayctl/cli/command_line.h"
#include "tools/keywayctl/cli/session.h"

namespace keyway {
namespace {

// How long a command may take to let go of its holds, before it is cancelled.
constexpr Milliseconds kStopDeadline{1000};

Task<> RunToEnd(AdminSession& session, std::exception_ptr& failure) {
  try {
    co_await session.arguments.command(session);
  } catch (...) {
    failure = std::current_exception();
  }
  session.loop.Stop();
}

void RunCommand(Arguments& arguments, Output& output) {
  const Config config = LoadConfig(arguments.config);
  Loop loop;
  AdminSession session(loop, arguments, config, output);
  Timer deadline(loop, [&loop] { loop.Stop(); });
  const auto stop = [&] {
    if (!session.changing() || arguments.move.stop.requested()) return loop.Stop();
    arguments.move.stop.Request();
    deadline.Start(kStopDeadline);
  };
  const Signal on_interrupt(loop, SIGINT, stop);
  const Signal on_terminate(loop, SIGTERM, stop);

  std::exception_ptr failure;
  const Task<> command = RunToEnd(session, failure);
  if (command.running()) loop.Run();
  try {
    if (command.running()) throw Stopped();
    if (failure) std::rethrow_exception(failure);
  } catch (const Stopped&) {
    throw Error(session.changing() ? "stopped; " + session.advice : "stopped; nothing was changed");
  }
}

int Run(int count, const char* const* words) {
  Arguments arguments;
  ParseCommandLine(count, words, arguments);
  if (arguments.command == nullptr) return 0;
  Output output(arguments.json);
  int status = 0;
  try {
    RunCommand(arguments, output);
  } catch (const Error& error) {
    output.Fail(error.what());
    status = ExitStatusFor(error);
  }
  output.Finish();
  return status;
}

}  // namespace
}  // namespace keyway

int main(int count, char** words) {
  // A closed pipe or socket must not end a move.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  try {
    return keyway::Run(count, words);
  } catch (const std::exception& error) {
    keyway::Output(false).Fail(error.what());
    return keyway::ExitStatusFor(error);
  }
}
