#include "runtime/net/Channel.h"

#include <algorithm>
#include <cstring>
#include <sys/eventfd.h>
#include <sys/socket.h>

namespace ds {
namespace {

/// A peer that lets this much pile up has stopped reading.
constexpr size_t maxBacklogBytes = 2 * Session::maxFrameBytes;
/// Bounds one exchange(), so that a busy peer cannot hold up the others.
constexpr int maxReadsPerExchange = 64;

/// Room for one descriptor beside a message.
struct Ancillary {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> bytes{};

  void addTo(msghdr &header) {
    header.msg_control = bytes.data();
    header.msg_controllen = bytes.size();
  }
};

} // namespace

Channel::Channel(FileDescriptor socket, Session::Role role,
                 const Secret &secret)
    : socket(std::move(socket)), session(role, secret) {}

pollfd Channel::interest() const {
  return {socket.get(),
          static_cast<short>(POLLIN | (hasBacklog() ? POLLOUT : 0)), 0};
}

void Channel::send(ByteSpan frame, int attached) {
  if (writeFailure)
    return;
  if (frame.size() > Session::maxFrameBytes)
    writeFailure = Error{"a control message is too large"};
  else if (session.outgoing.size() > maxBacklogBytes)
    writeFailure = Error{"the peer has stopped reading"};
  if (writeFailure) {
    // Wakes whoever polls, on both ends.
    shutdown(socket.get(), SHUT_RDWR);
    return;
  }
  if (attached >= 0)
    toAttach = attached;
  session.send(frame);
  write();
}

void Channel::write() {
  while (hasBacklog() && !writeFailure) {
    iovec bytes{session.outgoing.data(), session.outgoing.size()};
    msghdr header{.msg_iov = &bytes, .msg_iovlen = 1};
    Ancillary ancillary;
    if (toAttach >= 0) {
      ancillary.addTo(header);
      cmsghdr *rights = CMSG_FIRSTHDR(&header);
      rights->cmsg_len = CMSG_LEN(sizeof(int));
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(rights), &toAttach, sizeof(int));
    }
    ssize_t sent = sendmsg(socket.get(), &header, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      toAttach = -1;
      session.outgoing.erase(session.outgoing.begin(),
                             session.outgoing.begin() + sent);
    } else if (errno == EAGAIN) {
      return;
    } else if (errno != EINTR) {
      writeFailure = systemError("send");
    }
  }
  // A stager has thousands of these, and each has carried a kernel.
  if (!hasBacklog())
    session.outgoing = Bytes();
}

void Channel::read() {
  std::array<std::byte, 16384> piece;
  for (int round = 0; round < maxReadsPerExchange && !readFailure; ++round) {
    iovec bytes{piece.data(), piece.size()};
    msghdr header{.msg_iov = &bytes, .msg_iovlen = 1};
    Ancillary ancillary;
    ancillary.addTo(header);
    ssize_t got =
        recvmsg(socket.get(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
      return;
    if (got <= 0) {
      readFailure = got == 0 || errno == ECONNRESET
                        ? Error{"the connection was closed"}
                        : systemError("receive");
      return;
    }
    if (const cmsghdr *rights = CMSG_FIRSTHDR(&header))
      // Padding leaves room for a second descriptor, which must be closed too.
      for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= rights->cmsg_len;
           at += sizeof(int)) {
        int number = -1;
        std::memcpy(&number, CMSG_DATA(rights) + at, sizeof(int));
        received = FileDescriptor(number);
      }
    std::vector<Bytes> whole;
    if (Status understood =
            session.receive({piece.data(), static_cast<size_t>(got)}, whole);
        !understood)
      readFailure = understood.error();
    std::ranges::move(whole, std::back_inserter(frames));
  }
}

Status Channel::exchange() {
  size_t framesBefore = frames.size();
  read();
  write();
  if (readFailure)
    return *readFailure;
  // A peer that has left may have said more than one exchange reads.
  if (writeFailure && frames.size() == framesBefore)
    return *writeFailure;
  return {};
}

std::optional<Bytes> Channel::next() {
  if (frames.empty())
    return std::nullopt;
  Bytes frame = std::move(frames.front());
  frames.pop_front();
  return frame;
}

Status Channel::await(Instant deadline, const std::function<bool()> &done) {
  while (!done()) {
    if (Clock::now() >= deadline)
      return Error{"no answer came in time"};
    pollfd wanted = interest();
    pollUntil({&wanted, 1}, deadline);
    if (Status open = exchange(); !open && !done())
      return open;
  }
  return {};
}

Status Channel::awaitAuthentication(Instant deadline) {
  return await(deadline, [&] { return authenticated() && !hasBacklog(); });
}

Expected<Bytes> Channel::awaitFrame(Instant deadline) {
  if (Status came = await(deadline, [&] { return !frames.empty(); }); !came)
    return came.error();
  return *next();
}

void pollUntil(std::span<pollfd> interests, Instant deadline) {
  constexpr int64_t second = 1'000'000'000;
  int64_t left = std::max<int64_t>(
      std::chrono::nanoseconds(deadline - Clock::now()).count(), 0);
  timespec timeout{left / second, left % second};
  ppoll(interests.data(), interests.size(), &timeout, nullptr);
}

Doorbell::Doorbell() : event(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Doorbell::ring() const { eventfd_write(event.get(), 1); }

void Doorbell::reset() const {
  eventfd_t ignored = 0;
  eventfd_read(event.get(), &ignored);
}

} // namespace ds
