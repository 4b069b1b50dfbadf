#include "runtime/pipeline/WorkItems.h"

#include "runtime/support/Warnings.h"

#include <charconv>
#include <unistd.h>

namespace ds {
namespace {

constexpr std::string_view marker = "@ds-message:";

} // namespace

std::string toHex(ByteSpan bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (std::byte each : bytes)
    text.append({digits[size_t(each) >> 4], digits[size_t(each) & 15]});
  return text;
}

Bytes fromHex(std::string_view text) {
  Bytes bytes;
  for (uint8_t value = 0;
       text.size() >= 2 &&
       std::from_chars(&text[0], &text[1] + 1, value, 16).ptr == &text[1] + 1;
       text.remove_prefix(2))
    bytes.push_back(std::byte{value});
  return bytes;
}

std::string toMessageLines(ByteSpan message) {
  // A launcher may cut or label long lines, so each piece stands alone.
  constexpr size_t pieceBytes = 400;
  std::string lines;
  for (; message.size() > pieceBytes; message = message.subspan(pieceBytes))
    lines += std::string(marker) + toHex(message.first(pieceBytes)) + "+\n";
  return lines + std::string(marker) + toHex(message) + ".\n";
}

bool MessageReader::fill() {
  char piece[1 << 16];
  ssize_t got = read(descriptor, piece, sizeof(piece));
  if (got > 0)
    buffer.append(piece, got);
  return got > 0 || (got < 0 && (errno == EINTR || errno == EAGAIN));
}

std::optional<Bytes> MessageReader::next() {
  for (size_t end = 0; (end = buffer.find('\n')) != std::string::npos;) {
    std::string line = buffer.substr(0, end);
    buffer.erase(0, end + 1);
    size_t at = line.find(marker);
    if (at == std::string::npos) {
      printDiagnostic(line);
      continue;
    }
    at += marker.size();
    Bytes piece = fromHex(std::string_view(line).substr(at));
    message.insert(message.end(), piece.begin(), piece.end());
    if (line[at + 2 * piece.size()] != '+')
      return std::exchange(message, {});
  }
  return std::nullopt;
}

} // namespace ds
