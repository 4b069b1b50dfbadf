// Runs a stage's program on step after step. Most programs end after one. One
// that uses Python's `run_stage` stays, and is handed the next.
//
// The two talk through files, since a launcher may put the program on another
// host, and its standard input and output are its own. $DS_TURN names a file
// that we hold a lock on. The program says that it is done with a step by
// making TURN.done, and waits for the lock. The file then has the variables of
// the next step; if it is empty, we have ended or died, and the program ends.
#pragma once

#include "runtime/support/ChildProcess.h"

namespace ds {

class ResidentProgram {
public:
  /// The files lie in `folder`. `offer` is "alone", "launched", or empty if the
  /// program is not to stay.
  ResidentProgram(Path folder, std::string offer)
      : folder(std::move(folder)), offer(std::move(offer)) {}
  ResidentProgram(const ResidentProgram &) = delete;
  ResidentProgram &operator=(const ResidentProgram &) = delete;
  ~ResidentProgram() { end(); }

  /// Returns its status as a shell would report it, or 0 if it stays.
  /// `variables` are such as "DS_STEP=5".
  Expected<int> run(const std::vector<std::string> &command,
                    std::vector<std::string> variables);
  /// Tells it that no step will come, and returns its status.
  int end();

private:
  struct Turn {
    Path path;
    FileDescriptor lock;

    Path mark() const { return path.native() + ".done"; }
    void remove();
  };

  Expected<Turn> makeTurn() const;
  /// Absent if it is done with the step, and stays.
  std::optional<int> await();

  const Path folder;
  const std::string offer;
  ChildProcess child;
  Turn turn;
};

} // namespace ds
