#include "tools/ds/terminal/Doctor.h"

#include "runtime/net/Contact.h"
#include "runtime/net/FabricProbe.h"
#include "runtime/net/Providers.h"
#include "runtime/net/Sockets.h"
#include "runtime/net/Steering.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <csignal>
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

/// Returns whether a tap there would choose a provider that works.
bool examineInterface(const Interface &interface, const std::string &wanted,
                      Findings &findings) {
  findings.heading(describe(interface));
  std::vector<std::string> providers = defaultProviders(interface.address);
  if (!wanted.empty() && std::ranges::count(providers, wanted) == 0)
    providers.push_back(wanted);
  std::vector<std::string> absent;
  std::optional<bool> choiceWorks;
  for (const std::string &provider : providers) {
    if (provider != wanted && !findProvider(provider, interface.address)) {
      absent.push_back(provider);
      continue;
    }
    Expected<std::string> tried = tryProvider(provider, interface.address);
    // A tap passes over one that does not open, but cannot foresee a read.
    bool isChoice =
        wanted.empty()
            ? !choiceWorks &&
                  (tried || FabricSource::open(interface.address, provider))
            : provider == wanted;
    std::string name =
        (tried ? *tried : provider) + (isChoice ? ", a tap's choice" : "");
    if (tried)
      findings.passed(name + ": read and checked");
    else
      findings.note(name + ": " + tried.error().message);
    if (isChoice)
      choiceWorks = bool(tried);
  }
  if (!absent.empty())
    findings.note("not here: " + join(absent));
  return choiceWorks.value_or(false);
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
  Expected<FabricProbe> probe = FabricProbe::open(address, staging.provider);
  if (!probe)
    return findings.failed(
        withOrigin(probe.error().message, staging.providerOrigin),
        "Set staging.provider to one that works on " + address + ", above.");
  std::string route =
      " over " + probe->request().fabricProvider + ", from " + address;
  auto reply = askStager<message::ProbeReply>(
      connection.channel, probe->request(),
      config.tap.timeout + std::chrono::seconds(1));
  std::string failure = reply ? reply->failure : reply.error().message;
  if (failure.empty())
    return findings.passed("it read a sample" + route);
  findings.failed("it cannot read" + route + ": " + failure,
                  "Run `ds doctor` on its host too, and set staging.provider "
                  "to one that both have, in one version of libfabric. A "
                  "firewall must let it connect to any port here.");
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
