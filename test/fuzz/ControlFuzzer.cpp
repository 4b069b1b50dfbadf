// All that comes over a control connection, in either direction, or from
// another stager; and the contact file that leads to one.
#include "abi/Image.h"
#include "runtime/tap/TapProtocol.h"
#include "test/fuzz/PromptStager.h"
#include "test/fuzz/Samples.h"
#include "test/fuzz/Target.h"

namespace ds::fuzz {
namespace {

using namespace message;

struct ToStager {
  struct Sent {
    bool isRankOne = false;
    Message message;
    DS_WIRE(isRankOne, message)
  };
  std::vector<Sent> messages;
  DS_WIRE(messages)
};

struct ToTap {
  std::vector<Message> messages;
  DS_WIRE(messages)
};

/// Bytes from someone without the secret, who breaks into a connection after so
/// many rounds of its handshake.
struct Intrusion {
  uint8_t rounds = 0;
  std::vector<Bytes> pieces;
  DS_WIRE(rounds, pieces)
};

struct ContactFile {
  Contact contact;
  DS_WIRE(contact)
};

using Input = std::variant<ToStager, ToTap, stager_group::Message, Intrusion,
                           ContactFile>;

Expected<Message> carry(const Message &message) {
  return decodeMessage(encodeMessage(message));
}

note::RunBegan configured() {
  Service held{{"held", 1}, "atoms"};
  held.selection = {.pausedFrom = 0, .history = 1};
  return {{sampleService(), held}};
}

void use(const ToStager &input) {
  PromptStager stager(configured());
  for (const auto &[isRankOne, message] : input.messages)
    if (Expected<Message> incoming = carry(message))
      stager.receive(isRankOne, *incoming);
}

/// The application writes an output after each message.
void use(const ToTap &input) {
  TapProtocol tap(0, Milliseconds(50), {});
  tap.open("atoms");
  int64_t step = 0;
  for (const Message &message : input.messages) {
    Expected<Message> incoming = carry(message);
    if (!incoming)
      return;
    if (const auto *ready = std::get_if<KernelReady>(&*incoming)) {
      (void)openImage(ready->image);
      tap.receiveKernel(*ready, nullptr);
    } else {
      tap.receive(std::move(*incoming));
    }
    const Opened *opened = tap.opened("atoms");
    if (!opened || !opened->refusal.empty() || opened->lastStep >= step + 10)
      continue;
    tap.foresee("atoms", packedLayout({{"x"}}), step += 10);
    (void)tap.awaitsParams("atoms");
    (void)tap.claim("atoms");
    for (const PlannedService &service :
         tap.settledPlan("atoms").value_or(Plan()).services)
      (void)service.paramsInTap();
  }
}

void use(stager_group::Contribution &report) {
  condense(report.features);
  std::vector<RankPart> parts;
  for (const Outline &outline : report.outlines)
    if (outline.block.validate() && !outline.block.parts.empty())
      parts.push_back({outline.block.rank, &outline.block.parts[0]});
  (void)assemble(parts);
}

void use(stager_group::Message &message) {
  if (auto *report = std::get_if<stager_group::Contribution>(&message))
    use(*report);
  Bytes bytes = encode(message);
  Expected<stager_group::Message> again =
      decode<stager_group::Message>(bytes, "message");
  require(again && encode(*again) == bytes, "a message reads back as it was");
}

void use(const Intrusion &input) {
  Secret secret = randomSecret();
  Session client(Session::Role::Client, secret),
      server(Session::Role::Server, secret);
  std::vector<Bytes> frames;
  for (int round = 0; round < input.rounds % 3; ++round)
    require(server.receive(std::exchange(client.outgoing, {}), frames) &&
                client.receive(std::exchange(server.outgoing, {}), frames),
            "a handshake succeeds");
  for (Session *end : {&client, &server}) {
    bool wasAuthenticated = end->authenticated();
    for (const Bytes &piece : input.pieces)
      if (!end->receive(piece, frames))
        break;
    require(frames.empty() && end->authenticated() == wasAuthenticated,
            "nothing passes without the secret");
  }
}

void use(const ContactFile &input) {
  OutputFolder output{emptyFolder()};
  require(makeFolders(output.state()) && writeContact(output, input.contact),
          "a contact can be written");
  if (Expected<Contact> contact = readContact(output))
    require(
        chooseStager(*contact, {2, 3}, "host") < contact->stagers.size() &&
            output.runFolder(contact->run).lexically_normal().parent_path() ==
                output.runs(),
        "a contact names a stager, and a run in its folder");
}

Offer sampleOffer(int32_t rank, uint64_t ordinal, Location location) {
  Offer offer{sampleBlock(rank, ordinal), std::move(location), {0, 1}};
  if (ordinal > 0)
    offer.block.parts[1].headOperators = 1;
  return offer;
}

std::vector<Input> conversations() {
  Service service = sampleService();
  InMemory inMemory{0, 4096, std::vector<Extent>(6)};
  Reconfiguration reconfiguration{"box",
                                  Reconfiguration::Action::Set,
                                  service.assignments,
                                  Place{Placement::Split, "box"},
                                  0.5,
                                  service.selection.ranks,
                                  NumberRanges(),
                                  2,
                                  1};
  std::vector<ToStager::Sent> opening = {{false, Open{"atoms"}},
                                         {true, Open{"atoms"}}};
  std::vector<std::vector<ToStager::Sent>> sequels = {
      {{false,
        WantKernel{"atoms", 1, packedLayout({{"x"}}), {{service.key, 1}}}},
       {false, Phases{{{{20'000'000, 1000}}, 5}}},
       {false, sampleOffer(0, 0, inMemory)},
       {false, Waiting()},
       {true, sampleOffer(1, 0, InLog{"rank-1.log", 64})},
       {false, sampleOffer(0, 1, inMemory)},
       {true, sampleOffer(1, 1, Dropped())},
       {true, Goodbye()}},
      {{false, reconfiguration},
       {false, Vote{"atoms", 1}},
       {true, Vote{"atoms", 1}},
       {false, Reconfiguration{"box", Reconfiguration::Action::RollBack}},
       {false, Reconfiguration{.service = "held",
                               .action = Reconfiguration::Action::Resume,
                               .outputs = 1}},
       {false, Vote{"atoms", 2}},
       {true, Vote{"atoms", 2}}},
      {{false, Hello{.ranks = 2, .timeoutMs = 50}},
       {false, Push{service.program, "atoms", reconfiguration}},
       {false, Reschedule{{"own.ds"}, service.program.operators}},
       {false, Signal{"crack"}},
       {false, Probe{"tcp"}},
       {false, WantStatus()}}};
  std::vector<Input> all;
  for (std::vector<ToStager::Sent> &messages : sequels) {
    messages.insert(messages.begin(), opening.begin(), opening.end());
    all.emplace_back(ToStager{messages});
  }
  Plan plan{0, 0, {PlannedService::of(service, 0)}, {{"crack", 1}}};
  all.emplace_back(ToTap{
      {Opened{.stream = "atoms", .plans = {plan}},
       KernelReady{"atoms", 1, false, {service.key}, sealImage({})},
       Grant{"atoms", service.key, 2, service.params}, Prepare{"atoms", 1},
       Outcome{"atoms", Plan{4, 1, {sampleChange().planned}}}, SendRaw{"atoms"},
       Release{"atoms", 0}, Heartbeat(), Farewell()}});
  return all;
}

} // namespace

std::vector<Bytes> seeds() {
  std::vector<Input> inputs = conversations();
  Block block = sampleBlock(0, 0);
  FeatureSet features = block.parts[1].features;
  StagerAddress address{1, "host", "socket", {"127.0.0.1"}, 1};
  for (const stager_group::Message &message :
       std::vector<stager_group::Message>{
           stager_group::Contribution{
               .features = {{0, 1, features}, {1, 1, features}},
               .outlines = {{0, block}, {1, sampleBlock(1, 0)}}},
           stager_group::Outcome{"atoms", Plan(), {sampleChange()}},
           stager_group::Write{.place = {.runs = {{.fields = {{{3}}}}}}},
           stager_group::Address{1, address},
           stager_group::MemberCount{"atoms", 2, {1, 1}}, StagerMetrics()})
    inputs.emplace_back(message);
  Bytes greeting = Session(Session::Role::Client, {}).outgoing;
  inputs.emplace_back(Intrusion{0, {greeting, Bytes(32)}});
  inputs.emplace_back(Intrusion{2, {Bytes(4), Bytes(16)}});
  inputs.emplace_back(
      ContactFile{{"run", Bytes(32), {address, address}, true}});
  std::vector<Bytes> all;
  for (const Input &input : inputs)
    all.push_back(encode(input));
  return all;
}

void run(ByteSpan bytes) {
  if (Expected<Input> input = decode<Input>(bytes, "input"))
    std::visit([](auto &held) { use(held); }, *input);
}

} // namespace ds::fuzz
