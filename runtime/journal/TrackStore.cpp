#include "runtime/journal/TrackStore.h"

#include "runtime/support/Checksum.h"
#include "runtime/support/Text.h"

#include <cstring>
#include <ranges>

namespace ds {
namespace {

/// The rows follow it.
struct LinkHeader {
  uint64_t previous = 0, rowBytes = 0;

  static LinkHeader of(ByteSpan file) {
    LinkHeader header;
    std::memcpy(&header, file.data(), sizeof(header));
    return header;
  }
};

uint64_t nameOf(ByteSpan file) {
  return (checksum(file) & TrackState::linkMask) | 1;
}

} // namespace

Status TrackStore::Chain::append(uint64_t link, ByteSpan file) {
  Status added = records.add(file.subspan(sizeof(LinkHeader)),
                             LinkHeader::of(file).rowBytes);
  if (!added)
    return added;
  counts[newest = link] = records.size();
  fileBytes += file.size();
  return {};
}

uint64_t TrackStore::sizeBytes() {
  std::lock_guard lock(mutex);
  uint64_t total = 0;
  for (const auto &[name, service] : services)
    total += service.sizeBytes;
  return total;
}

TrackStore::OfService &TrackStore::of(const std::string &service) {
  std::lock_guard lock(mutex);
  return services[service];
}

Status TrackStore::load(Chain &chain, uint64_t link) const {
  std::vector<std::pair<uint64_t, std::string>> lacking;
  for (uint64_t roomBytes = mostBytes - std::min(mostBytes, chain.fileBytes);
       link != chain.newest && link != 0;) {
    std::error_code unknown;
    if (uint64_t size = std::filesystem::file_size(pathOf(link), unknown);
        !unknown && size > roomBytes) {
      chain = {.fileBytes = mostBytes};
      return Error{"they take more than " + formatBytes(mostBytes)};
    }
    Expected<std::string> file = readFile(pathOf(link), roomBytes);
    if (!file)
      return file.error();
    if (file->size() < sizeof(LinkHeader) || nameOf(asBytes(*file)) != link)
      return Error{quote(pathOf(link).native()) + " is damaged"};
    roomBytes -= file->size();
    lacking.emplace_back(link, std::move(*file));
    link = LinkHeader::of(asBytes(lacking.back().second)).previous;
  }
  if (link != chain.newest)
    chain = {};
  for (const auto &[name, file] : lacking | std::views::reverse)
    if (Status added = chain.append(name, asBytes(file)); !added)
      return added;
  return {};
}

Expected<TrackView> TrackStore::view(const std::string &service,
                                     uint64_t link) {
  auto &[own, chain, heldBytes] = of(service);
  std::unique_lock lock(own);
  Status loaded = chain.counts.contains(link) ? Status() : load(chain, link);
  heldBytes = chain.records.sizeBytes();
  if (!loaded)
    return Error{"the ids that are tracked are not to be had: " +
                 loaded.error().message};
  return TrackView{std::move(lock), &chain.records, chain.counts.at(link)};
}

Expected<uint64_t> TrackStore::add(const std::string &service, uint64_t link,
                                   const Arrivals &arrivals, bool sync) {
  if (arrivals.count == 0)
    return link;
  LinkHeader header{link, arrivals.rows.size() / arrivals.count};
  Bytes file = copyBytes(&header, sizeof(header));
  file.insert(file.end(), arrivals.rows.begin(), arrivals.rows.end());
  uint64_t name = nameOf(file);

  OfService &own = of(service);
  Chain &chain = own.chain;
  std::lock_guard lock(own.mutex);
  Status done = load(chain, link);
  if (done && !folder.empty()) {
    ByteSpan whole = file;
    done = makeFolders(folder);
    if (done)
      done = writeWhole(pathOf(name), {&whole, 1}, sync);
    for (const Path &above : {folder, folder.parent_path()})
      if (done && sync)
        done = syncPath(above);
  }
  if (done)
    done = chain.append(name, file);
  if (!done)
    return done.error();
  return name;
}

} // namespace ds
