// Attributes that hold from step to step, on their way from a put to a stager.
#include "runtime/tap/Lasting.h"

#include "runtime/net/Messages.h"
#include "test/unit/Support.h"

namespace ds::test {
namespace {

class LastingAttributes : public testing::Test {
protected:
  OpenStep begin() { return {steps++, 0, 0, lasting.attributes()}; }

  static Status put(OpenStep &step, const std::string &name, double value) {
    return step.addAttribute(name, ScalarType::F64, &value, 1);
  }

  /// Returns the bytes that its offer takes on the wire.
  size_t end(OpenStep step) {
    EXPECT_TRUE(lasting.exchange(step));
    message::Offer offer{sampleBlock(0, 1), message::InLog{"a.log"}};
    offer.block.attributes = step.input.attributes;
    sender.shorten(offer);
    Bytes sent = message::encodeMessage(offer);
    offer = std::get<message::Offer>(*message::decodeMessage(sent));
    EXPECT_TRUE(receiver.restore(offer));
    received = offer.block.attributes;
    return sent.size();
  }

  int64_t steps = 0;
  Lasting lasting;
  message::SchemaTable sender, receiver;
  Attributes received;
};

TEST_F(LastingAttributes, CrossTheWireOnlyIfTheyChange) {
  constexpr int notes = 2000;
  std::vector<size_t> sizes;
  for (int n = 0; n < 5; ++n) {
    OpenStep step = begin();
    ASSERT_OK(put(step, "T/scale_factor", n));
    // Whether they are put again makes no difference.
    for (int note = 0; n < 4 && note < notes; ++note)
      ASSERT_OK(put(step, "T/note" + std::to_string(note), note));
    sizes.push_back(end(std::move(step)));
    EXPECT_EQ(received.all().size(), notes + 1U);
    EXPECT_EQ(received.find("T/scale_factor")->numbers()[0], n);
    EXPECT_EQ(received.find("T/note1234")->numbers()[0], 1234);
  }
  EXPECT_GT(sizes[0], notes * sizeof(double));
  for (int n = 2; n < 5; ++n)
    EXPECT_LT(sizes[n], notes);
}

TEST_F(LastingAttributes, AreNotChangedByACancelledStep) {
  OpenStep first = begin();
  ASSERT_OK(put(first, "T/add_offset", 1));
  ASSERT_OK(put(first, "time", 0));
  end(std::move(first));
  OpenStep cancelled = begin();
  ASSERT_OK(put(cancelled, "T/add_offset", 2));
  end(begin());
  EXPECT_EQ(received.find("T/add_offset")->numbers()[0], 1);
  EXPECT_EQ(received.find("time"), nullptr);
}

TEST_F(LastingAttributes, HaveOneValueInAStep) {
  for (int n = 0; n < 2; ++n) {
    OpenStep step = begin();
    ASSERT_OK(put(step, "T/add_offset", 1));
    ASSERT_OK(put(step, "T/add_offset", 1));
    Status second = put(step, "T/add_offset", 2);
    ASSERT_FALSE(second);
    EXPECT_THAT(second.error().message,
                testing::HasSubstr("as 1, and is now 2"));
    end(std::move(step));
  }
}

} // namespace
} // namespace ds::test
