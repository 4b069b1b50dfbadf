// Runs one collective operator from file to file, and prints the seconds taken.
#include "runtime/journal/Log.h"
#include "runtime/pipeline/collective/Collectives.h"
#include "runtime/support/Clock.h"

#include <iostream>

using namespace ds;

namespace {

Status runOnce(const std::string &name, const Path &from,
               const OutputFolder &output, const std::string &key,
               uint64_t memoryBytes) {
  if (Status made = makeFolders(output.state()); !made)
    return made;
  Instant start = Clock::now();
  Expected<InputFile> input = InputFile::open(from);
  if (!input)
    return input.error();
  const Communicator alone;
  Task task{.comm = alone,
            .output = output,
            .service = std::make_shared<Service>(
                Service{.key = {name, 1}, .sync = false}),
            .memoryBytes = memoryBytes};
  action::Sort sort{{key}};
  if (name == "top")
    sort.limit = 100;
  TaskResult files = name == "index"
                         ? runCollective(task, *input, action::Index{{key}})
                         : runCollective(task, *input, sort);
  if (!files)
    return files.error();
  std::cout << std::chrono::duration<double>(Clock::now() - start).count();
  return LogWriter(output.index()).append(files->back().entry, /*sync=*/false);
}

} // namespace

int main(int argc, char **argv) {
  Status done =
      argc == 6
          ? runOnce(argv[1], argv[2], {argv[3]}, argv[4], std::stoull(argv[5]))
          : Error{"give sort|top|index INPUT OUT KEY MEMORY_BYTES"};
  if (!done)
    std::cerr << done.error().render("bench-collective") << '\n';
  return !done;
}
