// Visits every state that three real taps and their real planners can reach
// while changes are made, under every delay, a lost link and a deadline that
// passes. $DS_SEARCH_OUTPUTS makes the search deeper.
//
// It is built without access control, since it tells states apart by the
// machines' own members.

#include "runtime/stager/planner/StreamPlanner.h"
#include "runtime/support/Checksum.h"
#include "runtime/tap/TapProtocol.h"
#include "test/unit/SimulatedJob.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <unordered_set>

namespace ds::test {
namespace {

constexpr int32_t tapCount = 3;
constexpr Milliseconds timeout(1000);
const std::string stream = "s";

struct Bounds {
  uint32_t stagers = 1;
  uint64_t outputs = 2;
  int commands = 1; ///< A push, and then a `set`.
  int lostLinks = 0, deadlines = 0;
  /// A fault put in on purpose, which the search must find.
  bool tapsPromiseTooLittle = false;
};

/// What someone took an output's version and param to be.
struct Belief {
  uint64_t ordinal = 0;
  uint32_t version = 0;
  int param = 0;

  Belief(uint64_t ordinal, const PlannedService &planned)
      : ordinal(ordinal), version(planned.key.version),
        param(int(planned.params[0].value[0])) {}
  auto operator<=>(const Belief &) const = default;
};

struct Tap {
  enum class Phase : uint8_t { Computing, Filtering, Gone };

  TapProtocol protocol;
  Phase phase = Phase::Computing;
  uint64_t ordinal = 0;
};

struct Link {
  std::vector<message::Message> up, down;
  bool isCut = false, stagerKnows = false;
};

/// Copies share their machines, until one is about to change.
struct World {
  std::vector<std::shared_ptr<Tap>> taps;
  std::vector<std::shared_ptr<Link>> links;
  std::vector<std::shared_ptr<StreamPlanner>> planners;
  std::array<std::vector<stager_group::Message>, 2> toStager;
  std::set<Belief> beliefs;
  std::vector<Belief> journal; ///< Each from its ordinal on.
  Bounds left;
  int commandsSent = 0, refused = 0, confirmed = 0;
};

template <class T>
T &own(std::shared_ptr<T> &shared) {
  if (shared.use_count() > 1)
    shared = std::make_shared<T>(*shared);
  return *shared;
}

class Fingerprint {
public:
  template <class... Numbers>
  void add(Numbers... each) {
    (numbers.push_back(uint64_t(each)), ...);
  }
  void addPlan(const Plan &plan) {
    Belief held(plan.firstOrdinal, plan.services[0]);
    add(held.ordinal, held.version, held.param);
  }
  void addMessage(const message::Message &sent) {
    add(sent.index());
    if (const auto *promise = std::get_if<message::Vote>(&sent))
      add(promise->switchId, promise->nextOrdinal);
    if (const auto *prepare = std::get_if<message::Prepare>(&sent))
      add(prepare->switchId);
    if (const auto *outcome = std::get_if<message::Outcome>(&sent);
        outcome && outcome->plan)
      addPlan(*outcome->plan);
  }
  uint64_t value() const { return checksum(std::as_bytes(std::span(numbers))); }

private:
  std::vector<uint64_t> numbers;
};

class Search final : PlannerEffects {
public:
  explicit Search(Bounds bounds) : bounds(bounds) {}

  uint64_t states = 0, commits = 0, refusals = 0, violations = 0;

  void run() {
    std::vector<World> frontier = {start()};
    while (!frontier.empty() && violations == 0) {
      World from = std::move(frontier.back());
      frontier.pop_back();
      ++states;
      std::vector<std::function<void()>> events = eventsIn(from);
      if (events.empty())
        checkEnd(from);
      for (const auto &event : events) {
        world = from;
        event();
        checkBeliefs();
        if (seen.insert(fingerprint()).second)
          frontier.push_back(world);
      }
    }
  }

private:
  uint32_t stagerOf(int32_t rank) const {
    return rank == 0 ? 0 : bounds.stagers - 1;
  }

  static Service makeService(int64_t param) {
    return {.key = {"a", 1},
            .input = stream,
            .program = {"a", {{"op"}}},
            .params = paramsOf(param)};
  }

