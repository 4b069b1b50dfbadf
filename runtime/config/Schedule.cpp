// Reads the keys of [staging] that say when to pull.

#include "runtime/config/Sections.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>

namespace ds {
namespace {

constexpr int64_t highestPriority = 1000;

std::string trimmed(const std::string &text) {
  size_t first = std::min(text.find_first_not_of(' '), text.size());
  return text.substr(first, text.find_last_not_of(' ') + 1 - first);
}

} // namespace

Expected<PolicyConfig> parsePolicy(const std::string &spelled) {
  // In the order of PolicyConfig::Kind.
  const std::vector<std::string> names = {
      "drain", "phase", "ordered", "concurrency", "rate", "adaptive", "gentle"};

  if (spelled.ends_with(".ds"))
    return PolicyConfig{PolicyConfig::File, 0, spelled};
  size_t equals = spelled.find('=');
  std::string name = trimmed(spelled.substr(0, equals));
  PolicyConfig policy{
      PolicyConfig::Kind(std::ranges::find(names, name) - names.begin())};
  if (equals != std::string::npos)
    policy.text = trimmed(spelled.substr(equals + 1));

  std::string problem;
  const char *end = policy.text.c_str() + policy.text.size();
  if (policy.kind == PolicyConfig::File) {
    problem = "there is no scheduler " + quote(name) + " (there are " +
              join(names) + " and .ds files)" + didYouMean(name, names);
  } else if (policy.kind == PolicyConfig::Concurrency) {
    if (std::from_chars(policy.text.c_str(), end, policy.amount).ptr != end ||
        policy.amount == 0)
      problem =
          "'concurrency' needs a count of 1 or more, as in \"concurrency=4\"";
  } else if (policy.kind == PolicyConfig::Rate) {
    policy.amount =
        TomlReader::parseSize(
            toml::value(policy.text.substr(0, policy.text.rfind("/s"))))
            .value_or(0);
    if (policy.amount == 0)
      problem = "'rate' needs the bytes for each second, as in \"rate=500MB\"";
  } else if (policy.kind != PolicyConfig::Ordered &&
             equals != std::string::npos) {
    problem = quote(name) + " takes no value";
  }
  if (!problem.empty())
    return Error{problem};
  return policy;
}

Expected<std::vector<PolicyConfig>>
parsePolicies(const std::vector<std::string> &spellings) {
  std::vector<PolicyConfig> policies;
  for (const std::string &spelled : spellings) {
    Expected<PolicyConfig> policy = parsePolicy(spelled);
    if (!policy)
      return policy.error();
    policies.push_back(std::move(*policy));
  }
  return policies;
}

namespace {

PolicyConfig readPolicy(TomlReader &in, const toml::node &node) {
  PolicyConfig policy = in.parsed(node, parsePolicy(in.text(node, "schedule")));
  policy.origin = in.origin(node.source());
  return policy;
}

void readPriorities(TomlReader &in, const toml::node &node,
                    StagingConfig &staging) {
  if (!node.is_table())
    return in.fail(
        node.source(),
        "'priority' must be a table of streams, such as { diagnostics = 1 }");
  for (const auto &[stream, value] : *node.as_table()) {
    int64_t priority = value.value_or(INT64_MAX);
    if (priority < -highestPriority || priority > highestPriority)
      in.fail(value.source(),
              "a priority is a whole number, no further from 0 than " +
                  std::to_string(highestPriority));
    staging.priorities[std::string(stream.str())] = int32_t(priority);
  }
}

} // namespace

void readSchedule(TomlReader &in, const TomlTable &table,
                  StagingConfig &staging) {
  if (const toml::node *value = table.get("schedule")) {
    staging.schedule.clear();
    for (const toml::node *item : in.textList(*value, "schedule")) {
      staging.schedule.push_back(readPolicy(in, *item));
      if (std::ranges::count(staging.schedule, PolicyConfig::Ordered,
                             &PolicyConfig::kind) > 1)
        in.fail(item->source(), "a schedule can have only one order");
    }
  }
  if (const toml::node *value = table.get("priority"))
    readPriorities(in, *value, staging);
  table.duration("patience", staging.patience);
}

Expected<std::vector<OperatorSource>>
loadScheduleFiles(const std::vector<PolicyConfig> &schedule,
                  const Path &folder) {
  std::vector<OperatorReference> files;
  for (const PolicyConfig &policy : schedule)
    if (policy.kind == PolicyConfig::File)
      files.push_back({policy.text, policy.origin});
  return loadOperators(files, folder);
}

bool StagingConfig::usesPhases() const {
  return std::ranges::any_of(schedule, [](const PolicyConfig &policy) {
    return policy.kind == PolicyConfig::Phase ||
           policy.kind == PolicyConfig::File;
  });
}

} // namespace ds
