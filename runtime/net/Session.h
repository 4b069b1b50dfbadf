// The authenticated byte protocol under every control connection. No I/O.
//
// Each end sends a greeting with a fresh nonce, then a keyed hash of its role
// and both nonces, which proves the job's secret. Nothing else is parsed, and
// nothing else is sent, before the other end's proof. After it come frames
// sealed with ChaCha20-Poly1305, under a key for each direction and a counter,
// so a frame cannot be forged, replayed, reordered or reflected.
#pragma once

#include "runtime/support/Wire.h"

#include <array>

namespace ds {

using Secret = std::array<unsigned char, 32>;

Secret randomSecret();

class Session {
public:
  enum class Role : uint8_t { Client, Server };
  static constexpr size_t maxFrameBytes = 64 << 20;

  Session(Role role, const Secret &secret);

  bool authenticated() const { return stage == Stage::Frames; }

  /// Takes bytes from the peer and adds the frames that they complete. After a
  /// failure the session is of no further use.
  Status receive(ByteSpan bytes, std::vector<Bytes> &frames);
  /// Only once authenticated.
  void send(ByteSpan frame);

  /// Bytes for the peer. The caller erases what it has sent.
  Bytes outgoing;

private:
  enum class Stage : uint8_t { Greeting, Proof, Frames };

  /// Each returns the number of bytes that it used, or 0 if it needs more.
  Expected<size_t> readGreeting(ByteSpan bytes);
  Expected<size_t> readProof(ByteSpan bytes);
  Expected<size_t> readFrame(ByteSpan bytes, std::vector<Bytes> &frames);
  Secret derive(char purpose, Role sender) const;

  Role role, peerRole;
  Secret secret;
  Stage stage = Stage::Greeting;
  std::array<Secret, 2> nonces{}; ///< By role.
  Secret sendKey{}, receiveKey{};
  uint64_t framesSent = 0, framesReceived = 0;
  Bytes incoming;
};

} // namespace ds
