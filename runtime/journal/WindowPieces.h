// The sums of windows that are not yet finished, each in a folder of its own.
// Every output of the service leaves a piece there, and a rank leaves one when
// it must let go of its sums and has no block to send them with. No rank's
// output is in two pieces.
#pragma once

#include "runtime/journal/OutputFolder.h"
#include "runtime/reduce/Tables.h"

namespace ds {

/// What is known of one output, whichever pieces have its sums.
struct WindowOutput {
  Service service;
  uint64_t ordinal = 0;
  double clock = 0;
  uint64_t ranks = 0; ///< That the service takes.
  uint64_t seen = 0;
  ParamSet params;
  FeatureSet features;
  Attributes attributes;
  std::string placement;
  uint32_t every = 1; ///< As the plan had it.
  DS_WIRE(service, ordinal, clock, ranks, seen, params, features, attributes,
          placement, every)
};

struct WindowPiece {
  /// Named RUN.STEP.KIND, where the step is the last that it speaks of.
  struct Name {
    static constexpr std::string_view ofOutput = "output", ofLast = "last";

    std::string run;
    int64_t step = 0;
    std::string kind; ///< One of those two, or else "rank-N".

    static std::optional<Name> of(const Path &file);
    std::string spelling() const;
    bool isOutput() const { return kind == ofOutput || kind == ofLast; }
  };

  Tables sums;
  std::optional<WindowOutput> output;
  DS_WIRE(sums, output)

  /// It appears whole or not at all, in place of any of that name.
  Status write(const Path &folder, const Name &name, bool sync) &&;
  /// Without `withRows`, its tables are left out.
  static Expected<WindowPiece> read(const Path &file, bool withRows);
};

inline Path windowsFolder(const OutputFolder &output) {
  return output.state() / "windows";
}

/// Such as SERVICE/3_steps-24. A push or a restart may change the length.
Path windowFolder(const OutputFolder &output, const std::string &service,
                  const Window &window, int64_t number);

} // namespace ds
