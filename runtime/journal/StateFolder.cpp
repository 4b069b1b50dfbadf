#include "runtime/journal/StateFolder.h"

#include "runtime/journal/Rescue.h"
#include "runtime/support/Persist.h"
#include "runtime/support/Text.h"

#include <sys/stat.h>
#include <unistd.h>

namespace ds {

Status makeStateFolder(const OutputFolder &output) {
  if (Status made = makeFolders(output.root); !made)
    return made;
  Path state = output.state();
  if (persist([&] { return mkdir(state.c_str(), S_IRWXU); }) == 0)
    prepareForRescues(output);
  else if (errno != EEXIST)
    return systemError("create the folder", state);
  struct stat link{}, folder{};
  if (lstat(state.c_str(), &link) != 0 ||
      stat((state / "").c_str(), &folder) != 0)
    return systemError("use the folder", state);
  std::string name = quote(state.native());
  if (link.st_uid != geteuid() || folder.st_uid != geteuid())
    return Error{name + " belongs to another user; write to a folder of your "
                        "own, or work on a copy"};
  if (folder.st_mode & (S_IWGRP | S_IWOTH))
    return Error{"other users can write to " + name +
                 "; if you trust what is in it, close it with `chmod 700`"};
  return {};
}

} // namespace ds