  World start() {
    world = {.left = bounds};
    auto service = std::make_shared<Service>(makeService(1));
    world.journal.emplace_back(0, PlannedService::of(*service, 0));
    for (uint32_t stager = 0; stager < bounds.stagers; ++stager)
      world.planners.push_back(std::make_shared<StreamPlanner>(
          stream, std::vector<ServiceRef>{service}, timeout,
          TreeRank{stager, bounds.stagers},
          static_cast<PlannerEffects &>(*this)));
    for (int32_t rank = 0; rank < tapCount; ++rank) {
      world.taps.push_back(std::make_shared<Tap>(Tap{{rank, timeout, {}}}));
      world.links.push_back(std::make_shared<Link>());
      world.taps[rank]->protocol.open(stream);
      world.taps[rank]->protocol.takeOutgoing();
      withPlanner(stagerOf(rank), [&](StreamPlanner &planner) {
        planner.join({PeerId(rank + 1), rank, tapCount});
      });
      deliverDown(rank);
    }
    return world;
  }

  std::vector<std::function<void()>> eventsIn(const World &from) {
    std::vector<std::function<void()>> events;
    for (int32_t rank = 0; rank < tapCount; ++rank) {
      const Tap &tap = *from.taps[rank];
      const Link &link = *from.links[rank];
      bool isGone = tap.phase == Tap::Phase::Gone;
      if (!isGone)
        events.emplace_back([=, this] { stepApplication(rank); });
      if (!link.down.empty())
        events.emplace_back([=, this] { deliverDown(rank); });
      if (!link.up.empty())
        events.emplace_back([=, this] { deliverUp(rank); });
      else if ((link.isCut || isGone) && !link.stagerKnows)
        events.emplace_back([=, this] { noticeDeparture(rank); });
      if (from.left.lostLinks > 0 && !link.stagerKnows)
        events.emplace_back([=, this] { cut(rank); });
    }
    for (uint32_t stager = 0; stager < bounds.stagers; ++stager)
      if (!from.toStager[stager].empty())
        events.emplace_back([=, this] { deliverToStager(stager); });
    if (from.commandsSent < bounds.commands)
      events.emplace_back([this] { command(); });
    if (from.left.deadlines > 0 && from.planners[0]->pending)
      for (uint32_t stager = 0; stager < bounds.stagers; ++stager)
        events.emplace_back([=, this] {
          --world.left.deadlines;
          withPlanner(stager, [](StreamPlanner &planner) {
            if (planner.pending)
              planner.pending->deadline = Instant() - 2 * timeout;
          });
        });
    return events;
  }

  template <class Act>
  void withPlanner(uint32_t stager, Act act) {
    StreamPlanner &planner = own(world.planners[stager]);
    act(planner);
    planner.advance({});
    for (uint64_t ordinal = 0; ordinal < planner.offeredEnd(); ++ordinal)
      if (planner.isPlanned(ordinal, int64_t(ordinal)))
        world.beliefs.emplace(ordinal, planner.planAt(ordinal).services[0]);
  }

  /// A kernel is there the moment it is asked for, which is the hardest case.
  void pump(int32_t rank) {
    TapProtocol &tap = own(world.taps[rank]).protocol;
    for (message::Message &outgoing : tap.takeOutgoing()) {
      if (auto *promise = std::get_if<message::Vote>(&outgoing))
        promise->nextOrdinal -=
            bounds.tapsPromiseTooLittle && promise->nextOrdinal > 0;
      if (const auto *wanted = std::get_if<message::WantKernel>(&outgoing)) {
        if (!wanted->shares.empty())
          tap.receiveKernel(
              {stream, wanted->id, false, {wanted->shares[0].service}},
              makeKernel({}));
      } else if (!world.links[rank]->isCut) {
        own(world.links[rank]).up.push_back(std::move(outgoing));
      }
    }
  }

