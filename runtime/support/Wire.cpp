#include "runtime/support/Wire.h"

// No number is parsed from text here, and locales are all that needs the
// library.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flexbuffers.h>

#include <bit>

namespace ds::wire {
namespace {

/// Accepts only what build() can make. The library's own verifier lets values
/// share their contents, so that a few bytes can decode to any size, and it
/// refuses a sound buffer of a million lists.
class Verifier {
public:
  explicit Verifier(ByteSpan bytes) : bytes(bytes), unclaimed(bytes.size()) {}

  bool acceptsRoot() {
    if (bytes.size() < 3)
      return false;
    size_t end = bytes.size() - 2;
    auto width = size_t(bytes[end + 1]);
    return std::has_single_bit(width) && width <= std::min<size_t>(end, 8) &&
           end % width == 0 && accepts(end - width, width, bytes[end], 0);
  }

private:
  static constexpr int maxDepth = 64;

  uint64_t numberAt(size_t place, size_t width) const {
    return flexbuffers::ReadUInt64(
        reinterpret_cast<const uint8_t *>(&bytes[place]), uint8_t(width));
  }

  bool accepts(size_t slot, size_t slotWidth, std::byte tag, int depth) {
    auto type = uint8_t(tag >> 2);
    if (type == flexbuffers::FBT_INT || type == flexbuffers::FBT_FLOAT)
      return true;
    bool isList = type == flexbuffers::FBT_VECTOR;
    size_t width = size_t{1} << (size_t(tag) & 3);
    uint64_t distance = numberAt(slot, slotWidth);
    if ((!isList && type != flexbuffers::FBT_BLOB) || depth == maxDepth ||
        distance > slot)
      return false;
    size_t start = slot - distance;
    if (start < width || start % width != 0)
      return false;
    uint64_t count = numberAt(start - width, width);
    size_t itemBytes = isList ? width + 1 : 1;
    if (count > std::min(bytes.size() - start, unclaimed) / itemBytes)
      return false;
    unclaimed -= count * itemBytes;
    for (size_t i = 0; isList && i < count; ++i)
      if (!accepts(start + i * width, width, bytes[start + count * width + i],
                   depth + 1))
        return false;
    return true;
  }

  ByteSpan bytes;
  size_t unclaimed;
};

} // namespace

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
  return Verifier(bytes).acceptsRoot() &&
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
