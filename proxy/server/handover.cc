#include "proxy/server/handover.h"

#include <array>
#include <cstring>

#include "common/base/error.h"
#include "common/base/text.h"

namespace keyway::handover {
namespace {

constexpr timeval kPatience = {.tv_sec = 5};

// One byte with two descriptors attached.
struct Parcel {
  using Numbers = std::array<int, 2>;

  Parcel() = default;
  Parcel(const Parcel&) = delete;
  Parcel& operator=(const Parcel&) = delete;

  char byte = 0;
  iovec data = {&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Numbers))> control{};
  msghdr message = {.msg_iov = &data,
                    .msg_iovlen = 1,
                    .msg_control = control.data(),
                    .msg_controllen = control.size()};
};

// An abstract socket has no permissions, so each side checks the other.
bool IsSameUser(const Descriptor& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

}  // namespace

SocketAddress DoorOf(const SocketAddress& address) {
  return SocketAddress::Unix('\0' + ("keyway-door-" + Sha1Hex(address.ToString())));
}

std::optional<Loan> Borrow(const SocketAddress& address) {
  Descriptor connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(connection.get(), SOL_SOCKET, option, &kPatience, sizeof kPatience);
  }
  const SocketAddress door = DoorOf(address);
  if (connect(connection.get(), door.get(), door.size) != 0) return std::nullopt;

  const std::string failure = "cannot take over " + address.ToString() + ": the proxy there ";
  if (!IsSameUser(connection)) throw Error(failure + "runs as another user");
  Parcel parcel;
  const ssize_t received = recvmsg(connection.get(), &parcel.message, MSG_CMSG_CLOEXEC);
  if (received < 0) throw Error(failure + "does not answer");
  const cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  if (received == 0 || header == nullptr || header->cmsg_len != CMSG_LEN(sizeof(Parcel::Numbers))) {
    throw Error(failure + "is already being taken over");
  }
  Parcel::Numbers numbers{};
  std::memcpy(numbers.data(), CMSG_DATA(header), sizeof numbers);
  return Loan{Descriptor(numbers[0]), Descriptor(numbers[1]), std::move(connection)};
}

Descriptor Lend(Descriptor visitor, const Descriptor& socket, const Descriptor& door) {
  if (!IsSameUser(visitor)) return {};
  Parcel parcel;
  const Parcel::Numbers numbers = {socket.get(), door.get()};
  cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(sizeof numbers);
  std::memcpy(CMSG_DATA(header), numbers.data(), sizeof numbers);
  if (sendmsg(visitor.get(), &parcel.message, MSG_NOSIGNAL) != 1) return {};
  return visitor;
}

void SayReady(const Descriptor& predecessor) { send(predecessor.get(), "!", 1, MSG_NOSIGNAL); }

bool HearReady(const Descriptor& successor) {
  char byte = 0;
  return recv(successor.get(), &byte, 1, 0) == 1;
}

}  // namespace keyway::handover