  void stepApplication(int32_t rank) {
    Tap &tap = own(world.taps[rank]);
    if (tap.phase == Tap::Phase::Filtering) {
      auto step = int64_t(tap.ordinal);
      tap.protocol.offer(
          0, std::make_shared<Block>(Block{stream, step, tap.ordinal++, rank}),
          message::InLog{});
      tap.phase = Tap::Phase::Computing;
      return pump(rank);
    }
    if (std::optional<Plan> settled = tap.protocol.settledPlan(stream);
        settled && tap.ordinal >= steeringSlack)
      world.beliefs.emplace(tap.ordinal - steeringSlack, settled->services[0]);
    if (tap.ordinal == bounds.outputs) {
      tap.phase = Tap::Phase::Gone;
      own(world.links[rank]).down.clear();
      return;
    }
    tap.protocol.foresee(stream, packedLayout({{"x"}}), int64_t(tap.ordinal));
    pump(rank);
    for (const PlannedService &used : tap.protocol.claim(stream).services)
      world.beliefs.emplace(tap.ordinal, used);
    tap.phase = Tap::Phase::Filtering;
    pump(rank);
  }

  template <class Message>
  static Message takeFirst(std::vector<Message> &queue) {
    Message first = std::move(queue.front());
    queue.erase(queue.begin());
    return first;
  }

  void deliverDown(int32_t rank) {
    own(world.taps[rank])
        .protocol.receive(takeFirst(own(world.links[rank]).down));
    pump(rank);
  }

  void deliverUp(int32_t rank) {
    message::Message incoming = takeFirst(own(world.links[rank]).up);
    withPlanner(stagerOf(rank), [&](StreamPlanner &planner) {
      if (const auto *offer = std::get_if<message::Offer>(&incoming))
        violations += planner.noteOffer(rank + 1, offer->block) !=
                      StreamPlanner::Turn::Next;
      else
        planner.noteVote(rank + 1, std::get<message::Vote>(incoming));
    });
  }

  void deliverToStager(uint32_t stager) {
    withPlanner(stager, [&](StreamPlanner &planner) {
      std::visit(
          [&](const auto &held) {
            if constexpr (requires { planner.hear(held); })
              planner.hear(held);
          },
          takeFirst(world.toStager[stager]));
    });
  }

  /// The tap never finds out, and so goes on filtering by what it knew.
  void cut(int32_t rank) {
    --world.left.lostLinks;
    own(world.links[rank]) = {.isCut = true};
  }

  void noticeDeparture(int32_t rank) {
    Link &link = own(world.links[rank]);
    link.stagerKnows = true;
    withPlanner(stagerOf(rank), [&](StreamPlanner &planner) {
      planner.leave(rank + 1, /*saidGoodbye=*/!link.isCut);
      if (link.isCut)
        planner.hear(stager_group::RankStatus{rank});
    });
  }

  void command() {
    Request request{Reconfiguration{"a"}};
    if (world.commandsSent++ == 0)
      request.pushed = makeService(2);
    else
      request.reconfiguration->params = {{"p", {}, {int64_t{3}}}};
    request.done = [this](const message::Verdict &verdict) {
      ++(verdict.failure.empty() ? world.confirmed : world.refused);
    };
    withPlanner(0, [&](StreamPlanner &planner) { planner.request(request); });
  }

  void checkBeliefs() {
    for (const Belief &belief : world.beliefs) {
      const Belief *truth = world.journal.data();
      for (const Belief &entry : world.journal)
        truth = entry.ordinal <= belief.ordinal ? &entry : truth;
      violations +=
          belief.version != truth->version || belief.param != truth->param;
    }
  }

  void checkEnd(const World &end) {
    violations += end.confirmed + end.refused != bounds.commands;
    violations += end.confirmed + 1 != std::ssize(end.journal);
    for (const auto &planner : end.planners)
      violations += planner->isSwitching();
    commits += end.confirmed;
    refusals += end.refused;
  }

  uint64_t fingerprintOf(int32_t rank) const {
    const Tap &tap = *world.taps[rank];
    const Link &link = *world.links[rank];
    const StreamPlanner &planner = *world.planners[stagerOf(rank)];
    const auto &member = planner.members.at(rank);
    Fingerprint print;
    print.add(stagerOf(rank), tap.phase, tap.ordinal, link.isCut,
              link.stagerKnows, member.tap == 0, member.lost,
              member.nextOrdinal,
              planner.pending && planner.pending->awaited.contains(rank));
    for (const auto *queue : {&link.up, &link.down}) {
      print.add(queue->size());
      for (const message::Message &sent : *queue)
        print.addMessage(sent);
    }
    if (tap.phase != Tap::Phase::Gone) {
      const auto &state = tap.protocol.streams.at(stream);
      print.add(state.promisedFrom.value_or(UINT64_MAX));
      for (const Plan &plan : state.plans.all())
        print.addPlan(plan);
    }
    return print.value();
  }

