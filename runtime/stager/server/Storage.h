// What a stager writes: step files, its log and its journal.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/exec/StepSink.h"
#include "runtime/journal/Log.h"
#include "runtime/stager/protocol/StagerEffects.h"

#include <deque>
#include <mutex>

namespace ds {

/// Any thread may record() and specialize(); one thread makes the other calls.
class Storage {
public:
  Storage(const Config &config, std::string run, TreeRank treeRank,
          ServiceRunner &runner);

  /// Called by whichever thread records a step.
  std::function<void(const note::Published &)> onPublished;

  /// Prints a failure as well as returning it.
  Status record(const note::Note &entry, bool sync = false);
  Specialization specialize(const OutputId &id, const ServiceStep &step,
                            const ParamSet &latest);
  /// Returns the copy in the log, which takes none of the stager's memory.
  Expected<BlockRef> log(const Block &block, bool sync);
  void closeLog(bool keep);
  /// Copies the raw part to memory, or to a scratch file. Any thread may.
  Expected<BlockRef> retain(const Block &block, bool inMemory) const;

  // As in StagerEffects.
  /// Any thread may.
  Expected<std::vector<Outline>> outline(const ServiceStep &own,
                                         bool byRank) const;
  StagerEffects::Places layOut(const OutputId &id, const ServiceStep &shares,
                               std::vector<BlockRef> ownBlocks,
                               std::vector<Outline> outlines, bool byRank);
  Expected<uint64_t> writeShare(const ServiceStep &own,
                                const WritePlan &place) const;
  bool conclude(const OutputId &id, int64_t step, Status written,
                uint64_t ownFileBytes);

  // For store = "memory".

  struct InMemory {
    note::Published summary;
    message::Described described;
    std::optional<std::vector<BlockRef>> results; ///< Of a reduction.
    uint64_t sizeBytes = 0; ///< What the lead keeps for it.
  };
  /// Nothing if the step must go to a file, or has a fault to be named there.
  std::optional<InMemory> describe(const ServiceStep &shares,
                                   std::vector<Outline> outlines);
  /// So that the next stagers, or recovery, take it up again.
  Status noteHeld(const Service &service, note::Published summary);
  /// Any thread may.
  Path newLog() const;

private:
  /// An output of a service that has a window.
  struct Piece {
    ServiceStep step;
    MergedStep merged;
    FeatureSet features;
  };

  StagerEffects::Places layOutPiece(const OutputId &id, ServiceStep step,
                                    std::vector<Outline> outlines, bool byRank);
  Status appendInOrder(const note::Note &entry, bool sync);
  Status syncParams(const Service &service);
  Sharing chooseSharing(const StepWriter &file) const;

  const StagingConfig &config;
  OutputFolder output;
  std::string run;
  TreeRank treeRank;
  ServiceRunner &runner;
  StepSink sink;
  LogWriter journal;
  std::mutex journalMutex;
  std::deque<note::Published> unnotedFiles;
  std::optional<LogWriter> blockLog;
  /// By service for memory, the newest step that earlier runs have left.
  std::map<std::string, int64_t> newestEarlierSteps;
  std::map<OutputId, std::unique_ptr<StepWriter>> drafts;
  std::map<OutputId, Piece> pieces;
};

} // namespace ds
