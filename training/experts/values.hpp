// Carries a number for each choice, such as its weight, between the choice's two ranks.
#pragma once

#include "experts/call_check.hpp"
#include "experts/routing.hpp"

namespace collectives::experts {

enum class Toward { rows, choices };

/// Checks the call, and returns a value for each row or for each choice, which is 0 for a dropped
/// one. That takes one collective if every rank's values fit in a note, and otherwise two.
/// `values` is not read if there is an `own_error`.
std::vector<float> check_and_carry(CallCheck& check, const CallArguments& own,
                                   std::string_view own_error, const detail::ExpertRouting& routing,
                                   std::span<const float> values, Toward toward);

}  // namespace collectives::experts
