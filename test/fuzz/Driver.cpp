#include "test/fuzz/Target.h"

#include "runtime/journal/OutputFolder.h"

#include <cstdlib>

namespace ds::fuzz {

void require(bool holds, const char *rule) {
  if (holds)
    return;
  std::printf("broken rule: %s\n", rule);
  std::fflush(stdout);
  std::abort();
}

Path emptyFolder() {
  static const struct Folder {
    Path path =
        std::filesystem::temp_directory_path() / ("ds-fuzz-" + uniqueName());
    ~Folder() { std::filesystem::remove_all(path); }
  } folder;
  std::filesystem::remove_all(folder.path);
  std::filesystem::create_directory(folder.path);
  return folder.path;
}

} // namespace ds::fuzz

/// Adds the seeds to the corpus, which is the first argument.
extern "C" int LLVMFuzzerInitialize(int *count, char ***arguments) {
  using namespace ds;
  if (*count < 2 || !std::filesystem::is_directory((*arguments)[1]))
    return 0;
  int number = 0;
  for (const Bytes &seed : fuzz::seeds()) {
    Path file = Path((*arguments)[1]) / ("seed-" + std::to_string(++number));
    std::string_view text(reinterpret_cast<const char *>(seed.data()),
                          seed.size());
    fuzz::require(bool(writePrivateFile(file, text)), "seeds can be saved");
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  ds::fuzz::run(std::as_bytes(std::span(data, size)));
  return 0;
}
