// The parts of ds.toml that have files of their own. Private to this folder.
#pragma once

#include "runtime/config/Stages.h"
#include "runtime/config/Toml.h"

namespace ds {

void readSchedule(TomlReader &in, const TomlTable &table,
                  StagingConfig &staging);
Reduction readReduction(TomlReader &in, const TomlTable &table);
/// Comes after the services have been read.
void readEvents(TomlReader &in, const toml::node &node, Config &config);

// What makes a service a stage.

extern const std::vector<std::string> actionKeys, containerKeys;

/// Absent if the table has none. The taps' share of it is added to `chain`.
std::optional<action::Any> readAction(TomlReader &in, const TomlTable &table,
                                      const Path &folder, ServiceConfig &chain,
                                      bool readsAStream);
Container readContainer(TomlReader &in, const TomlTable &table,
                        const action::Any &action);
Pool readPool(TomlReader &in, const toml::node &node);

/// Moves what does not read a stream from `config.services` to its pipeline.
void readPipeline(TomlReader &in, Config &config);

/// The key `compression`: a codec for all fields, or a table of them.
void readCompression(TomlTable &table, ServiceConfig &service);

} // namespace ds