  uint64_t fingerprint() const {
    // A stager's taps are interchangeable.
    std::array<uint64_t, tapCount> taps{fingerprintOf(0), fingerprintOf(1),
                                        fingerprintOf(2)};
    std::ranges::sort(taps);
    Fingerprint print;
    print.add(taps[0], taps[1], taps[2], world.left.lostLinks,
              world.left.deadlines, world.commandsSent, world.refused,
              world.confirmed, world.beliefs.size());
    for (const Belief &belief : world.beliefs)
      print.add(belief.ordinal, belief.version, belief.param);
    for (const auto &planner : world.planners) {
      print.add(planner->offered, planner->lastSwitchId,
                planner->requests.size(), planner->timeline.all().size(),
                planner->pending.has_value());
      for (const Plan &plan : planner->timeline.all())
        print.addPlan(plan);
      if (const auto &pending = planner->pending)
        print.add(pending->firstOrdinal, pending->hasVoted,
                  pending->awaitedChildren.size(), pending->refusal.empty(),
                  pending->isHopeless, pending->deadline < Instant());
    }
    for (const std::vector<stager_group::Message> &queue : world.toStager) {
      print.add(queue.size());
      for (const stager_group::Message &sent : queue)
        if (const auto *promise = std::get_if<stager_group::Vote>(&sent))
          print.add(1, promise->switchId, promise->nextOrdinal,
                    promise->refusal.empty(), promise->isHopeless);
        else if (const auto *outcome =
                     std::get_if<stager_group::Outcome>(&sent))
          print.addMessage(message::Outcome{"", outcome->plan});
        else
          print.add(2, std::get<stager_group::Prepare>(sent).switchId);
    }
    return print.value();
  }

  void send(PeerId tap, const message::Message &outgoing) override {
    if (!world.links[tap - 1]->isCut &&
        world.taps[tap - 1]->phase != Tap::Phase::Gone)
      own(world.links[tap - 1]).down.push_back(outgoing);
  }
  void tell(uint32_t stager, stager_group::Message outgoing) override {
    if (!std::holds_alternative<stager_group::Count>(outgoing))
      world.toStager[stager].push_back(std::move(outgoing));
  }
  Status recordSwitch(note::Switched switched) override {
    for (const note::Change &change : switched.changes)
      world.journal.emplace_back(switched.firstOrdinal, change.planned);
    return {};
  }
  void disconnect(PeerId) override { ++violations; }
  void wantKernels(const ServiceRef &, ParamSet) override {}

  const Bounds bounds;
  World world;
  std::unordered_set<uint64_t> seen;
};

Search explore(Bounds bounds) {
  if (const char *more = std::getenv("DS_SEARCH_OUTPUTS"))
    bounds.outputs = std::strtoul(more, nullptr, 10);
  Search search(bounds);
  search.run();
  std::cout << search.states << " states\n";
  return search;
}

void expectValid(const Bounds &bounds) {
  Search search = explore(bounds);
  EXPECT_EQ(search.violations, 0);
  EXPECT_GT(search.commits, 0);
  EXPECT_EQ(search.refusals > 0, bounds.lostLinks + bounds.deadlines > 0);
}

TEST(SwitchSearch, OneChangeWithALostLinkAndADeadline) {
  expectValid({.lostLinks = 1, .deadlines = 1});
}

TEST(SwitchSearch, TwoChangesThatRace) { expectValid({.commands = 2}); }

TEST(SwitchSearch, TwoChangesWithALostLinkAndADeadline) {
  expectValid({.outputs = 1, .commands = 2, .lostLinks = 1, .deadlines = 1});
}

TEST(SwitchSearch, TwoStagersWithALostLinkAndADeadline) {
  expectValid({.stagers = 2, .outputs = 1, .lostLinks = 1, .deadlines = 1});
}

TEST(SwitchSearch, FindsAPromiseThatIsOneShort) {
  EXPECT_GT(explore({.tapsPromiseTooLittle = true}).violations, 0);
}

} // namespace
} // namespace ds::test
