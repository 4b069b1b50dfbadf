#include "tools/ds/terminal/Doctor.h"

#include "runtime/net/Contact.h"
#include "runtime/net/FabricProbe.h"
#include "runtime/net/Providers.h"
#include "runtime/net/Sockets.h"
#include "runtime/store/FileSystem.h"
#include "runtime/support/Allocation.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <csignal>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ds {
namespace {

/// Prints the steps of an examination as they end, since some are slow.
class Findings {
public:
  explicit Findings(std::ostream &out) : out(out) {}

  void heading(const std::string &text) { print("", text); }
  void note(const std::string &text) { print("  -       ", text); }
  void passed(const std::string &text) { print("  ok      ", text); }
  void failed(const std::string &text, const std::string &remedy) {
    print("  FAILED  ", text);
    print("          ", remedy);
    isWell = false;
  }

  bool isWell = true;

private:
  void print(const char *verdict, const std::string &text) {
    out << verdict << text << '\n' << std::flush;
  }

  std::ostream &out;
};

std::string withOrigin(const std::string &text, const std::string &origin) {
  return origin.empty() ? text : text + " (set at " + origin + ")";
}

// This host.

std::string describe(const Interface &interface) {
  std::vector<std::string> facts = {interface.address};
  if (interface.isInfiniBand)
    facts.emplace_back("InfiniBand");
  if (interface.megabitsPerSecond > 0)
    facts.push_back(std::to_string(interface.megabitsPerSecond) + " Mbit/s");
  if (!interface.hasCarrier)
    facts.emplace_back("no carrier");
  return interface.name + " (" + join(facts) + ")";
}

/// Returns the provider's full name.
Expected<std::string> tryProvider(const std::string &provider,
                                  const std::string &address) {
  Expected<FabricProbe> probe = FabricProbe::open(address, provider);
  Status read = probe ? probe->readFrom(address) : probe.error();
  if (!read)
    return read.error();
  return probe->request().fabricProvider;
}

/// Returns whether the `wanted` provider works there, or with none, any.
bool examineInterface(const Interface &interface, const std::string &wanted,
                      Findings &findings) {
  findings.heading(describe(interface));
  std::vector<std::string> providers =
                               providersToTry(interface.address, wanted),
                           absent;
  size_t tapsChoices = providers.size();
  for (const std::string &provider : defaultProviders(interface.address))
    if (std::ranges::count(providers, provider) == 0)
      (findProvider(provider, interface.address) ? providers : absent)
          .push_back(provider);
  std::optional<std::string> choice;
  for (size_t i = 0; i < providers.size(); ++i) {
    Expected<std::string> tried = tryProvider(providers[i], interface.address);
    bool isChoice = tried && !choice && i < tapsChoices;
    if (tried)
      findings.passed(*tried + (isChoice ? ", a tap's choice" : "") +
                      ": read and checked");
    else
      findings.note(providers[i] + ": " + tried.error().message);
    if (isChoice)
      choice = providers[i];
  }
  if (!absent.empty())
    findings.note("not here: " + join(absent));
  return choice && (wanted.empty() || choice == wanted);
}

void examineMemory(const Config &config, Findings &findings) {
  findings.heading("memory");
  std::optional<uint64_t> limitBytes = memoryLimit();
  if (!limitBytes)
    return findings.passed("this process has no limit");
  const StagingConfig &staging = config.staging;
  uint64_t buffersBytes = config.tap.bufferBytes * localRanks().value_or(1);
  uint64_t stagerBytes = staging.memoryBytes;
  if (std::ranges::any_of(config.services, &ServiceConfig::storesInMemory))
    stagerBytes += staging.readerMemoryBytes;
  // Only a launcher can put the stagers on hosts that have no ranks.
  bool sharesHost = staging.launcher.empty() || staging.stagers == onePerNode;
  std::string facts = "the limit is " + formatBytes(*limitBytes) +
                      "; ranks here may take " + formatBytes(buffersBytes) +
                      " of it, and a stager " + formatBytes(stagerBytes);
  if ((sharesHost ? buffersBytes + stagerBytes
                  : std::max(buffersBytes, stagerBytes)) < *limitBytes)
    findings.passed(facts);
  else
    findings.failed(facts, "The system would kill them before they use their "
                           "logs. Lower tap.buffer or staging.memory, or leave "
                           "them out, so that they follow the limit.");
}

/// Of the output folder, or of the nearest one above it that is there.
void examineFileSystem(const Config &config, Findings &findings) {
  Path folder = absolutePath(config.output);
  std::error_code ignored;
  while (!std::filesystem::exists(folder, ignored) &&
         folder.has_relative_path())
    folder = folder.parent_path();
  findings.heading("the file system of " + quote(folder.native()));
  Path path = folder / (".ds-doctor-" + uniqueName());
  FileDescriptor file(
      open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  Status written = file ? writeAt(file.get(), 0, asBytes("sample"), path)
                        : systemError("write to", folder);
  struct stat status{};
  fstat(file.get(), &status);
  Expected<Mapping> mapped = mapFile(file.get(), 0, 1, /*writable=*/false);
  unlink(path.c_str());
  if (!written)
    return findings.failed(written.error().message,
                           "Choose an output folder that this host may write "
                           "to, and that has room.");
  findings.passed(
      "it can be written, and has " +
      formatBytes(std::filesystem::space(folder, ignored).available) + " free");
  if (status.st_mode & 077)
    findings.failed("it does not keep a file closed to others",
                    "The job's secret is kept there. Choose another.");
  if (!mapped)
    findings.failed("its files cannot be mapped: " + mapped.error().message,
                    "Logs are read so. Choose another, such as the machine's "
                    "scratch file system.");
  findings.note(allowsSharedWrites(folder)
                    ? "several stagers can write one file here"
                    : "several stagers will write a file each here");
}

// A job.

void explainContact(const OutputFolder &output, const Error &error,
                    Findings &findings) {
  struct stat status{};
  std::error_code ignored;
  std::string remedy = "Use the same version of Data Services for the stager.";
  if (!std::filesystem::is_directory(output.root, ignored))
    remedy = "There is no such folder. The output must be on a file system "
             "that ranks and stagers share, under one path.";
  else if (stat(output.contact().c_str(), &status) != 0)
    remedy = errno == ENOENT
                 ? "Start the job with `ds run`, or start ds-stager on this "
                   "folder. If it has ended, `ds recover` finishes its logs."
                 : "Run the ranks as the user who started the stager.";
  else if (status.st_uid != geteuid())
    remedy = "It belongs to user " + std::to_string(status.st_uid) +
             ", and you are " + std::to_string(geteuid()) +
             ". Run ranks and stagers as one user.";
  else if (status.st_mode & 077)
    remedy = "Others can open it, and may have the job's secret. Start the job "
             "again, on a file system that keeps the mode 600.";
  findings.failed(error.message, remedy);
}

std::string remedyForSilence(const StagerAddress &stager) {
  if (stager.host == hostIdentity())
    return kill(pid_t(stager.pid), 0) != 0 && errno == ESRCH
               ? "Its process has ended. The ranks write logs, which `ds "
                 "recover` finishes."
               : "Its process is there, and may be stopped or overloaded. See "
                 "to that, or raise tap.timeout.";
  if (stager.port == 0)
    return "It has ended, or the file system was slow to show it the request. "
           "With staging.interface set, it listens from the start.";
  return "If it is still running, set staging.interface to a network that both "
         "hosts are on, and let TCP through on it (now port " +
         std::to_string(stager.port) + ").";
}

void examinePull(const Config &config, StagerConnection &connection,
                 Findings &findings) {
  const StagingConfig &staging = config.staging;
  if (connection.sameHost && staging.transport != Transport::Fabric)
    return findings.passed("it is on this host, and would read shared memory");
  if (staging.transport == Transport::Shm)
    return findings.failed(
        "the transport is \"shm\", but the stager is on another host",
        "Set staging.transport to \"auto\".");
  std::string address = localAddress(connection.channel.descriptor()).address;
  const char *remedy =
      "Run `ds doctor` on its host too, and set staging.provider to one that "
      "both have, in one version of libfabric. A firewall must let it connect "
      "to any port here.";
  Expected<ProvenPath> path =
      provePath(connection.channel, staging.provider, config.tap.timeout);
  if (!path)
    return findings.failed(
        withOrigin(path.error().message, staging.providerOrigin), remedy);
  if (!path->passedOver.empty())
    findings.failed(withOrigin(path->passedOver, staging.providerOrigin),
                    std::string("Taps would fall back, as below. ") + remedy);
  findings.passed("it read a sample over " + path->source->provider() +
                  ", from " + address);
}

void examineStager(const Config &config, const Contact &contact, size_t number,
                   Findings &findings) {
  OutputFolder output{config.output};
  StagerAddress stager = contact.stagers[number];
  std::string host = hostIdentity();
  findings.heading("stager " + std::to_string(number) + " (process " +
                   std::to_string(stager.pid) + ", on " +
                   (stager.host == host ? "this" : "another") + " host)");
  Caller caller{0, int32_t(contact.stagers.size())};
  while (caller.rank < caller.ranks &&
         chooseStager(contact, caller, host) != number)
    ++caller.rank;
  if (caller.rank == caller.ranks)
    return findings.note("no tap on this host would choose it");

  Expected<StagerConnection> connection =
      connectToStager(output, config.tap.timeout, caller);
  if (!connection) {
    // It may have opened a port in the meantime.
    if (Expected<Contact> newer = readContact(output);
        newer && newer->run == contact.run && number < newer->stagers.size())
      stager = newer->stagers[number];
    return findings.failed(connection.error().message,
                           remedyForSilence(stager));
  }
  findings.passed("connected, and both ends know the job's secret");
  examinePull(config, *connection, findings);
}

} // namespace

bool examineHost(const Config &config, std::ostream &out) {
  Findings findings(out);
  const StagingConfig &staging = config.staging;
  Expected<std::string> library = describeFabricLibrary();
  findings.heading(library ? *library : "libfabric");
  if (!library && staging.transport == Transport::Shm)
    findings.note(library.error().message);
  else if (!library)
    findings.failed(library.error().message,
                    "Install it, or add its folder to LD_LIBRARY_PATH. A job "
                    "on one host can do without.");

  std::vector<Interface> interfaces = listInterfaces();
  std::vector<std::string> names = transformed(interfaces, &Interface::name);
  bool isNamed = !staging.interface.empty();
  if (isNamed && std::ranges::count(names, staging.interface) == 0)
    findings.failed(withOrigin("this host has no interface " +
                                   quote(staging.interface) +
                                   " that is up and has an IPv4 address",
                               staging.interfaceOrigin),
                    "It has " + (names.empty() ? "none" : join(names)) + ".");
  if (!library)
    return findings.isWell;

  // Loopback counts only on a host with nothing else.
  bool anyWorks = false;
  for (const Interface &each : interfaces)
    if (examineInterface(each, staging.provider, findings))
      anyWorks |= isNamed ? each.name == staging.interface
                          : each.isLoopback == interfaces[0].isLoopback;
  if (!anyWorks && findings.isWell && staging.transport != Transport::Shm)
    findings.failed(
        withOrigin((staging.provider.empty() ? "a tap's choice of provider"
                                             : quote(staging.provider)) +
                       " does not work on " +
                       (isNamed ? quote(staging.interface) : "any network"),
                   staging.providerOrigin),
        "Set staging.provider and staging.interface to a pair that is ok "
        "above. FI_LOG_LEVEL=warn makes libfabric say more.");
  return findings.isWell;
}

bool examineResources(const Config &config, std::ostream &out) {
  Findings findings(out);
  examineMemory(config, findings);
  examineFileSystem(config, findings);
  return findings.isWell;
}

bool examineJob(const Config &config, std::ostream &out) {
  Findings findings(out);
  OutputFolder output{config.output};
  findings.heading("the job in " + quote(output.root.native()));
  if (config.tap.method != Method::Staging) {
    findings.failed("tap.method is not \"staging\", so taps seek no stager",
                    "Remove that setting to use one.");
    return false;
  }
  Expected<Contact> contact = readContact(output);
  if (!contact) {
    explainContact(output, contact.error(), findings);
    return false;
  }
  findings.passed("its contact file names " +
                  plural(contact->stagers.size(), "stager"));
  if (access(output.state().c_str(), W_OK) != 0)
    findings.failed(systemError("write to", output.state()).message,
                    "Ranks keep their logs there: mount it for writing.");
  for (size_t i = 0; i < contact->stagers.size(); ++i)
    examineStager(config, *contact, i, findings);
  return findings.isWell;
}

} // namespace ds
