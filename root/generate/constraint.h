#pragma once

#include <optional>
#include <span>

#include "common/model/spec.h"

namespace dllama {

/// Limits what one sequence may go on with. Only the scheduler's thread uses it.
class Constraint {
 public:
  /// A plain value, so that drafted tokens can be tried and taken back.
  using State = uint32_t;

  virtual ~Constraint() = default;

  virtual State start() = 0;
  /// A bit for each token, as in LogitQuery, valid until the next call. Empty if every token may come; never all zero.
  virtual std::span<const uint32_t> allowed(State state) = 0;
  /// Nothing if the token may not come.
  virtual std::optional<State> after(State state, Token token) = 0;
};

}  // namespace dllama
