// Checks of messages and errors.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <string>

#include "common/system/error.h"
#include "common/system/function_ref.h"

namespace dllama {

inline testing::AssertionResult holds(const std::string& text, const std::string& part) {
  if (text.contains(part)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "'" << part << "' is not in '" << text << "'";
}

/// The message of the Error that `action` throws.
inline std::string error_of(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& failure) {
    return failure.what();
  }
  return "no error";
}

/// Whether a test on a real model should skip rather than fail.
inline bool is_hub_out_of_reach(const Error& failure) {
  return std::ranges::any_of(std::array{"cannot reach", "HTTP ", "not cached", "to resume"},
                             [&](const char* sign) { return static_cast<bool>(holds(failure.what(), sign)); });
}

}  // namespace dllama
