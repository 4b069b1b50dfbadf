// Feeds arbitrary bytes to the front end; see docs/safety.md for the command.
#include "compiler/frontend/Frontend.h"
#include "compiler/frontend/RecordLoop.h"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string text(reinterpret_cast<const char *>(data), size);
  // The text can include itself, and nothing from the disk.
  auto op =
      ds::parseOperator({"fuzz", {"fuzz.ds", text}, "", {{"self", text}}});
  if (!op) {
    if (op.error().message.find(": error: ") == std::string::npos)
      std::abort();
    return 0;
  }
  (void)ds::dump(**op);
  (void)(*op)->initialParams();
  if ((*op)->main && (*op)->form != ds::Form::Record)
    (void)ds::raiseToRecords(**op);
  return 0;
}
