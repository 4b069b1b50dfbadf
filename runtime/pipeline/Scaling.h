// Trades that a user asks for.
#pragma once

#include "runtime/pipeline/Ledger.h"
#include "runtime/pipeline/Requests.h"

namespace ds {

/// For a Scale or an Unpin of a stage that the graph has.
Expected<ledger::Traded>
tradeByHand(const Graph &graph, std::map<std::string, ledger::Share> shares,
            const StageRequest &request);

} // namespace ds
