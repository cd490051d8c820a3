#include "root/generate/draft_model.h"

#include <algorithm>

#include "root/cluster/planner.h"
#include "root/generate/generate.h"

namespace dllama {
namespace {

/// A cluster of one, whose scheduler's prefix cache keeps it in step with the sequences that it drafts for.
struct Drafter {
  Model model;
  size_t context;
  Supervisor supervisor;
  Scheduler scheduler;

  Drafter(Model own_model, LocalNode& node, size_t wanted_context, size_t token_limit)
      : model(std::move(own_model)),
        context(std::min(wanted_context, model.spec.context)),
        supervisor(node, model, {},
                   [this](Nodes& nodes, const std::vector<size_t>&) {
                     return make_plan(model.spec, {{}, context}, survey_memory(nodes));
                   }),
        scheduler(supervisor, {{context, std::min(token_limit, model.spec.vocabulary)}, false}) {}
};

}  // namespace

DraftModel load_draft_model(Model model, LocalNode& node, size_t context, size_t token_limit) {
  const auto drafter = std::make_shared<Drafter>(std::move(model), node, context, token_limit);
  return [drafter](std::span<const Token> tokens, const SamplerSettings& settings, size_t count) {
    Generation generation;
    if (tokens.size() > drafter->context || *std::ranges::max_element(tokens) >= drafter->model.spec.vocabulary)
      return generation.tokens;
    // With the same seed, both models draw with the same noise, so they agree far more often than by chance.
    generate(drafter->scheduler,
             {.prompt = {{tokens.begin(), tokens.end()}}, .sampler = settings, .most_tokens = count}, generation);
    return generation.tokens;
  };
}

}  // namespace dllama
