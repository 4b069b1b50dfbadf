#include "abi/Image.h"

#include "runtime/model/Paths.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

struct SealedImage {
  uint32_t version = 0;
  uint64_t checksum = 0;
  Bytes content;
  DS_WIRE(version, checksum, content)
};

} // namespace

Error Site::fault(int64_t value, const std::string &where) const {
  std::string message = text;
  if (size_t hole = message.find("{}"); hole != std::string::npos)
    message.replace(hole, 2, std::to_string(value));
  return errorAt(origin,
                 where.empty() ? message : message + " (" + where + ")");
}

Bytes sealImage(const Image &image) {
  SealedImage sealed{imageVersion, 0, encode(image)};
  sealed.checksum = checksum(sealed.content);
  return encode(sealed);
}

Expected<Image> openImage(ByteSpan bytes) {
  Expected<SealedImage> sealed = decode<SealedImage>(bytes, "kernel image");
  if (!sealed)
    return sealed.error();
  if (sealed->version != imageVersion)
    return Error{"the kernel image has version " +
                 std::to_string(sealed->version) + ", but this build runs " +
                 std::to_string(imageVersion)};
  if (sealed->checksum != checksum(sealed->content))
    return Error{"the kernel image is damaged: its checksum does not match"};
  return decode<Image>(sealed->content, "kernel image");
}

bool sameDeclarations(const ParamSet &a, const ParamSet &b) {
  return std::ranges::equal(a, b, [](const Param &x, const Param &y) {
    return x.name == y.name && x.type == y.type &&
           x.value.size() == y.value.size();
  });
}

Expected<const Attribute *> findAttribute(const Field &wanted,
                                          const Attributes &attributes,
                                          std::string_view group) {
  const Attribute *found = attributes.find(group, wanted.name);
  if (found = found ? found : attributes.find(wanted.name); found) {
    Field given{found->name, found->type, uint32_t(found->count())};
    if (given.components == wanted.components &&
        widens(given.type, wanted.type))
      return found;
    return Error{"the attribute " + quote(describe(given)) +
                 " cannot be read as " + quote(describe(wanted))};
  }
  std::vector<std::string> names;
  for (const Attribute &attribute : attributes.all())
    if (std::string_view owner = parentOf(attribute.name);
        owner.empty() || owner == group)
      names.push_back(attribute.name);
  return Error{"the step has no attribute " + quote(wanted.name) +
               (names.empty() ? "" : "; its attributes are " + join(names))};
}

} // namespace ds
