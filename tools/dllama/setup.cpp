#include "tools/dllama/setup.h"

#include <set>

#include "common/model/footprint.h"
#include "common/model/kv_cache.h"
#include "common/system/report.h"
#include "root/cluster/fewer_nodes.h"
#include "root/cluster/search.h"
#include "root/cluster/shares.h"
#include "root/files/open.h"
#include "root/files/random_model.h"
#include "root/files/text_file.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

void announce(const Nodes& nodes, const ModelSpec& spec, const Plan& plan, size_t context) {
  notice("Model: {} layers of width {}, {} weights, a context of {} tokens{}", spec.layers, spec.width,
         describe_matrix_types(spec), context,
         nodes.size() > 1 ? fmt::format(", split by {}", describe_cut(plan)) : "");
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    const Node& node = nodes.list()[rank];
    notice("{}: {:.0f}% of the weights ({}) on {}", node.name, 100 * share_of(spec, plan, rank),
           format_bytes(weight_bytes(spec, plan.shards[rank])), node.info.summary(plan.shards[rank]));
  }
}

/// Halves the context until its cache takes at most half the memory that the model leaves, and pushes few layers off
/// the GPUs.
size_t choose_context(const ModelSpec& spec, const Nodes& nodes, ContextWish wish) {
  uint64_t free = 0;
  uint64_t on_gpus = 0;
  for (const Node& node : nodes.list()) {
    free += node.info.free_memory + node.info.free_gpu_memory;
    on_gpus += node.info.free_gpu_memory;
  }
  const Shard whole = whole_model(spec);
  const auto is_too_long = [&](size_t pages) {
    const bool spills = on_gpus > 0 && filling_gpu(spec, whole, pages, on_gpus).gpu_layers < spec.layers;
    return memory_needed(spec, whole, 2 * pages) > free ||
           (spills && KvLayout(spec, whole).bytes(pages) > weight_bytes(spec, whole) / 4);
  };
  size_t context = wish.wanted;
  while (context > wish.least && is_too_long(ceil_div(context, kPagePositions))) {
    context = std::max(wish.least, context / 2);
  }
  return context;
}

/// Its first call is for all the nodes, and settles the context.
Supervisor::Planner announcing_planner(const Options& options, const ModelSpec& spec, ContextWish wish) {
  return [options, &spec, wish, context = size_t{0}, measurements = Survey()](
             Nodes& nodes, const std::vector<size_t>& ranks) mutable {
    if (context == 0) context = choose_context(spec, nodes, wish);
    PlanRequest request{options.split, context, options.exchange_type};
    const bool first = measurements.empty();
    const bool measured = nodes.size() > 1 && options.split.is_measured();
    Survey survey = first && measured ? settled_survey(nodes, spec, request, options.remeasure) : survey_memory(nodes);
    if (first) {
      measurements = survey;
    } else {
      // The nodes that are left keep their speeds or ratios, with the memory that they have now.
      request.split.ratios.clear();
      for (size_t rank = 0; rank < ranks.size(); ++rank) {
        survey[rank] = measurements[ranks[rank]].with_memory_of(survey[rank]);
        if (!options.split.ratios.empty()) request.split.ratios.push_back(options.split.ratios[ranks[rank]]);
      }
    }
    Plan plan = make_plan(spec, request, survey);
    announce(nodes, spec, plan, context);
    if (const auto advice = measured ? advise_fewer_nodes(spec, request, survey, plan) : std::nullopt)
      write_notice(*advice);
    return plan;
  };
}

}  // namespace

std::string read_prompt(const Options& options) {
  if (options.prompt) return *options.prompt;
  if (options.prompt_file.empty()) throw UsageError("--prompt or --prompt-file is required");
  return read_text_file(options.prompt_file, kLongestText);
}

Model load_model(const Options& options) {
  if (options.model.empty() && options.shape.empty()) throw UsageError("--model or --shape is required");
  Model model = options.shape.empty() ? open_model(options.model) : make_random_model(options.shape);
  if (options.weight_type) model.spec.hold_matrices_as(*options.weight_type);
  return model;
}

ModelSpec load_spec(const Options& options) {
  if (options.shape.empty()) return load_model(options).spec;
  ModelSpec spec = spec_of_shape(options.shape);
  if (options.weight_type) spec.hold_matrices_as(*options.weight_type);
  return spec;
}

std::unique_ptr<Tokenizer> load_tokenizer(const Options& options, const ModelSpec* spec) {
  const std::string& source = options.tokenizer.empty() ? options.model : options.tokenizer;
  if (source.empty()) throw UsageError("--model or --tokenizer is required");
  std::unique_ptr<Tokenizer> tokenizer;
  Vocabulary vocabulary = open_vocabulary(source);
  // Gemma's text-only sizes have no row for the image token that their tokenizer ends with.
  if (spec != nullptr && vocabulary.tokens.size() == spec->vocabulary + 1 &&
      vocabulary.tokens.back().kind != TokenKind::Normal)
    vocabulary.tokens.pop_back();
  blame_on(source, [&] { tokenizer = std::make_unique<Tokenizer>(std::move(vocabulary)); });
  // Models pad their vocabularies a little; a larger gap means that the tokenizer is another model's.
  if (spec != nullptr &&
      (tokenizer->size() > spec->vocabulary || tokenizer->size() + tokenizer->size() / 8 + 512 < spec->vocabulary)) {
    throw Error("{} has {} tokens, so it is not the tokenizer of a model with {}", source, tokenizer->size(),
                spec->vocabulary);
  }
  return tokenizer;
}

size_t context_limit(const Options& options, const ModelSpec& spec) {
  return options.max_seq_len > 0 ? std::min(options.max_seq_len, spec.context) : spec.context;
}

size_t assumed_context(const Options& options, const ModelSpec& spec) {
  return std::min(options.max_seq_len > 0 ? options.max_seq_len : kDefaultContext, spec.context);
}

Options with_named_workers(const Options& options, LocalNode& local, const ModelSpec& spec, size_t context) {
  Options named = options;
  if (options.finds_workers)
    named.workers =
        find_helpful_workers(local, spec, {options.split, context, options.exchange_type}, options.remeasure);
  return named;
}

Supervisor start_cluster(const Options& options, LocalNode& local, const Model& model, ContextWish context,
                         bool recovers) {
  return {local,
          model,
          {options.workers, {options.emulation, options.finds_workers}, recovers},
          announcing_planner(options, model.spec, context)};
}

double share_of(const ModelSpec& spec, const Plan& plan, size_t rank) {
  uint64_t total = 0;
  for (const Shard& shard : plan.shards) total += weight_bytes(spec, shard);
  return static_cast<double>(weight_bytes(spec, plan.shards[rank])) / static_cast<double>(total);
}

std::string describe_matrix_types(const ModelSpec& spec) {
  std::set<std::string_view> names;
  for (const TensorId id : spec.tensor_ids()) {
    if (id.is_matrix()) names.insert(info(spec.type(id)).name);
  }
  std::string text;
  for (const std::string_view name : names) text.append(text.empty() ? "" : " and ").append(name);
  return text;
}

const char* describe_cut(const Plan& plan) { return plan.has_one_stage() ? "tensors" : "layers"; }

}  // namespace dllama
