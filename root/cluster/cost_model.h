// Predicts a plan's speed from a survey. Pure functions.
#pragma once

#include "common/model/plan.h"
#include "root/cluster/survey.h"

namespace dllama {

/// Of a stack, only the chosen experts count.
size_t products_per_row(const ModelSpec& spec, const Slice& slice);
double bytes_read(const ModelSpec& spec, const Slice& slice, size_t rows);

/// Of one device with the whole model, on a job with as many tokens in its prompt as it generates.
double mixed_speed(const ModelSpec& spec, const NodeSpeed& speed);

/// Early in a sequence, where the weights outweigh the KV cache.
double predict_token_seconds(const ModelSpec& spec, const Plan& plan, const Survey& survey);
double predict_prompt_seconds(const ModelSpec& spec, const Plan& plan, const Survey& survey, size_t tokens);

/// How many steps a prompt is cut into. A chain of stages gets small ones, so that all its stages work at once.
size_t prompt_chunks(const ModelSpec& spec, const Plan& plan, size_t tokens);

}  // namespace dllama
