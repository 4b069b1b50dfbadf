#include "runtime/stager/server/Handshakes.h"

namespace ds {

bool Handshakes::hasRoom(Instant now) const {
  return waiting.size() < capacity || now - waiting.front().since >= grace;
}

void Handshakes::add(Channel channel, Instant now) {
  if (waiting.size() == capacity)
    waiting.pop_front();
  waiting.push_back({std::move(channel), now});
}

std::vector<pollfd> Handshakes::interests() const {
  std::vector<pollfd> all;
  for (const Waiting &each : waiting)
    all.push_back(each.channel.interest());
  return all;
}

std::vector<Channel> Handshakes::advance(Instant now) {
  if (waiting.empty())
    return {};
  std::vector<pollfd> polled = interests();
  pollUntil(polled, Instant());
  std::vector<Channel> proven;
  auto each = waiting.begin();
  for (const pollfd &ready : polled) {
    bool isOpen = !ready.revents || each->channel.exchange();
    bool isProven = each->channel.authenticated();
    if (isProven)
      proven.push_back(std::move(each->channel));
    each = isProven || !isOpen || now - each->since > timeout
               ? waiting.erase(each)
               : std::next(each);
  }
  return proven;
}

} // namespace ds
