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
  if (added)
    counts[newest = link] = records.size();
  return added;
}

TrackStore::OfService &TrackStore::of(const std::string &service) {
  std::lock_guard lock(mutex);
  return services[service];
}

Status TrackStore::load(Chain &chain, uint64_t link) const {
  std::vector<std::pair<uint64_t, std::string>> lacking;
  while (link != chain.newest && link != 0) {
    Expected<std::string> file = readFile(pathOf(link), UINT64_MAX >> 1);
    if (!file)
      return file.error();
    if (file->size() < sizeof(LinkHeader) || nameOf(asBytes(*file)) != link)
      return Error{quote(pathOf(link).native()) + " is damaged"};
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
  auto &[own, chain] = of(service);
  std::unique_lock lock(own);
  if (Status loaded =
          chain.counts.contains(link) ? Status() : load(chain, link);
      !loaded)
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

  auto &[own, chain] = of(service);
  std::lock_guard lock(own);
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
