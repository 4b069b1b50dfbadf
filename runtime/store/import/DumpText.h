// The lines of a text file, which may be gzipped.
#pragma once

#include "runtime/support/Files.h"

#include <zlib.h>

namespace ds {

class DumpText {
public:
  /// A place to come back to.
  struct Mark {
    int64_t offset = 0;
    uint64_t line = 0;
  };

  explicit DumpText(const Path &path);

  /// The next line that is not blank. False at the end, or on a failure.
  bool next();
  std::string_view line() const { return text; }
  /// Of that line, between white space.
  const std::vector<std::string_view> &words();
  /// It is the last, and lacks its end, so its last number may lack digits.
  bool isCutOff() const { return !text.ends_with('\n'); }
  /// A file that merely ends early has none.
  std::optional<Error> failure() const;
  /// With the number of the line.
  Error errorHere(const std::string &what) const;

  Mark mark() const { return {gztell(file.get()), lines}; }
  /// To go back in a gzipped file is to read it again from its start.
  void seek(Mark to);

private:
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file;
  std::string text;
  std::vector<std::string_view> parts;
  uint64_t lines = 0;
};

} // namespace ds
