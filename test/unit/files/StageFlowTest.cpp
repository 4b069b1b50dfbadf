#include "runtime/pipeline/Ledger.h"
#include "test/unit/Support.h"

namespace ds::test {
namespace {

using Steps = std::vector<StageStep>;

Stage stageOf(const std::string &name, const std::vector<std::string> &inputs,
              uint32_t every = 1) {
  Stage stage{{.key = {name, 1}, .selection = {.every = every}}};
  for (const std::string &input : inputs) {
    StageInput &added = stage.inputs.emplace_back();
    added.folder = added.producer = input;
  }
  if (every > 1)
    stage.watched = inputs;
  return stage;
}

void publish(Flow &flow, const std::string &service, int64_t step) {
  flow.take(note::Published{{service, 1}, step, /*complete=*/true});
}

TEST(StageFlow, AJoinWaitsForBothInputs) {
  Graph graph{{{"a", "s"}, {"b", "s"}}, {stageOf("both", {"a", "b"})}};
  Flow flow(graph);
  publish(flow, "a", 5);
  EXPECT_EQ(flow.advance().queued, Steps());
  publish(flow, "b", 5);
  EXPECT_EQ(flow.advance().queued, (Steps{{"both", 5}}));
}

TEST(StageFlow, AnUnstoredFileIsReleasedOnlyOnceItsReaderIsDone) {
  Graph graph{{{"a", "s"}}, {stageOf("next", {"a"})}, {"a"}};
  Flow flow(graph);
  publish(flow, "a", 5);
  EXPECT_EQ(flow.advance().released, Steps());
  flow.set({"next", 5}, Flow::State::Failed);
  EXPECT_EQ(flow.advance().released, Steps());
  flow.set({"next", 5}, Flow::State::Stored);
  EXPECT_EQ(flow.advance().released, (Steps{{"a", 5}}));
}

TEST(StageFlow, EveryCountsOnFromAnEarlierLaunch) {
  Graph graph{{{"a", "s"}}, {stageOf("some", {"a"}, 3)}};
  Flow flow(graph);
  flow.inherit("some", {.steps = {0, 1, 2, 3, 4}});
  for (int64_t step = 4; step < 10; ++step)
    publish(flow, "a", step);
  flow.close();
  EXPECT_EQ(flow.advance().queued, (Steps{{"some", 6}, {"some", 9}}));
}

TEST(StageLedger, ALineThatWasCutShortIsLeftOut) {
  TemporaryFolder folder;
  Path path = folder.path / "ledger";
  LedgerWriter writer(path, /*syncs=*/false);
  writer.add(ledger::Finished{{"sorted", 5}});
  writer.add(ledger::Finished{{"sorted", 6}});
  ASSERT_OK(writer.commit());
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 3);
  Steps finished;
  ASSERT_OK(readLedger(path, [&](const ledger::Entry &entry) {
    if (const auto *done = std::get_if<ledger::Finished>(&entry))
      finished.push_back(done->task);
  }));
  EXPECT_EQ(finished, (Steps{{"sorted", 5}}));
}

} // namespace
} // namespace ds::test
