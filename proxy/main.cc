#include <spdlog/spdlog.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

#include "common/base/exit_status.h"
#include "common/config/load.h"
#include "common/log/log.h"
#include "proxy/commands/manual.h"
#include "proxy/server/server.h"

namespace keyway {
namespace {

void PrintSettings(const Config& config) {
  for (const auto& [key, value] : DescribeConfig(config)) {
    fmt::print("{}:{}{}\n", key, value.empty() ? "" : " ", value);
  }
}

int Serve(const Server::Options& options, const Config& config) {
  Log log;
  log.Configure(config);
  int status = 0;
  try {
    Server(options, config, log).Run();
    spdlog::info("stopped");
  } catch (const Error& error) {
    spdlog::error("{}", error.what());
    status = ExitStatusFor(error);
  }
  alarm(0);
  return status;
}

int Main(int argc, char** argv) {
  Server::Options options = {.command = {argv, argv + argc}};
  bool check = false;
  bool list = false;
  CLI::App app("Keyway makes many Redis or Valkey servers look like one.", "keyway");
  AddBackendFlags(app, options.source);
  AddConfigFlag(app, options.source, "listen", "ADDR", "Where clients connect [127.0.0.1:6380]");
  AddConfigFlag(app, options.source, "admin", "ADDR", "Where to serve the dashboard and metrics");
  AddConfigFlag(app, options.source, "workers", "N", "Threads [one for each CPU, at most 4]");
  app.add_flag("--check", check, "Check the settings, print them and exit");
  app.add_flag("--takeover", options.takeover, "Replace the proxy that has these addresses");
  app.add_flag("--list-commands", list, "Print how commands differ from one Redis, and exit");
  app.set_version_flag("--version", "keyway " KEYWAY_VERSION);
  app.footer(
      "An address is host:port, [v6]:port, unix:/path, redis://... or rediss://...\n"
      "A flag wins over the same key in the file. SIGHUP reloads, SIGUSR2 upgrades, SIGTERM "
      "stops.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ExtrasError&) {
    // CLI11 would repeat the argument, which may be a URL with a password.
    const std::string extra = app.remaining().front();
    if (extra.starts_with('-')) {
      throw UsageError("unknown flag " + extra.substr(0, extra.find('=')) + "; see --help");
    }
    throw UsageError("stray argument: give a file with -c, and lists as A,B,C; see --help");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }

  if (list) {
    fmt::print("{}", ListCommandNotes());
    return 0;
  }
  const Config config = LoadProxyConfig(options.source);
  if (!check) return Serve(options, config);
  PrintSettings(config);
  return 0;
}

}  // namespace
}  // namespace keyway

int main(int argc, char** argv) {
  try {
    return keyway::Main(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "keyway: %s\n", error.what());
    return keyway::ExitStatusFor(error);
  }
}
