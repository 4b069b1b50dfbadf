#include "runtime/model/Marshal.h"
#include "runtime/pipeline/collective/Bitmaps.h"
#include "runtime/pipeline/collective/Collectives.h"
#include "runtime/pipeline/collective/Shares.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <bit>
#include <set>

namespace ds {
namespace {

constexpr uint32_t maxBins = 65'536;
constexpr uint64_t samplesPerBin = 64;
/// Roaring keeps so many numbers together. If no two members share such a
/// stretch, the joined bitmaps have the same bytes for any communicator.
constexpr uint64_t containerLength = 65'536;
constexpr uint64_t searchTileLength = 2048;

Stretch containersOf(const Communicator &comm, Stretch all) {
  Stretch own =
      shareOf(comm, {0, (all.size() + containerLength - 1) / containerLength});
  return Stretch{own.first * containerLength, own.end * containerLength}.within(
      all);
}

/// Where each bin but the first begins: at quantiles of records that are picked
/// by their places alone.
std::vector<double> chooseEdges(const Communicator &comm, RecordReader &reader,
                                Key key, uint32_t bins) {
  // Odd, so as not to beat with a lattice.
  uint64_t stride = reader.all().size() / (bins * samplesPerBin) | 1;
  std::vector<double> own, values, sample, edges;
  for (Stretch rest = containersOf(comm, reader.all()); rest.size() > 0;) {
    Stretch tile = rest.take(containerLength);
    std::vector<uint64_t> picked;
    for (uint64_t i = alignUp(tile.first, stride); i < tile.end; i += stride)
      picked.push_back(i);
    if (picked.empty())
      continue;
    reader.gatherValues(key, picked, values);
    std::ranges::copy_if(values, std::back_inserter(own),
                         [](double value) { return !std::isnan(value); });
  }
  for (const std::vector<double> &theirs : comm.share(own))
    sample.insert(sample.end(), theirs.begin(), theirs.end());
  std::ranges::sort(sample);
  std::ranges::unique_copy(sample, std::back_inserter(edges));
  // Few values get a bin each, however rare some are.
  if (edges.size() > bins) {
    edges.clear();
    for (uint32_t bin = 0; bin < bins; ++bin)
      edges.push_back(sample[bin * sample.size() / bins]);
  }
  if (!edges.empty())
    edges.erase(edges.begin());
  return edges;
}

/// std::upper_bound() for all values at once, a level at a time, so that no
/// search waits for a load or misses a branch.
/// `edges` are padded with NaN to a power of two.
void findBins(std::span<const double> edges, std::span<const double> values,
              std::vector<uint32_t> &bins) {
  bins.assign(values.size(), 0);
  for (size_t half = edges.size() / 2; half > 0; half /= 2)
    for (size_t i = 0; i < values.size(); ++i)
      bins[i] =
          2 * bins[i] + (edges[(2 * bins[i] + 1) * half - 1] <= values[i]);
}

/// NaN is in no bin, since it meets no comparison.
std::vector<Bin> fillBins(RecordReader &reader, Key key, Stretch records,
                          std::vector<double> edges) {
  std::vector<Bin> bins(edges.size() + 1);
  edges.resize(std::bit_ceil(bins.size()), NAN);
  std::vector<Bitmap> bitmaps(bins.size());
  std::vector<std::vector<uint32_t>> added(bins.size());
  std::vector<double> values;
  std::vector<uint32_t> binOf;
  while (records.size() > 0) {
    for (Stretch rest = records.take(containerLength); rest.size() > 0;) {
      Stretch tile = rest.take(searchTileLength);
      reader.readValues(key, tile, values);
      findBins(edges, values, binOf);
      for (size_t i = 0; i < values.size(); ++i)
        if (!std::isnan(values[i])) {
          bins[binOf[i]].bounds.cover({values[i], values[i]});
          added[binOf[i]].push_back(tile.first + i);
        }
    }
    for (size_t bin = 0; bin < bins.size(); ++bin) {
      roaring_bitmap_add_many(bitmaps[bin].get(), added[bin].size(),
                              added[bin].data());
      added[bin].clear();
    }
  }
  for (size_t bin = 0; bin < bins.size(); ++bin)
    bins[bin].bitmap = std::exchange(bitmaps[bin], {}).serialize();
  return bins;
}

/// An integer beyond 2^53 may have been rounded inwards.
double widened(double bound, double towards) {
  return std::abs(bound) < 0x1p53 ? bound : std::nextafter(bound, towards);
}

/// Empty bins are left out.
std::vector<Bin> joinBins(const std::vector<std::vector<Bin>> &byMember,
                          bool areIntegers) {
  std::vector<Bin> joined;
  for (size_t bin = 0; bin < byMember[0].size(); ++bin) {
    BinBounds bounds;
    Bitmap all;
    for (const std::vector<Bin> &theirs : byMember) {
      bounds.cover(theirs[bin].bounds);
      roaring_bitmap_or_inplace(all.get(),
                                Bitmap::parse(theirs[bin].bitmap)->get());
    }
    if (areIntegers)
      bounds = {widened(bounds.least, -INFINITY),
                widened(bounds.most, INFINITY)};
    if (!roaring_bitmap_is_empty(all.get()))
      joined.push_back({bounds, all.serialize()});
  }
  return joined;
}

/// Consecutive ranks, with about as many records for each member.
std::vector<RecordRange> ranksOf(const Communicator &comm,
                                 const InputFile &input) {
  uint64_t total = 0, passed = 0;
  for (const RecordRange &range : input.blocks)
    total += range.count;
  std::vector<RecordRange> own;
  for (const RecordRange &range : input.blocks) {
    if ((passed + range.count / 2) * comm.size() / (total + 1) ==
        comm.ownRank())
      own.push_back(range);
    passed += range.count;
  }
  return own;
}

Expected<std::vector<Block>> copyBlocks(const Task &task,
                                        const InputFile &input) {
  Expected<StepReader> reader = StepReader::open(input);
  if (!reader)
    return reader.error();
  std::vector<Block> blocks;
  for (const RecordRange &range : ranksOf(task.comm, input))
    blocks.push_back(makeBlock(input, input.attributesOf(range.rank),
                               range.rank,
                               reader->page(range.rank).describe(false)));
  BlockFiller filler(task, std::move(blocks));
  for (size_t block = 0; block < filler.blocks().size(); ++block) {
    BlockInput pages = reader->page(filler.blocks()[block].rank);
    for (size_t i = 0; i < input.fields.size(); ++i)
      if (Status read = pages.read(i).forEachPiece([&](ByteSpan piece) {
            filler.append(block, i, piece);
            return reader->pagesWereRead();
          });
          !read)
        return read.error();
  }
  return filler.finish();
}

} // namespace

TaskResult runCollective(const Task &task, const InputFile &input,
                         const action::Index &index) {
  const Communicator &comm = task.comm;
  Expected<RecordGroups> groups =
      agreed(comm, RecordGroups::open(input, index.keys));
  if (!groups)
    return groups.error();
  RecordReader &reader = groups->chosen;
  if (index.bins < 1 || index.bins > maxBins)
    return Error{"an index has from 1 to " + plural(maxBins, "bin")};
  if (reader.all().size() > maxIndexedRecords)
    return Error{"an index holds at most " +
                 plural(maxIndexedRecords, "record")};
  std::set<Key> keys;
  for (const std::string &name : index.keys) {
    Expected<std::vector<Key>> found = reader.findKeys(name);
    if (!found)
      return found.error();
    keys.insert(found->begin(), found->end());
  }

  // Only the lead writes auxiliary datasets.
  Task withBitmaps = task;
  for (Key key : keys) {
    std::vector<std::vector<Bin>> byMember =
        comm.gather(fillBins(reader, key, containersOf(comm, reader.all()),
                             chooseEdges(comm, reader, key, index.bins)));
    if (comm.isLead())
      appendAll(withBitmaps.auxiliaries,
                auxiliariesOf(
                    reader.nameOf(key),
                    joinBins(byMember, !isFloat(reader.fieldOf(key).type))));
  }
  Status read = reader.outcome();
  return publishOnly(withBitmaps,
                     read ? copyBlocks(task, input) : read.error());
}

} // namespace ds
