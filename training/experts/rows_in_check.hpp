// A dispatch and a combine of one collective each, whose rows travel in the check of the call.
#pragma once

#include "experts/row_exchange.hpp"

namespace collectives::experts {

// For both, `own` are the call's arguments, which are valid, and which the check has room for.

void dispatch_in_check(CallCheck& check, const CallArguments& own, const RowCall& call);

/// The experts' ranks do not know the `weights`, of which there is one for each choice. So a row
/// comes back for each choice, and this rank makes the sums that those would, with the same bits.
void combine_in_check(CallCheck& check, const CallArguments& own, const RowCall& call,
                      std::span<const float> weights);

}  // namespace collectives::experts
