// ds.toml, as checked values.
#pragma once

#include "runtime/config/Operators.h"
#include "runtime/model/Reconfiguration.h"
#include "runtime/support/Files.h"

#include <chrono>
#include <map>

namespace ds {

enum class Method : uint8_t { Staging, Log, Null };
enum class WhenFull : uint8_t { Spill, Wait, Drop };
enum class Transport : uint8_t { Auto, Shm, Fabric };
/// How several stagers store a step.
enum class Files : uint8_t { Auto, Shared, PerStager };

inline constexpr uint32_t maxStagers = 1 << 16;
/// As a number of stagers.
inline constexpr uint32_t onePerNode = 0;

/// In the order of Compression. These lose nothing.
inline const std::vector<std::string> compressionNames = {"none", "deflate",
                                                          "zstd"};

struct TapConfig {
  Method method = Method::Staging;
  uint64_t bufferBytes = uint64_t{1} << 30;
  WhenFull whenFull = WhenFull::Spill;
  std::chrono::milliseconds timeout{10'000};
  Path rescue; ///< Empty for the home folder, and then the temporary one.
  unsigned threads = 0; ///< 0: the rank's own cores.
  double overhead = 0;  ///< For the services that set none.
  uint64_t deviceMemoryBytes = 256 << 20;
};

/// One entry of `schedule`.
struct PolicyConfig {
  enum Kind : uint8_t {
    Drain,
    Phase,
    Ordered,
    Concurrency,
    Rate,
    Adaptive,
    Gentle,
    File
  };
  Kind kind = Drain;
  uint64_t amount = 0; ///< Pulls, or bytes a second.
  std::string text;    ///< An attribute's name, or a path.
  std::string origin;
};

struct StagingConfig {
  Transport transport = Transport::Auto;
  uint64_t memoryBytes = uint64_t{4} << 30;
  /// For steps that wait for their readers, on top of that.
  uint64_t readerMemoryBytes = memoryBytes / 4;
  std::vector<PolicyConfig> schedule = {{PolicyConfig::Gentle}};
  std::map<std::string, int32_t> priorities; ///< By stream.
  std::chrono::milliseconds patience{60'000};
  /// The network interface to listen on, or empty.
  std::string interface;
  std::string interfaceOrigin;
  /// libfabric's, or empty for the best that works.
  std::string provider;
  std::string providerOrigin;
  uint32_t stagers = 1;
  /// What `ds run` puts before ds-stager; empty for mpiexec.
  std::vector<std::string> launcher;
  std::optional<uint32_t> core;
  std::string coreOrigin;
  Files files = Files::Auto;
  /// The most stagers that write one step at a time.
  std::optional<uint32_t> writers;
  /// How long a step waits for its last rank.
  std::chrono::milliseconds rankTimeout = std::chrono::minutes(1);
  /// By `ds run`, in a row, with no step published between them.
  uint32_t relaunches = 5;

  bool usesPhases() const;
};

struct ServiceConfig {
  std::string name;
  std::string input;
  std::vector<OperatorReference> operators;
  std::vector<ParamAssignment> params;
  std::vector<Binding> bindings;
  std::optional<std::vector<std::string>> keep;
  std::string keepOrigin;
  Slice slice;
  std::string sliceOrigin;
  std::string group;
  std::string groupOrigin;
  Reduction reduction;
  Place place;
  std::string placeOrigin;
  double overhead = 0;
  Selection selection;
  std::optional<uint32_t> lag;
  bool sync = true;
  Compression compression = Compression::None;
  std::vector<FieldCodec> codecs;
  uint32_t keepLast = 0; ///< 0: every step.
  bool alsoVtkHdf = false;
  bool keepsGhosts = false;
  bool storesSeries = false, storesInMemory = false;
  uint32_t readers = 0;

  bool isCompressed() const {
    return compression != Compression::None || !codecs.empty();
  }
};

struct EventConfig {
  std::string name;
  /// It happens once every rank has signalled it, and not for each.
  bool needsAllRanks = false;
  std::vector<Reconfiguration> reconfigurations;
  std::vector<std::string> command;
  std::chrono::milliseconds commandTimeout{600'000};
};

struct PipelineConfig;

struct Config {
  SourceFile file; ///< The path is absolute, or empty if there is no file.
  Path folder;     ///< Where relative paths start.
  Path output = "out";
  std::string outputOrigin;
  bool sync = true;
  /// Earlier runs' steps give way to this run's.
  bool restart = false;
  TapConfig tap;
  StagingConfig staging;
  std::vector<ServiceConfig> services; ///< Those that run on a stream's blocks.
  /// What runs on their step files, in Stages.h. Null if nothing does.
  std::shared_ptr<const PipelineConfig> pipeline;
  std::vector<EventConfig> events;
};

Expected<Config> parseConfig(const SourceFile &file);

/// Reads `path`; if that is empty, $DS_CONFIG; else ./ds.toml if it exists.
/// With `copy`, the text comes from there.
/// `output`, or else $DS_OUTPUT, overrides the file's. Config::output is
/// absolute.
Expected<Config> loadConfig(const Path &path, const Path &output = {},
                            const Path &copy = {});

/// One entry of `schedule`.
Expected<PolicyConfig> parsePolicy(const std::string &spelled);
Expected<std::vector<PolicyConfig>>
parsePolicies(const std::vector<std::string> &spellings);
/// The sources of those policies that are files, which start from `folder`.
Expected<std::vector<OperatorSource>>
loadScheduleFiles(const std::vector<PolicyConfig> &schedule,
                  const Path &folder);
/// "1%" gives 0.01, and "none" gives 0.
Expected<double> parseOverhead(const std::string &text);

/// A group's name, with or without a slash on either side.
Expected<std::string> parseGroup(const std::string &text);

/// Fails if the stream would be stored whole under a name that a service with
/// another input has taken.
Status checkStreamName(const Config &config, const std::string &stream);

/// $name, else $OMPI_name, which is all that Open MPI forwards; else "".
std::string jobVariable(const std::string &name);

} // namespace ds
