#include "runtime/store/MetricsLog.h"

#include <fcntl.h>
#include <fstream>
#include <nlohmann/json.hpp>
#include <unistd.h>

namespace ds {
namespace {

/// Lines are told apart by how they start, so that few need be parsed.
std::string prefixOf(const char *kind) {
  std::string prefix = toLine(beginMetrics(kind));
  prefix.back() = ',';
  return prefix;
}

void readFrom(const Path &path, uint64_t offset, const char *kind,
              const std::function<void(Json)> &visit) {
  std::ifstream file(path);
  file.seekg(std::streamoff(offset));
  std::string prefix = prefixOf(kind);
  for (std::string line; std::getline(file, line);)
    if (line.starts_with(prefix))
      if (Json value = Json::parse(line, nullptr, /*allow_exceptions=*/false);
          value.is_object())
        visit(std::move(value));
}

/// 0 for anything but a regular file.
uint64_t sizeOfFile(const Path &path) {
  std::error_code failure;
  uint64_t size = std::filesystem::file_size(path, failure);
  return failure ? 0 : size;
}

} // namespace

Path metricsPath(const OutputFolder &output, const std::string &run) {
  return output.runFolder(run) / "metrics.jsonl";
}

Json beginMetrics(const char *kind) {
  return {{"format", metricsFormatVersion}, {"kind", kind}};
}

std::string toLine(const Json &value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true,
                    Json::error_handler_t::replace);
}

Status MetricsWriter::append(std::string_view lines) {
  if (!file) {
    file = FileDescriptor(
        open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666));
    if (!file)
      return systemError("write", path);
    // An earlier stager may have died in the middle of a line.
    sizeBytes = sizeOfFile(path);
    if (sizeBytes > 0)
      (void)writeAt(file.get(), sizeBytes - 1, asBytes(std::string_view("\n")),
                    path);
  }
  Status written = writeAt(file.get(), sizeBytes, asBytes(lines), path);
  if (written)
    sizeBytes += lines.size();
  else if (ftruncate(file.get(), off_t(sizeBytes)) != 0)
    file = {};
  return written;
}

void readMetrics(const Path &path, const char *kind,
                 const std::function<void(Json)> &visit) {
  if (sizeOfFile(path) > 0)
    readFrom(path, 0, kind, visit);
}

Json readLastMetrics(const Path &path, const char *kind) {
  Json last;
  uint64_t offset = sizeOfFile(path);
  for (uint64_t reach = 16384; offset > 0 && last.is_null(); reach *= 4) {
    offset -= std::min(offset, reach);
    readFrom(path, offset, kind, [&](Json line) { last = std::move(line); });
  }
  return last;
}

} // namespace ds
