#include "runtime/net/Session.h"

#include <algorithm>
#include <cstring>
#include <sodium.h>

namespace ds {
namespace {

/// The last byte is the version of the whole control protocol.
constexpr std::string_view greeting("ds-ctl\0\1", 8);
constexpr char proofPurpose = 'p', keyPurpose = 'k';
constexpr size_t tagBytes = crypto_aead_chacha20poly1305_ABYTES;
using FrameLength = uint32_t;

void append(Bytes &bytes, ByteSpan more) {
  bytes.insert(bytes.end(), more.begin(), more.end());
}

template <class T>
const unsigned char *raw(const T *pointer) {
  return reinterpret_cast<const unsigned char *>(pointer);
}

} // namespace

Secret randomSecret() {
  // Failure means only that the portable implementations stay in use.
  [[maybe_unused]] static int once = sodium_init();
  Secret secret;
  randombytes_buf(secret.data(), secret.size());
  return secret;
}

Session::Session(Role role, const Secret &secret)
    : role(role), peerRole(role == Role::Client ? Role::Server : Role::Client),
      secret(secret) {
  Secret &nonce = nonces[static_cast<size_t>(role)];
  nonce = randomSecret();
  append(outgoing, asBytes(greeting));
  append(outgoing, std::as_bytes(std::span(nonce)));
}

Secret Session::derive(char purpose, Role sender) const {
  std::vector<unsigned char> transcript = {static_cast<unsigned char>(purpose),
                                           static_cast<unsigned char>(sender)};
  for (const Secret &nonce : nonces)
    transcript.insert(transcript.end(), nonce.begin(), nonce.end());
  Secret result;
  crypto_generichash(result.data(), result.size(), transcript.data(),
                     transcript.size(), secret.data(), secret.size());
  return result;
}

Expected<size_t> Session::readGreeting(ByteSpan bytes) {
  if (bytes.size() < greeting.size() + sizeof(Secret))
    return 0;
  if (!std::ranges::equal(bytes.first(greeting.size()), asBytes(greeting)))
    return Error{"the peer is not this version of Data Services"};
  std::memcpy(nonces[static_cast<size_t>(peerRole)].data(),
              bytes.data() + greeting.size(), sizeof(Secret));
  Secret proof = derive(proofPurpose, role);
  append(outgoing, std::as_bytes(std::span(proof)));
  stage = Stage::Proof;
  return greeting.size() + sizeof(Secret);
}

Expected<size_t> Session::readProof(ByteSpan bytes) {
  if (bytes.size() < sizeof(Secret))
    return 0;
  if (crypto_verify_32(raw(bytes.data()),
                       derive(proofPurpose, peerRole).data()) != 0)
    return Error{"the peer does not know this job's secret"};
  sendKey = derive(keyPurpose, role);
  receiveKey = derive(keyPurpose, peerRole);
  stage = Stage::Frames;
  return sizeof(Secret);
}

Expected<size_t> Session::readFrame(ByteSpan bytes,
                                    std::vector<Bytes> &frames) {
  FrameLength length = 0;
  if (bytes.size() < sizeof(length))
    return 0;
  std::memcpy(&length, bytes.data(), sizeof(length));
  if (length > maxFrameBytes)
    return Error{"a control message is too large"};
  size_t totalBytes = sizeof(length) + length + tagBytes;
  if (bytes.size() < totalBytes)
    return 0;
  Bytes frame(length);
  if (crypto_aead_chacha20poly1305_decrypt(
          reinterpret_cast<unsigned char *>(frame.data()), nullptr, nullptr,
          raw(bytes.data() + sizeof(length)), length + tagBytes, raw(&length),
          sizeof(length), raw(&framesReceived), receiveKey.data()) != 0)
    return Error{"a control message failed authentication"};
  ++framesReceived;
  frames.push_back(std::move(frame));
  return totalBytes;
}

Status Session::receive(ByteSpan bytes, std::vector<Bytes> &frames) {
  append(incoming, bytes);
  ByteSpan rest = incoming;
  for (;;) {
    Expected<size_t> used = stage == Stage::Greeting ? readGreeting(rest)
                            : stage == Stage::Proof  ? readProof(rest)
                                                     : readFrame(rest, frames);
    if (!used)
      return used.error();
    if (*used == 0)
      break;
    rest = rest.subspan(*used);
  }
  incoming.erase(incoming.begin(), incoming.end() - std::ssize(rest));
  if (incoming.empty())
    incoming = Bytes();
  return {};
}

void Session::send(ByteSpan frame) {
  static_assert(sizeof(framesSent) == crypto_aead_chacha20poly1305_NPUBBYTES);
  auto length = static_cast<FrameLength>(frame.size());
  append(outgoing, std::as_bytes(std::span(&length, 1)));
  size_t start = outgoing.size();
  outgoing.resize(start + frame.size() + tagBytes);
  crypto_aead_chacha20poly1305_encrypt(
      reinterpret_cast<unsigned char *>(&outgoing[start]), nullptr,
      raw(frame.data()), frame.size(), raw(&length), sizeof(length), nullptr,
      raw(&framesSent), sendKey.data());
  ++framesSent;
}

} // namespace ds
