#include "root/cluster/planner.h"

#include <algorithm>
#include <charconv>

#include "common/model/footprint.h"
#include "common/model/rank.h"
#include "common/system/report.h"
#include "root/cluster/cost_model.h"
#include "root/cluster/shares.h"

namespace dllama {
namespace {

/// The job by which plans are compared: a prompt of this many tokens, and as many generated.
constexpr size_t kTypicalTokens = 256;

/// Twice the messages pay only if each rank has enough work to do meanwhile, and one hop is all there is to hide.
bool should_send_early(const ModelSpec& spec, const PlanRequest& request, size_t ranks) {
  constexpr size_t kFewestWeights = 1 << 20;
  return ranks > 1 && can_start_early(spec) && weights_per_spell(spec, Role::AttentionNorm) / ranks >= kFewestWeights &&
         !should_scatter(ranks, PartialSumCodec::usual_bytes(request.exchange_type, spec.width));
}

/// A way to cut a model, and what measured shares then follow.
struct Recipe {
  Split::Cut cut;
  /// What a GPU's speed counts for. At 0 its memory does not count either, though it is still filled.
  double gpu_favour = 1;
};

/// Stages take turns on a token whatever their sizes, so a chain is balanced for prompts. But GPUs are so much faster
/// at tokens that it may pay to fill them first. And a GPU takes only whole layers, so shares that count on all its
/// memory may not fit.
constexpr std::array<Recipe, 4> kRecipes{
    {{Split::Cut::Tensors}, {Split::Cut::Tensors, 0}, {Split::Cut::Layers}, {Split::Cut::Layers, 1000}}};

std::optional<Plan> cut_model(const ModelSpec& spec, const PlanRequest& request, const Survey& survey, Recipe recipe,
                              bool within_memory) {
  const Split& split = request.split;
  const bool by_layers = recipe.cut == Split::Cut::Layers;
  if (by_layers && survey.size() > spec.layers) return std::nullopt;
  const auto weight_of = [&](const NodeSpeed& speed) {
    return by_layers ? speed.products_per_second : mixed_speed(spec, speed);
  };
  std::vector<Claim> claims(survey.size());
  for (size_t rank = 0; rank < survey.size(); ++rank) {
    const SurveyedNode& node = survey[rank];
    Claim& claim = claims[rank];
    if (recipe.gpu_favour > 0) claim.gpu_memory = node.free_gpu_memory;
    if (!split.ratios.empty()) claim.weight = claim.gpu_weight = split.ratios[rank];
    if (!split.is_measured() || survey.size() == 1) continue;
    claim.weight = weight_of(node.speed);
    if (claim.gpu_memory > 0) claim.gpu_weight = recipe.gpu_favour * weight_of(node.gpu_speed);
    if (within_memory) claim.memory = node.free_memory;
  }
  const size_t kv_pages = ceil_div(request.context, kPagePositions);
  auto shards = (by_layers ? share_layers : share_tensors)(spec, kv_pages, claims);
  if (!shards) return std::nullopt;
  for (size_t rank = 0; rank < survey.size(); ++rank) {
    (*shards)[rank] = filling_gpu(spec, (*shards)[rank], kv_pages, survey[rank].free_gpu_memory);
  }
  return Plan{*shards, kv_pages, request.exchange_type, !by_layers && should_send_early(spec, request, survey.size())};
}

bool fits(const ModelSpec& spec, const Plan& plan, const Survey& survey) {
  for (size_t rank = 0; rank < survey.size(); ++rank) {
    if (memory_needed(spec, plan.shards[rank], plan.kv_pages) > survey[rank].free_memory ||
        gpu_memory_needed(spec, plan.shards[rank], plan.kv_pages) > survey[rank].free_gpu_memory) {
      return false;
    }
  }
  return true;
}

std::optional<Plan> best_plan(const ModelSpec& spec, const PlanRequest& request, const Survey& survey) {
  const auto seconds = [&](const Plan& plan) {
    return predict_prompt_seconds(spec, plan, survey, kTypicalTokens) +
           kTypicalTokens * predict_token_seconds(spec, plan, survey);
  };
  const bool knows_speeds = request.split.is_measured() && survey.size() > 1;
  const bool has_gpu = std::ranges::any_of(survey, [](const auto& node) { return node.free_gpu_memory > 0; });
  std::optional<Plan> best;
  for (const Recipe& recipe : kRecipes) {
    if (recipe.gpu_favour != 1 && !has_gpu) continue;
    if ((request.split.cut != Split::Cut::Auto && request.split.cut != recipe.cut) || (best && !knows_speeds)) continue;
    const std::optional<Plan> plan = cut_model(spec, request, survey, recipe, true);
    if (plan && fits(spec, *plan, survey) && (!best || seconds(*plan) < seconds(*best))) best = plan;
  }
  return best;
}

[[noreturn]] void refuse(const ModelSpec& spec, PlanRequest request, const Survey& survey) {
  // Shares in proportion to memory show best how much is lacking.
  if (request.split.is_measured()) {
    for (const SurveyedNode& node : survey)
      request.split.ratios.push_back(static_cast<double>(node.free_memory + node.free_gpu_memory + 1));
  }
  const Plan plan = cut_model(spec, request, survey, {request.split.cut}, false).value();
  std::string needs;
  for (size_t rank = 0; rank < survey.size(); ++rank) {
    needs += fmt::format("{}{} needs {} and has {} free", rank == 0 ? "" : ", ", survey[rank].name,
                         format_bytes(memory_needed(spec, plan.shards[rank], plan.kv_pages)),
                         format_bytes(survey[rank].free_memory));
    if (survey[rank].free_gpu_memory > 0)
      needs += fmt::format(" beside the {} of its GPU", format_bytes(survey[rank].free_gpu_memory));
  }
  throw DoesNotFit("the model does not fit in memory with a context of {} tokens: {}", request.context, needs);
}

}  // namespace

Split parse_split(std::string_view text) {
  if (text == "auto") return {};
  if (text == "tensors") return {Split::Cut::Tensors};
  if (text == "layers") return {Split::Cut::Layers};
  Split split{text.starts_with("layers:") ? Split::Cut::Layers : Split::Cut::Tensors};
  std::string_view rest = text.substr(split.cut == Split::Cut::Layers ? text.find(':') + 1 : 0);
  split.even = rest == "even";
  for (bool more = !split.even; more;) {
    rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
    double ratio = 0;
    rest.remove_prefix(std::from_chars(rest.data(), rest.data() + rest.size(), ratio).ptr - rest.data());
    more = rest.starts_with(',');
    if (!(ratio >= 1e-6 && ratio <= 1e6) || (!more && !rest.empty())) {
      throw UsageError("--split: '{}' is not auto, even, tensors, layers or positive ratios such as 3,1,1", text);
    }
    split.ratios.push_back(ratio);
    rest.remove_prefix(more ? 1 : 0);
  }
  return split;
}

Plan make_plan(const ModelSpec& spec, const PlanRequest& request, const Survey& survey) {
  const Split& split = request.split;
  if (!split.ratios.empty() && split.ratios.size() != survey.size()) {
    throw UsageError("--split: {} ratios for {} nodes; the root's comes first", split.ratios.size(), survey.size());
  }
  if (split.cut == Split::Cut::Layers && survey.size() > spec.layers) {
    throw UsageError("--split: {} layers cannot be spread over {} nodes", spec.layers, survey.size());
  }
  const std::optional<Plan> plan = best_plan(spec, request, survey);
  if (!plan) refuse(spec, request, survey);
  plan->validate(spec);
  return *plan;
}

Survey settled_survey(Nodes& nodes, const ModelSpec& spec, const PlanRequest& request, bool remeasure) {
  const SurveyStore store(nodes);
  const Survey now = survey_memory(nodes);
  std::optional<Survey> survey = remeasure ? std::nullopt : store.load();
  if (survey) {
    const std::optional<Plan> plan = best_plan(spec, request, *survey);
    const bool much_unused =
        !std::equal(now.begin(), now.end(), survey->begin(), [](const auto& node, const auto& kept) {
          return node.free_memory / 5 * 4 <= kept.free_memory && node.free_gpu_memory / 10 * 9 <= kept.free_gpu_memory;
        });
    if (plan && fits(spec, *plan, now) && !much_unused) return *survey;
  } else {
    notice("Measuring the nodes and their links; later runs use these figures until --remeasure");
    survey = measure(nodes);
  }
  for (size_t rank = 0; rank < now.size(); ++rank) (*survey)[rank] = (*survey)[rank].with_memory_of(now[rank]);
  store.save(*survey);
  return *survey;
}

}  // namespace dllama
