// Values that decode and have good checksums, but that no sound writer makes.
#include "runtime/journal/Log.h"
#include "runtime/journal/RunHistory.h"
#include "runtime/net/Contact.h"
#include "runtime/net/Messages.h"
#include "runtime/stager/planner/PlanEditor.h"
#include "test/unit/Support.h"

#include <cmath>
#include <sys/stat.h>

namespace ds::test {
namespace {

using testing::HasSubstr;

constexpr std::array escapes = {"..", "../up", "/root", ".ds", "a/b"};
Param shortParam() { return {"op", "lo", ScalarType::F64, {3}, Bytes(8)}; }

Service sampleService() {
  return {.key = {"box", 1}, .input = "atoms", .program = {"box", {{"op"}}}};
}

template <class T>
using Flaws = std::vector<std::function<void(T &)>>;

TEST(Malformed, Blocks) {
  auto withDomain = [](const Domain &domain) {
    return [=](Part &part) {
      part.add({"more"}, domain);
      part.checksums.push_back(0);
      part.ranges.clear();
    };
  };
  Flaws<Part> flaws = {
      withDomain({{4}, {{{2, 0}}}}),
      withDomain({Shape(maxDims + 1, 1)}),
      withDomain({{}, {{{0, 2, 1, 1}}}}),
      withDomain({{}, {{{INT64_MAX, 2}}}}),
      [](Part &part) { part.fields[1].name = part.fields[0].name; },
      [](Part &part) { part.params = {shortParam()}; },
      [](Part &part) {
        part = {.checksums = std::vector<uint64_t>(2000)};
        for (size_t i = 0; i < part.checksums.size(); ++i)
          part.add({std::to_string(i), ScalarType::U8},
                   Domain::ofLength(maxColumnBytes, ""));
      }};
  for (size_t i = 0; i < flaws.size(); ++i) {
    Block block = sampleBlock(0, 1);
    ASSERT_OK(block.validate());
    flaws[i](block.parts[0]);
    EXPECT_FALSE(block.validate()) << i;
  }
}

TEST(Malformed, Features) {
  Feature declared{.kind = FeatureKind::Histogram, .bins = 1, .elements = {{}}};
  FeatureSet share = {declared};
  share[0].shape = {1000};
  EXPECT_FALSE(mergeFeatures({declared}, std::array{&std::as_const(share)}));
  declared.elements = {{.keys = {1}, .weights = {NAN}}};
  int64_t most = INT64_MAX;
  EXPECT_EQ(statisticsOf(declared)[0].value, copyBytes(&most, sizeof(most)));
}

bool survivesALog(const note::Note &entry) {
  TemporaryFolder folder;
  EXPECT_TRUE(LogWriter(folder.path / "log").append(entry, false));
  Expected<LogContents> contents = scanLog(folder.path / "log");
  EXPECT_EQ(contents->notes.empty(), contents->damagedBytes > 0);
  return !contents->notes.empty();
}

TEST(Malformed, ServicesInAJournal) {
  ASSERT_TRUE(survivesALog(note::RunBegan{{sampleService()}}));
  Flaws<Service> flaws = {
      [](Service &service) { service.params = {shortParam()}; },
      [](Service &service) { service.place = Placement::Split; },
      [](Service &service) { service.facts.resize(3); },
      [](Service &service) { service.program.slice = {{{.step = 0}}}; },
      [](Service &service) { service.program.slice = {{{.isIndex = true}}}; }};
  for (const char *name : escapes) {
    flaws.emplace_back([=](Service &service) { service.key.name = name; });
    flaws.emplace_back([=](Service &service) { service.input = name; });
  }
  for (size_t i = 0; i < flaws.size(); ++i) {
    Service service = sampleService();
    flaws[i](service);
    EXPECT_FALSE(survivesALog(note::RunBegan{{service}})) << i;
    EXPECT_FALSE(
        survivesALog(note::Switched{"atoms", 0, {{{{"box"}}, service}}}))
        << i;
  }
}

TEST(Malformed, ASplitBeyondTheLastOperatorIsPassedOver) {
  TemporaryFolder folder;
  OutputFolder output{folder.path};
  LogWriter journal(output.journal("run"));
  ASSERT_OK(journal.append(note::RunBegan{{sampleService()}}, false));
  ASSERT_OK(journal.append(
      note::Switched{"atoms", 1, {{{.key = {"box", 1}, .headOperators = 9}}}},
      false));
  Expected<RunHistory> history = RunHistory::read(output, "run");
  EXPECT_EQ(history->servicesAt("atoms", 0, 0).size(), 1U);
  EXPECT_TRUE(history->servicesAt("atoms", 1, 1).empty());
}

TEST(Malformed, NamesThatWouldLeaveTheOutputFolder) {
  for (const char *name : escapes) {
    std::vector<Block> blocks(4, sampleBlock(0, 1));
    blocks[0].stream = name;
    blocks[1].parts[0].service.name = name;
    // Fields and attributes have paths, which stay within a step file.
    std::string path = name == std::string("a/b") ? "a/../b" : name;
    blocks[2].parts[0].fields[0].name = path;
    blocks[3].attributes = {Attribute{path}};
    for (const Block &block : blocks) {
      message::Offer offer{block, message::Dropped(), {0}};
      EXPECT_FALSE(message::SchemaTable().restore(offer)) << name;
    }
    EXPECT_FALSE(survivesALog(StepEntry{name})) << name;
    for (const message::Message &sent : std::vector<message::Message>{
             message::Open{name}, message::Signal{name, 0, 1}})
      EXPECT_FALSE(message::decodeMessage(message::encodeMessage(sent)))
          << name;

    TemporaryFolder folder;
    LogWriter log(folder.path / "log");
    ASSERT_OK(log.append(blocks[0], false));
    log.writeFooter();
    EXPECT_TRUE(indexLog(log.path())->blocks.empty()) << name;
  }
}

TEST(Malformed, ControlMessages) {
  using namespace message;
  Plan plan{.services = {{.key = {"box", 1}, .headParams = 1}}};
  for (const Message &sent : std::vector<Message>{
           Hello{.rank = 1}, Hello{.timeoutMs = UINT64_MAX}, Opened{"atoms"},
           Opened{.plans = {plan}}, Outcome{"atoms", plan},
           Grant{.params = {shortParam()}}, Signal{"crack", 2, 1},
           WantKernel{.layout = {{{"x", ScalarType::F64, 0}}}}})
    EXPECT_THAT(failureOf(decodeMessage(encodeMessage(sent))),
                HasSubstr("malformed"))
        << sent.index();
}

TEST(Malformed, AnAssignmentWithTooFewValues) {
  ParamSet params = {{"op", "lo", ScalarType::F64, {3}, Bytes(24)}};
  EXPECT_THAT(failureOf(assign(params, {"lo", {3}, {1.0}})),
              HasSubstr("wrong number of values"));
}

TEST(Malformed, APromiseOfAFarOutputIsNotCountedUpTo) {
  Service service = sampleService();
  service.selection = {.every = 2, .pausedFrom = 0, .history = 1};
  Plan plan{uint64_t{1} << 62, 0, {PlannedService::of(service, 0)}};
  auto changes =
      PlanEditor({std::make_shared<Service>(service)})
          .apply({.reconfiguration = {{"box", Reconfiguration::Action::Resume}},
                  .asOf = 1},
                 plan, {});
  ASSERT_OK(changes);
  EXPECT_THAT(changes->at(0).text,
              HasSubstr(std::to_string(uint64_t{1} << 61)));
}

TEST(Malformed, AContactThatIsALinkOrAPipe) {
  TemporaryFolder folder;
  OutputFolder output{folder.path};
  ASSERT_OK(makeFolders(output.state()));
  ASSERT_OK(writeContact(output, {"run", Bytes(sizeof(Secret)), {{}}}));
  ASSERT_OK(readContact(output));
  std::filesystem::rename(output.contact(), folder.path / "other");
  std::filesystem::create_symlink(folder.path / "other", output.contact());
  EXPECT_FALSE(readContact(output));
  std::filesystem::remove(output.contact());
  ASSERT_EQ(mkfifo(output.contact().c_str(), 0600), 0);
  EXPECT_THAT(failureOf(readContact(output)), HasSubstr("damaged"));
}

TEST(Malformed, ValuesThatShareTheirContents) {
  using Texts = std::vector<std::string>;
  Bytes bytes = encode(Texts{std::string(100, 'x'), ""});
  ASSERT_OK(decode<Texts>(bytes, ""));
  // The list's two offsets, its two types, and the root come last.
  std::byte *offsets = &bytes[bytes.size() - 7];
  ASSERT_EQ(offsets[-1], std::byte{2});
  offsets[1] = std::byte(int(offsets[0]) + 1);
  EXPECT_FALSE(decode<Texts>(bytes, ""));
}

TEST(Wire, AMillionListsAreNotTooMany) {
  using Lists = std::vector<std::vector<int>>;
  ASSERT_OK(decode<Lists>(encode(Lists(1'000'001)), "lists"));
}

} // namespace
} // namespace ds::test
