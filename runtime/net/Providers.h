// Which of libfabric's providers to use, and how to ask for each.
#pragma once

#include "runtime/support/Result.h"

#include <memory>
#include <vector>

struct fi_info; // NOLINT(readability-identifier-naming): libfabric's.

namespace ds {

/// Those to try on an IP address when none is named, best first.
std::vector<std::string> defaultProviders(const std::string &address);
/// Those of them that are here; or the one that is `named`, and then TCP.
std::vector<std::string> providersToTry(const std::string &address,
                                        const std::string &named);
bool isTcp(const std::string &provider);

/// What `provider` offers for reads to and from `address`. The error lists the
/// providers that there are.
Expected<std::shared_ptr<fi_info>> findProvider(const std::string &provider,
                                                const std::string &address);

/// Fails if the provider is one that is never used.
Status checkProviderIsSafe(const std::string &provider);
/// Fails also if this host lacks it. Opens no port.
Status checkProviderIsHere(const std::string &provider);

/// Such as "libfabric 1.17 (/usr/lib/libfabric.so.1)".
Expected<std::string> describeFabricLibrary();

} // namespace ds
