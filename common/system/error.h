#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace dllama {

/// A failure that the user can act on. The message is one line, and carries the values concerned.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// A wrong command line.
class UsageError : public Error {
 public:
  using Error::Error;
};

}  // namespace dllama
