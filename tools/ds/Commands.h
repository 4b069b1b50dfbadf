// The commands of `ds`, as their options. Main.cpp fills those in, and `run`
// returns the exit status.
#pragma once

#include "runtime/offline/Apply.h"
#include "runtime/support/Warnings.h"
#include "tools/ExitStatus.h"

namespace ds {

inline int fail(const Error &error) {
  report(error);
  return exitFailure;
}

inline int misuse(const Error &error) {
  report(error);
  return exitUsage;
}

/// The options that describe a service, for `apply` and `push`.
struct ServiceOptions {
  std::string name, input, slice;
  std::vector<std::string> operators, params, bindings, keep;

  Expected<ServiceConfig> parse() const;
};

struct InitCommand {
  std::string data, stream;

  int run() const;
};

struct RunCommand {
  std::string config, output, stagers;
  bool restart = false, isStrict = false, isVerbose = false;
  std::vector<std::string> command;
  std::vector<std::string> strayWords; ///< Before the --.

  int run() const;
};

struct ApplyCommand {
  ServiceOptions service;
  std::vector<std::string> words;
  std::string output, like, compression = "none";
  InputRequest input;

  int run(const std::vector<std::string> &commandLine);
};

struct RecoverCommand {
  std::string output, config;
  bool restart = false;

  int run(const std::vector<std::string> &commandLine) const;
};

/// `ds ls`, or with a condition, `ds query`.
struct ListCommand {
  bool isQuery = false;
  std::string output, condition, service;
  std::string target; ///< A folder for the records.
  bool json = false, records = false;

  int run() const;
  int queryRecords() const;
};

struct VerifyCommand {
  std::string output;

  int run() const;
};

struct DoctorCommand {
  std::string config, output;

  int run() const;
};

struct ConvertCommand {
  std::string input, format, output, service;
  std::vector<std::string> position;

  int run() const;
};

} // namespace ds
