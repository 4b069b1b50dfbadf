// The words that start a program as several processes, or on other hosts.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ds {

/// The launcher of the MPI that we are linked with, for so many processes on
/// this host, or for onePerNode.
std::vector<std::string> defaultLauncher(uint32_t processes);

/// Replaces each `placeholder` in the words, in one pass.
using Placeholders = std::vector<std::pair<std::string, std::string>>;
std::vector<std::string> fillIn(std::vector<std::string> words,
                                const Placeholders &placeholders);

/// Lets a process that a launcher has started run a launcher of its own.
void forgetOwnLaunch();

} // namespace ds
