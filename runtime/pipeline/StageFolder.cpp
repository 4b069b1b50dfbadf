#include "runtime/pipeline/StageFolder.h"

#include "runtime/pipeline/WorkItems.h"
#include "runtime/support/Persist.h"

#include <fcntl.h>

namespace ds {

Status StageFolder::writeGraph(const Graph &wanted) const {
  for (const Path &folder : {requests(), stepLocks("").parent_path()})
    if (Status made = makeFolders(folder); !made)
      return made;
  return writePrivateFile(graph(), toHex(encode(wanted)));
}

Expected<Graph> StageFolder::readGraph() const {
  Expected<std::string> text = readFile(graph(), uint64_t{1} << 30);
  return text ? Graph::decoded(fromHex(*text)) : text.error();
}

Expected<FileDescriptor> awaitLock(const Path &path, int64_t byte) {
  FileDescriptor file(persist(
      [&] { return open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666); }));
  if (!file)
    return systemError("write", path);
  struct flock range{};
  range.l_type = F_WRLCK;
  range.l_start = byte;
  range.l_len = 1;
  (void)uninterrupted([&] { return fcntl(file.get(), F_OFD_SETLKW, &range); });
  return file;
}

} // namespace ds
