// What a plugin reads and writes in one call of ds_plugin_step.
#pragma once

#include "runtime/pipeline/worker/StageExecutor.h"
#include "runtime/tap/OpenStep.h"

#include <ds/plugin.h>

namespace ds {

class PluginStep {
public:
  PluginStep(const InputFile &input, StepReader reader,
             const Communicator &comm, int64_t step)
      : input(input), reader(std::move(reader)), comm(comm),
        checker(step, int32_t(comm.ownRank()), 0) {}

  Status get(const std::string &name, ds_values &values, bool isWhole = false);
  void getAttribute(const std::string &name, ds_values &values) const;

  Status putRecords(const std::string &name, ScalarType type, const void *data,
                    uint64_t count, uint64_t components, uint64_t strideBytes);
  Status putPatch(const std::string &name, ScalarType type, const void *data,
                  const Domain &domain);
  Status putArray(const std::string &name, ScalarType type, const void *data,
                  uint64_t count);
  Status putAttribute(const std::string &name, ScalarType type,
                      const void *value, uint64_t count) {
    return checker.addAttribute(name, type, value, count);
  }
  Status keep(const std::string &name);
  void keepTheRest() { keepsTheRest = true; }

  /// It shares this one's memory.
  Expected<Block> finish();

  std::vector<std::string> signals;

private:
  struct Column {
    Field field;
    Domain set;
    std::shared_ptr<Bytes> values;
  };

  Expected<const InputField *> find(const std::string &name) const;
  /// This rank's share of records, or all of anything else.
  Patch boxOf(const InputField &field, bool isWhole = false) const;
  Expected<std::shared_ptr<Bytes>> load(const InputField &field,
                                        bool isWhole = false);
  Expected<Column> keptColumn(const InputField &field);
  Column *findPut(const std::string &name);

  const InputFile &input;
  const StepReader reader;
  const Communicator &comm;
  /// Refuses what a tap would. It never reads the data.
  OpenStep checker;
  /// By name and length, since a field's share and its whole may both be read.
  std::map<std::pair<std::string, uint64_t>, std::shared_ptr<Bytes>> loaded;
  std::vector<Column> columns;
  std::vector<const InputField *> kept;
  bool keepsTheRest = false;
};

} // namespace ds
