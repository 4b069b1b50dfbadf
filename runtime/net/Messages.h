// The control messages. docs/architecture.md shows the order they come in.
#pragma once

#include "runtime/journal/Notes.h"
#include "runtime/model/Block.h"
#include "runtime/model/PhaseProfile.h"
#include "runtime/model/Reconfiguration.h"

#include <map>

namespace ds::message {

// From a tap.

/// The first message. A tap that offers shared memory attaches its memfd.
struct Hello {
  int32_t rank = 0;
  int32_t ranks = 1;
  uint64_t timeoutMs = 0;
  Target target;
  std::string fabricProvider; ///< Empty for shared memory.
  Bytes fabricAddress;
  uint64_t writer = 0;
  uint64_t launch = 0; ///< As in a TapReport.
  note::Origin origin;
  /// Set by a tap that was started under `ds run`, and has written a log since.
  std::string job;
  std::string passedOver; ///< Why it has no better provider, if it tried one.
  DS_WIRE(rank, ranks, timeoutMs, target, fabricProvider, fabricAddress, writer,
          launch, origin, job, passedOver)
};

/// How far a tap has come with a stream, with another stager or none.
struct Progress {
  uint64_t nextOrdinal = 0;
  int64_t lastStep = -1;
  /// No stager told it where to begin, so it has counted from 0.
  bool beganAlone = false;
  uint64_t skipped = 0; ///< As in Counted.
  DS_WIRE(nextOrdinal, lastStep, beganAlone, skipped)
};

struct Open {
  std::string stream;
  std::optional<Progress> progress; ///< Absent from ds_open.
  DS_WIRE(stream, progress)
};

/// What a tap runs of a service.
struct TapShare {
  ServiceKey service;
  uint32_t headOperators = 0; ///< 0: all of it.
  DS_WIRE(service, headOperators)

  bool operator==(const TapShare &) const = default;
};

/// Asks for a kernel, now and whenever a better one can be made. With no
/// shares, it takes back the request of that id, or only makes the layout
/// known.
struct WantKernel {
  std::string stream;
  uint64_t id = 0; ///< The tap's, for this stream.
  Layout layout;
  std::vector<TapShare> shares;
  DS_WIRE(stream, id, layout, shares)
};

/// A column in the tap's memory.
struct Extent {
  uint64_t address = 0; ///< For shared memory, the offset in the slab.
  uint64_t key = 0;
  /// Its slab in the memfd, if that is not its block's.
  uint64_t slabOffset = 0, slabBytes = 0;
  /// Under FI_MR_RAW; `key` is then the base address that goes with it.
  Bytes rawKey;
  DS_WIRE(address, key, slabOffset, slabBytes, rawKey)
};

struct InMemory {
  uint64_t slabOffset = 0, slabBytes = 0; ///< In the memfd.
  std::vector<Extent> extents;            ///< Of each part's columns, in order.

