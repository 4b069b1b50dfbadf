#include "runtime/tap/Outbox.h"

namespace ds {

Status Outbox::send(Channel &channel, std::vector<message::Message> added) {
  for (message::Message &outgoing : added) {
    if (Status sent = sendWaiting(channel); !sent)
      return sent;
    if (auto *offer = std::get_if<message::Offer>(&outgoing))
      if (std::holds_alternative<message::Dropped>(offer->location) ||
          (std::holds_alternative<message::InLog>(offer->location) &&
           channel.hasBacklog()))
        reduceToOutline(offer->block);
    waiting.push_back(std::move(outgoing));
  }
  return sendWaiting(channel);
}

Status Outbox::sendWaiting(Channel &channel) {
  for (; !waiting.empty() && !channel.hasBacklog(); waiting.pop_front()) {
    if (auto *offer = std::get_if<message::Offer>(&waiting.front())) {
      if (const auto *place = std::get_if<message::InLog>(&offer->location);
          place && offer->block.parts.empty())
        if (Status read =
                completeOutline(offer->block, log.path(), place->offset);
            !read)
          return read;
      schemas.shorten(*offer);
    }
    channel.send(message::encodeMessage(waiting.front()));
  }
  return {};
}

} // namespace ds
