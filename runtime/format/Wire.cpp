#include "runtime/format/Wire.h"

// No number is parsed from text here, and locales are all that needs the
// library.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flexbuffers.h>

namespace ds::wire {

Bytes build(const std::function<void(Writer &)> &fill) {
  Writer out(1024, flexbuffers::BUILDER_FLAG_NONE);
  fill(out);
  out.Finish();
  return copyBytes(out.GetBuffer().data(), out.GetBuffer().size());
}

void writeInteger(Writer &out, int64_t value) { out.Int(value); }
void writeReal(Writer &out, double value) { out.Double(value); }
void writeText(Writer &out, std::string_view text) {
  // A blob, since names and sources need not be UTF-8.
  writeBlob(out, asBytes(text));
}
void writeBlob(Writer &out, ByteSpan bytes) {
  // The builder copies through the pointer even when there is nothing to copy.
  static constexpr std::byte nothing{};
  out.Blob(bytes.empty() ? &nothing : bytes.data(), bytes.size());
}
size_t beginList(Writer &out) { return out.StartVector(); }
void endList(Writer &out, size_t start) {
  out.EndVector(start, /*typed=*/false, /*fixed=*/false);
}

bool parse(ByteSpan bytes, const std::function<bool(const Node &)> &visit) {
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE)
    return false;
  // FlexBuffers reads its scalars in place, so they must be aligned.
  Bytes aligned;
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(uint64_t) != 0) {
    aligned.assign(bytes.begin(), bytes.end());
    bytes = aligned;
  }
  const auto *data = reinterpret_cast<const uint8_t *>(bytes.data());
  return flexbuffers::VerifyBuffer(data, bytes.size()) &&
         visit(flexbuffers::GetRoot(data, bytes.size()));
}

bool readInteger(const Node &node, int64_t &value) {
  if (!node.IsInt())
    return false;
  value = node.AsInt64();
  return true;
}

bool readReal(const Node &node, double &value) {
  if (!node.IsFloat())
    return false;
  value = node.AsDouble();
  return true;
}

bool readText(const Node &node, std::string &text) {
  if (!node.IsBlob())
    return false;
  flexbuffers::Blob blob = node.AsBlob();
  text.assign(reinterpret_cast<const char *>(blob.data()), blob.size());
  return true;
}

bool readBlob(const Node &node, Bytes &bytes) {
  if (!node.IsBlob())
    return false;
  bytes = copyBytes(node.AsBlob().data(), node.AsBlob().size());
  return true;
}

bool readList(const Node &node,
              const std::function<bool(size_t, const Node &)> &visit) {
  if (!node.IsUntypedVector())
    return false;
  flexbuffers::Vector items = node.AsVector();
  for (size_t i = 0; i < items.size(); ++i)
    if (!visit(i, items[i]))
      return false;
  return true;
}

} // namespace ds::wire