  /// A list for each column would cost a rank more than a small column's copy.
  struct Packed {
    uint64_t slabOffset = 0, slabBytes = 0;
    Bytes numbers;
    std::vector<Bytes> rawKeys; ///< None if they are all empty.
    DS_WIRE(slabOffset, slabBytes, numbers, rawKeys)
  };
  Packed stored() const;
  bool restore(Packed packed);
};

struct InLog {
  std::string fileName; ///< In the run's folder.
  uint64_t offset = 0;
  DS_WIRE(fileName, offset)
};

/// For lack of room, or because no service takes the block.
struct Dropped {};

using Location = std::variant<InMemory, InLog, Dropped>;

/// One for every block, in order. It carries the features, so that they never
/// wait for a pull.
struct Offer {
  Block block;
  Location location;
  /// For each part, the number of its fields in the connection's SchemaTable.
  std::vector<uint32_t> schemas;
  /// The tap has come back, and no longer has the block.
  bool wasReleased = false;
  uint64_t skipped = 0; ///< As in Counted.
  /// The rank may have skipped more, and so wants to hear Counted.
  bool isInDoubt = false;
  /// The block's lasting attributes, unless they are those of the stream's last
  /// offer.
  std::optional<std::vector<Attribute>> lasting;
  DS_WIRE(block, location, schemas, wasReleased, skipped, isInDoubt, lasting)
};

/// The application is blocked until the blocks offered so far are released.
struct Waiting {};

/// The tap has run no kernel on this output or a later one, and will not until
/// it hears the Outcome.
struct Vote {
  std::string stream;
  uint64_t switchId = 0;
  uint64_t nextOrdinal = 0;
  int64_t lastStep = -1; ///< Of the output before that one.
  DS_WIRE(stream, switchId, nextOrdinal, lastStep)
};

/// Holds from now, for all the tap's streams.
struct Phases {
  PhaseProfile profile;
  DS_WIRE(profile)
};

struct Goodbye {
  note::TapReport report;
  DS_WIRE(report)
};

// To a tap.

/// Answers Hello: whether the tap belongs to the stager's run.
struct Welcome {
  std::string refusal;
  DS_WIRE(refusal)
};

struct Opened {
  std::string stream;
  std::string refusal;
  uint64_t nextOrdinal = 0; ///< For a tap that begins the stream.
  /// It wants the steps after this one. A tap that is past it offers them
  /// again.
  int64_t lastStep = -1;
  std::vector<Plan> plans;
  /// The refusal is no mistake of the application's: the tap is to write a log
  /// from now on.
  bool mustLog = false;
  DS_WIRE(stream, refusal, nextOrdinal, lastStep, plans, mustLog)
};

struct KernelReady {
  std::string stream;
  uint64_t id = 0;
  bool specialized = false; ///< It takes only some values of the params.
  /// Those in the kernel. If none, there is no image and no kernel to wait for.
  std::vector<ServiceKey> services;
  Bytes image;
  bool isRemade = false; ///< For those values, or for a tuning.
  DS_WIRE(stream, id, specialized, services, image, isRemade)
};

/// The next block is to have a raw part too, so that placements can be tried.
struct SendRaw {
  std::string stream;
  DS_WIRE(stream)
};

/// The schedulers have changed, and now go by the application's phases.
struct WantPhases {};

/// The params of one output of a service with `lag`.
struct Grant {
  std::string stream;
  ServiceKey service;
  uint64_t ordinal = 0;
  ParamSet params;
  DS_WIRE(stream, service, ordinal, params)
};

/// Asks for a Vote.
struct Prepare {
  std::string stream;
  uint64_t switchId = 0;
  DS_WIRE(stream, switchId)
};

struct Outcome {
  std::string stream;
  std::optional<Plan> plan; ///< Absent if the switch was called off.
  /// It was not voted on, and leaves any Vote standing.
  bool isReplay = false;
  DS_WIRE(stream, plan, isReplay)
};

/// Other ranks have written a step that this one has yet to.
struct Begun {
  std::string stream;
  int64_t step = 0;
  DS_WIRE(stream, step)
};

/// Every rank is past `step`, so its place among the outputs is certain.
struct Counted {
  std::string stream;
  int64_t step = 0, previousStep = -1;
  /// The outputs before it that this rank has not written.
  uint64_t skipped = 0;
  DS_WIRE(stream, step, previousStep, skipped)
};

/// The block is in its step files or in a log.
struct Release {
  std::string stream;
  uint64_t ordinal = 0;
  DS_WIRE(stream, ordinal)
};

/// The block's step has gone on without it, so the tap is to log it.
struct TooLate {
  std::string stream;
  uint64_t ordinal = 0;
  DS_WIRE(stream, ordinal)
};

struct Heartbeat {
  uint64_t pulledBytes = 0; ///< From this tap so far, over libfabric.
  DS_WIRE(pulledBytes)
};

/// The Goodbye is in the journal.
struct Farewell {};

// From a command to the lead stager, which answers with a Verdict.

struct Push {
  ServiceProgram program;
  std::string input; ///< May be empty.
  Reconfiguration settings;
  bool keepsAll = false; ///< Whatever the version before it kept.
  std::optional<uint32_t> lag;
  DS_WIRE(program, input, settings, keepsAll, lag)
};

using Reschedule = note::Rescheduled;

/// A tap sends these too, and gets no answer.
struct Signal {
  std::string event;
  int32_t rank = -1, ranks = 0; ///< Of a tap.
  int64_t step = -1;
  DS_WIRE(event, rank, ranks, step)
};

struct Verdict {
  std::string failure; ///< Rendered; empty on success.
  std::string warnings;
  std::vector<std::string> effects; ///< Each says from when it holds.
  DS_WIRE(failure, warnings, effects)
};

// Between a stager and `ds doctor`, or a tap before its Hello.

/// Asks the stager to read a sample over libfabric, as it would a block.
struct Probe {
  std::string fabricProvider;
  Bytes fabricAddress;
  Extent extent;
  uint64_t checksum = 0;
  uint64_t patienceMs = 0;
  DS_WIRE(fabricProvider, fabricAddress, extent, checksum, patienceMs)
};

struct ProbeReply {
  std::string failure; ///< Empty on success.
  DS_WIRE(failure)
};

// Between `ds status` and the lead.

struct WantStatus {};

struct StatusReply {
  std::string json;
  DS_WIRE(json)
};

// Between a reader and the lead, for a service with store = "memory".

/// Answered by Held, with the lowest step that this follower has yet to read.
struct Follow {
  std::string service;
  /// It begins, or begins again, with the steps after this one.
  std::optional<int64_t> from;
  int64_t passed = -1; ///< It has been given this one, and wants another.
  uint32_t waitMs = 0; ///< For a step, in memory or in a file.
  DS_WIRE(service, from, passed, waitMs)
};

/// The follower has closed its reader, and so is not coming back.
struct Unfollow {};

/// Answered by Held, with them all.
struct ListHeld {
  std::string service;
  DS_WIRE(service)
};

struct Held {
  std::vector<int64_t> steps;
  bool isEnding = false; ///< The stagers are about to stop.
  uint64_t filed = 0;    ///< How many steps have gone to files so far.
  DS_WIRE(steps, isEnding, filed)
};

/// The step stays in memory until CloseHeld, or until the connection ends.
struct OpenHeld {
  std::string service;
  int64_t step = 0;
  DS_WIRE(service, step)
};

struct CloseHeld {
  int64_t step = 0;
  DS_WIRE(step)
};

struct Described {
  /// A step file with no cells in it; empty if the step is not in memory.
  Bytes image;
  /// A stager has the ranks from its entry's up to the next entry's.
  std::vector<int32_t> firstRanks;
  std::vector<uint32_t> stagers;
  DS_WIRE(image, firstRanks, stagers)
};

// Between a reader and any stager. Cells pass through the slots of an outbox,
// which is the stager's memory: it fills one while the reader empties another.

inline constexpr uint32_t outboxSlots = 4;
inline constexpr uint64_t outboxSlotBytes = 1 << 20;

struct WantOutbox {
  bool isSameHost = false;
  uint32_t attempt = 0; ///< Each is given the next provider.
  DS_WIRE(isSameHost, attempt)
};

/// For shared memory, its memfd is attached.
struct Outbox {
  std::string failure;
  bool isLastChoice = true;
  std::string fabricProvider; ///< Empty for shared memory.
  Bytes fabricAddress;
  InMemory location;
  DS_WIRE(failure, isLastChoice, fabricProvider, fabricAddress, location)
};

/// Some of one patch. A rank's records count from its own first.
struct RankBox {
  int32_t rank = 0;
  Patch box;
  DS_WIRE(rank, box)
};

struct WantCells {
  std::string service;
  int64_t step = 0;
  std::string field;
  std::vector<RankBox> boxes; ///< They are packed one after another.
  uint32_t slot = 0;
  DS_WIRE(service, step, field, boxes, slot)
};

struct Cells {
  bool areThere = false; ///< Or the step has left the stager's memory.
  uint64_t checksum = 0; ///< Only over libfabric.
  DS_WIRE(areThere, checksum)
};

/// `sizeBytes` of an outbox, as a block with one column.
Block describeOutbox(uint64_t sizeBytes = outboxSlots * outboxSlotBytes,
                     uint64_t checksum = 0);

using Message =
    std::variant<Hello, Open, WantKernel, Offer, Waiting, Vote, Goodbye, Opened,
                 KernelReady, Grant, Prepare, Outcome, Release, Heartbeat, Push,
                 Verdict, Farewell, Phases, Probe, ProbeReply, Reconfiguration,
                 Reschedule, Signal, SendRaw, WantPhases, WantStatus,
                 StatusReply, TooLate, Welcome, Begun, Counted, Follow,
                 Unfollow, ListHeld, Held, OpenHeld, CloseHeld, Described,
                 WantOutbox, Outbox, WantCells, Cells>;

Bytes encodeMessage(const Message &message);
Expected<Message> decodeMessage(ByteSpan bytes);

/// Lets a list of fields, and lasting attributes, cross a connection once. Each
/// end keeps one.
class SchemaTable {
public:
  /// Takes out what the other end has seen.
  void shorten(Offer &offer);
  /// Puts them back, and checks the offer.
  Status restore(Offer &offer);

private:
  using Schema = std::pair<std::vector<Field>, Shared<FieldChanges>>;

  std::vector<Schema> schemas;
  std::map<std::string, Shared<AttributeTable>> lasting; ///< By stream.
};

} // namespace ds::message
