#include "runtime/stager/server/Handshakes.h"

#include "test/unit/Support.h"

#include <sys/socket.h>

namespace ds::test {
namespace {

class HandshakesTest : public testing::Test {
protected:
  Channel connect(const Secret &known, Instant now) {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    handshakes.add({FileDescriptor(ends[0]), Session::Role::Server, secret},
                   now);
    return {FileDescriptor(ends[1]), Session::Role::Client, known};
  }
  std::vector<Channel> converse(Channel &client) {
    (void)client.exchange();
    EXPECT_TRUE(handshakes.advance(start).empty());
    (void)client.exchange();
    if (client.authenticated())
      client.send(asBytes("first"));
    return handshakes.advance(start);
  }

  Secret secret = randomSecret();
  Handshakes handshakes{2};
  Instant start;
};

TEST_F(HandshakesTest, OnlyTheSecretAdmits) {
  Channel stranger = connect(randomSecret(), start);
  EXPECT_TRUE(converse(stranger).empty());
  EXPECT_TRUE(handshakes.interests().empty());
  Channel tap = connect(secret, start);
  std::vector<Channel> proven = converse(tap);
  ASSERT_EQ(proven.size(), 1U);
  EXPECT_EQ(proven[0].next(), copyBytes("first", 5));
}

TEST_F(HandshakesTest, AnUnfinishedOneIsClosedAtItsDeadline) {
  Channel idle = connect(secret, start);
  handshakes.advance(start + Handshakes::timeout);
  EXPECT_EQ(handshakes.interests().size(), 1U);
  handshakes.advance(start + Handshakes::timeout + Milliseconds(1));
  EXPECT_FALSE(idle.exchange());
}

TEST_F(HandshakesTest, TheOldestGivesWayOnceItHasHadItsChance) {
  Channel oldest = connect(secret, start), second = connect(secret, start);
  EXPECT_FALSE(handshakes.hasRoom(start + Handshakes::grace / 2));
  ASSERT_TRUE(handshakes.hasRoom(start + Handshakes::grace));
  Channel newest = connect(secret, start + Handshakes::grace);
  EXPECT_FALSE(oldest.exchange());
  EXPECT_TRUE(second.exchange() && newest.exchange());
}

} // namespace
} // namespace ds::test
