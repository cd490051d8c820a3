#pragma once

#include <span>
#include <vector>

#include "root/files/model.h"

namespace dllama {

/// The forward pass in plain double precision: the oracle for every kernel set and every split.
/// Returns each position's logits, one row after another.
std::vector<double> reference_logits(const Model& model, std::span<const Token> tokens);

}  // namespace dllama
