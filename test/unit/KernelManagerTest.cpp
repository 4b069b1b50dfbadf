#include "runtime/stager/protocol/KernelManager.h"

#include <gmock/gmock.h>

namespace ds {
namespace {

using testing::ElementsAre;

/// A kernel's image says what it was made for, as "cpu pattern param".
class Kernels : public testing::Test {
protected:
  Kernels() { setParam(0); }

  void setParam(int32_t value) {
    Param param{.name = "p",
                .type = ScalarType::I32,
                .value = copyBytes(&value, sizeof(value))};
    manager.want(service, {param});
  }

  void subscribe(PeerId tap, const std::string &cpu) {
    manager.subscribe(tap, {"", cpu}, {"s", 1, {}, {{service->key}}});
  }

  void observe(PeerId tap, std::optional<Pattern> pattern) {
    manager.observe(tap,
                    {.stream = "s",
                     .parts = {{.service = service->key, .pattern = pattern}}});
  }

  /// Returns how many compiles it took.
  int settle() {
    int compiles = 0;
    for (; auto job = manager.nextJob({}); ++compiles) {
      std::string text =
          job->target.cpu + (job->tunings.empty() ? "" : " dense");
      if (!job->folded.empty())
        text += " " + std::to_string(int(job->folded[0][0].value[0]));
      manager.compiled(
          *job, {{service->key}, copyBytes(text.data(), text.size())}, {});
    }
    return compiles;
  }

  ServiceRef service = std::make_shared<Service>(Service{{"box", 1}});
  std::map<PeerId, std::vector<std::string>> sent;
  KernelManager manager{[this](PeerId tap, const message::KernelReady &ready) {
    sent[tap].emplace_back(reinterpret_cast<const char *>(ready.image.data()),
                           ready.image.size());
  }};
};

TEST_F(Kernels, TapsThatAreAlikeShareACompile) {
  subscribe(1, "old");
  subscribe(2, "new");
  subscribe(3, "old");
  EXPECT_EQ(settle(), 4);
  EXPECT_THAT(sent[1], ElementsAre("old", "old 0"));
  EXPECT_THAT(sent[2], ElementsAre("new", "new 0"));
  EXPECT_EQ(sent[3], sent[1]);
}

TEST_F(Kernels, OnlyTheTapThatSawAPatternIsGivenItsKernels) {
  subscribe(1, "a");
  subscribe(2, "a");
  settle();
  sent.clear();
  observe(1, Pattern::Dense);
  observe(1, std::nullopt);
  observe(2, Pattern::Sparse);
  EXPECT_EQ(settle(), 2);
  EXPECT_THAT(sent[1], ElementsAre("a dense", "a dense 0"));
  EXPECT_THAT(sent[2], ElementsAre());
}

TEST_F(Kernels, DataThatAlternatesCausesNoChange) {
  subscribe(1, "a");
  settle();
  observe(1, Pattern::Dense);
  settle();
  sent.clear();
  for (Pattern pattern : {Pattern::Sparse, Pattern::Dense, Pattern::Sparse}) {
    observe(1, pattern);
    settle();
  }
  EXPECT_THAT(sent[1], ElementsAre());
  observe(1, Pattern::Sparse);
  settle();
  EXPECT_THAT(sent[1], ElementsAre("a", "a 0"));
}

TEST_F(Kernels, ABlockOfOtherServicesSaysNothingOfThisKernel) {
  subscribe(1, "a");
  settle();
  manager.observe(
      1, {.stream = "s",
          .parts = {{.service = service->key, .pattern = Pattern::Dense},
                    {.service = {"other", 1}, .pattern = Pattern::Dense}}});
  EXPECT_EQ(settle(), 0);
}

TEST_F(Kernels, WhatComesBackIsNotCompiledAgain) {
  subscribe(1, "a");
  settle();
  setParam(1);
  EXPECT_EQ(settle(), 1);
  setParam(0);
  EXPECT_EQ(settle(), 0);
  EXPECT_THAT(sent[1], ElementsAre("a", "a 0", "a 1", "a 0"));
}

TEST_F(Kernels, ThoseThatNoTapUsesAreFreed) {
  subscribe(1, "a");
  for (int value = 0; value < 100; ++value) {
    setParam(value);
    settle();
  }
  EXPECT_EQ(manager.cachedKernels(), 2 + KernelManager::spareKernels);
  manager.unsubscribe(1);
  settle();
  EXPECT_EQ(manager.cachedKernels(), KernelManager::spareKernels);
}

} // namespace
} // namespace ds
