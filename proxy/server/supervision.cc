#include "proxy/server/supervision.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "proxy/server/descriptor.h"
#include "proxy/server/socket_address.h"

namespace keyway {

void NotifyServiceManager(std::string_view state) {
  const char* variable = std::getenv("NOTIFY_SOCKET");  // NOLINT(concurrency-mt-unsafe): never set
  if (variable == nullptr) return;
  std::string name = variable;
  if (name.starts_with('@')) name.front() = '\0';
  const SocketAddress address = SocketAddress::Unix(name);
  const Descriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(sender.get(), state.data(), state.size(), MSG_NOSIGNAL, address.get(), address.size);
}

Upgrader::Upgrader(Loop& loop, std::vector<std::string> command)
    : loop_(loop), command_(std::move(command)) {
  if (std::ranges::count(command_, "--takeover") == 0) command_.emplace_back("--takeover");
}

void Upgrader::Start() {
  if (child_) return spdlog::warn("not upgrading: process {} is still starting", child_.get()->pid);
  std::vector<char*> arguments;
  arguments.reserve(command_.size() + 1);
  for (std::string& argument : command_) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  std::array<uv_stdio_container_t, 3> streams{};
  for (const int number : {STDOUT_FILENO, STDERR_FILENO}) {
    streams.at(number) = {.flags = UV_INHERIT_FD, .data = {.fd = number}};
  }
  const auto on_exit = [](uv_process_t* child, int64_t status, int signal) {
    spdlog::error("the upgrade failed: process {} ended with status {}", child->pid,
                  signal == 0 ? status : 128 + signal);
    OwnerOf<Upgrader>(child)->child_.Close();
  };
  const uv_process_options_t options = {.exit_cb = on_exit,
                                        .file = arguments.front(),
                                        .args = arguments.data(),
                                        .stdio_count = streams.size(),
                                        .stdio = streams.data()};
  if (const int status = uv_spawn(loop_.get(), child_.Create(this), &options); status != 0) {
    spdlog::error("the upgrade failed: cannot run {}: {}", command_.front(), uv_strerror(status));
    child_.Close();
    return;
  }
  spdlog::info("upgrading: started process {}", child_.get()->pid);
}

}  // namespace keyway
