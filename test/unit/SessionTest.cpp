#include "runtime/net/Session.h"

#include "test/unit/Support.h"

namespace ds::test {
namespace {

using testing::HasSubstr;

class SessionTest : public testing::Test {
protected:
  Status carry(Session &from, Session &to) {
    return to.receive(std::exchange(from.outgoing, {}), frames);
  }
  void SetUp() override {
    for (int round = 0; round < 2; ++round) {
      transcript.insert(transcript.end(), client.outgoing.begin(),
                        client.outgoing.end());
      ASSERT_OK(carry(client, server));
      ASSERT_OK(carry(server, client));
    }
    ASSERT_TRUE(client.authenticated() && server.authenticated());
  }
  Bytes seal(const char *text) {
    client.send(asBytes(text));
    return std::exchange(client.outgoing, {});
  }

  Secret secret = randomSecret();
  Session client{Session::Role::Client, secret},
      server{Session::Role::Server, secret};
  Bytes transcript; ///< The client's half of the handshake.
  std::vector<Bytes> frames;
};

TEST_F(SessionTest, FramesArriveWholeHoweverTheBytesAreSplit) {
  for (const char *text : {"first", "", "third"})
    for (std::byte each : seal(text))
      ASSERT_OK(server.receive({&each, 1}, frames));
  EXPECT_THAT(frames, testing::ElementsAre(copyBytes("first", 5), Bytes(),
                                           copyBytes("third", 5)));
}

TEST_F(SessionTest, BothEndsRefuseAnotherSecret) {
  Session stranger(Session::Role::Client, randomSecret());
  Session listener(Session::Role::Server, secret);
  ASSERT_OK(carry(stranger, listener));
  EXPECT_THAT(failureOf(carry(listener, stranger)),
              HasSubstr("does not know this job's secret"));
  EXPECT_THAT(failureOf(carry(stranger, listener)),
              HasSubstr("does not know this job's secret"));
  EXPECT_FALSE(stranger.authenticated() || listener.authenticated());
}

TEST_F(SessionTest, ARecordedOrMirroredHandshakeIsRefused) {
  Session listener(Session::Role::Server, secret);
  EXPECT_FALSE(listener.receive(transcript, frames));
  Session mirrored(Session::Role::Server, secret);
  ASSERT_OK(carry(mirrored, mirrored));
  EXPECT_FALSE(carry(mirrored, mirrored));
}

TEST_F(SessionTest, NoAlteredFrameIsDelivered) {
  Bytes sealed = seal("message");
  for (size_t at = 0; at < sealed.size(); ++at) {
    Bytes altered = sealed;
    altered[at] ^= std::byte{1};
    (void)Session(server).receive(altered, frames);
  }
  EXPECT_TRUE(frames.empty());
}

TEST_F(SessionTest, FramesCannotBeRepeatedReorderedOrSentBack) {
  Bytes first = seal("first"), second = seal("second");
  EXPECT_FALSE(Session(server).receive(second, frames));
  EXPECT_FALSE(client.receive(first, frames));
  ASSERT_OK(server.receive(first, frames));
  EXPECT_FALSE(server.receive(first, frames));
  EXPECT_EQ(frames.size(), 1U);
}

TEST_F(SessionTest, AnOversizedFrameIsRefusedFromItsLength) {
  EXPECT_THAT(failureOf(server.receive(asBytes("\xff\xff\xff\x7f"), frames)),
              HasSubstr("too large"));
}

} // namespace
} // namespace ds::test
