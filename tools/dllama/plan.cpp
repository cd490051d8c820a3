#include "common/model/footprint.h"
#include "common/system/report.h"
#include "root/cluster/cost_model.h"
#include "root/cluster/fewer_nodes.h"
#include "root/cluster/shares.h"
#include "tools/dllama/json_output.h"
#include "tools/dllama/setup.h"
#include "tools/dllama/units.h"

namespace dllama {
namespace {

struct PlanCommand {
  Options options;
  Survey machines;

  void add_flags(Flags& flags) {
    add_model_or_shape_flags(flags, options);
    flags
        .add("--machine", "SETTINGS",
             "Add a described machine: memory=8GB,read=12GB,gops=80[,delay=100us,rate=1gbit,count=1]"
             "[,gpu-memory=8GB,gpu-read=300GB,gpu-gops=40000]",
             [&](const std::string& value) {
               for (const SurveyedNode& machine : parse_machines(value)) machines.push_back(machine);
             })
        .repeats();
    add_cluster_flags(flags, options);
    add_json_flag(flags, options);
  }

  void run() const;
};

constexpr double kGigabyte = 1 << 30;

struct Outlook {
  const ModelSpec& spec;
  const Survey& survey;
  const Plan& plan;

  [[nodiscard]] double token_rate() const { return 1 / predict_token_seconds(spec, plan, survey); }
  [[nodiscard]] double prompt_rate(size_t tokens) const {
    return static_cast<double>(tokens) / predict_prompt_seconds(spec, plan, survey, tokens);
  }
  [[nodiscard]] uint64_t need(size_t rank) const { return memory_needed(spec, plan.shards[rank], plan.kv_pages); }
  [[nodiscard]] uint64_t gpu_need(size_t rank) const {
    return gpu_memory_needed(spec, plan.shards[rank], plan.kv_pages);
  }
};

/// The real nodes, unless only described machines were given, and then those.
Survey gather_survey(const Options& options, const Survey& machines, const ModelSpec& spec,
                     const PlanRequest& request) {
  Survey survey;
  if (machines.empty() || !options.workers.empty() || options.finds_workers) {
    LocalNode local(options.node);
    const Options named = with_named_workers(options, local, spec, request.context);
    Nodes nodes(local, named.workers, {options.emulation, options.finds_workers});
    survey =
        settled_survey(nodes, spec, {{options.split.cut}, request.context, request.exchange_type}, options.remeasure);
  }
  for (SurveyedNode machine : machines) {
    machine.name = survey.empty() ? "root" : fmt::format("machine {}", survey.size() + 1);
    survey.push_back(machine);
  }
  if (survey.size() > kMostRanks) throw UsageError("a cluster has at most {} nodes", kMostRanks);
  return survey;
}

void print_table(const Outlook& outlook, size_t context) {
  fmt::print("Split by {}, with a context of {} tokens\n\n", describe_cut(outlook.plan), context);
  constexpr auto kRow = "{:<22} {:>5} {:>6} {:>5} {:>7} {:>7} {:>9} {:>9} {:>9} {:>6}  {}\n";
  fmt::print(kRow, "node", "share", "layers", "heads", "ff rows", "logits", "needs", "free", "read GB/s", "GOP/s",
             "link");
  for (size_t rank = 0; rank < outlook.survey.size(); ++rank) {
    const SurveyedNode& node = outlook.survey[rank];
    const Shard& shard = outlook.plan.shards[rank];
    fmt::print(kRow, node.name, fmt::format("{:.0f}%", 100 * share_of(outlook.spec, outlook.plan, rank)),
               shard.layers.size(), shard.heads.size(), shard.hidden.size(), shard.vocabulary.size(),
               format_bytes(outlook.need(rank)), format_bytes(node.free_memory),
               fmt::format("{:.1f}", node.speed.stream_bytes_per_second / kGigabyte),
               std::lround(2e-9 * node.speed.products_per_second),
               rank == 0 ? ""
                         : fmt::format("{:.0f} us, {:.0f} Mbit/s", 1e6 * node.link.delay_seconds,
                                       8e-6 * node.link.bytes_per_second));
    if (!node.gpu_speed.is_known()) continue;
    fmt::print(kRow, "  its GPU", "", shard.gpu_layers, "", "", "", format_bytes(outlook.gpu_need(rank)),
               format_bytes(node.free_gpu_memory),
               fmt::format("{:.1f}", node.gpu_speed.stream_bytes_per_second / kGigabyte),
               std::lround(2e-9 * node.gpu_speed.products_per_second), "");
  }
  fmt::print("\nPredicted: generation {:.1f} tokens/s; prompts {:.0f} tokens/s at 128 tokens and {:.0f} at 512\n",
             outlook.token_rate(), outlook.prompt_rate(128), outlook.prompt_rate(512));
}

size_t operations_per_prompt_token(const ModelSpec& spec) {
  size_t operations = 0;
  for (const Slice& slice : slices_of(spec, whole_model(spec))) {
    if (slice.id.role != Role::Output) operations += 2 * products_per_row(spec, slice);
  }
  return operations;
}

double bytes_per_token(const ModelSpec& spec) {
  double bytes = 0;
  for (const Slice& slice : slices_of(spec, whole_model(spec))) bytes += bytes_read(spec, slice, 1);
  return bytes;
}

void print_as_json(const Outlook& outlook, size_t context) {
  JsonOutput nodes = JsonOutput::array();
  for (size_t rank = 0; rank < outlook.survey.size(); ++rank) {
    const SurveyedNode& node = outlook.survey[rank];
    const Shard& shard = outlook.plan.shards[rank];
    nodes.push_back({{"address", node.name},
                     {"share", share_of(outlook.spec, outlook.plan, rank)},
                     {"layers", shard.layers.size()},
                     {"heads", shard.heads.size()},
                     {"feed_forward_rows", shard.hidden.size()},
                     {"vocabulary_rows", shard.vocabulary.size()},
                     {"needed_memory", outlook.need(rank)},
                     {"free_memory", node.free_memory},
                     {"read_bytes_per_second", node.speed.stream_bytes_per_second},
                     {"operations_per_second", 2 * node.speed.products_per_second},
                     {"link_delay_seconds", node.link.delay_seconds},
                     {"link_bytes_per_second", node.link.bytes_per_second}});
    if (!node.gpu_speed.is_known()) continue;
    nodes.back()["gpu"] = {{"layers", shard.gpu_layers},
                           {"needed_memory", outlook.gpu_need(rank)},
                           {"free_memory", node.free_gpu_memory},
                           {"read_bytes_per_second", node.gpu_speed.stream_bytes_per_second},
                           {"operations_per_second", 2 * node.gpu_speed.products_per_second}};
  }
  print_json({{"split", describe_cut(outlook.plan)},
              {"context", context},
              {"bytes_per_token", std::llround(bytes_per_token(outlook.spec))},
              {"operations_per_prompt_token", operations_per_prompt_token(outlook.spec)},
              {"decode_tokens_per_second", outlook.token_rate()},
              {"prefill_tokens_per_second", {{"128", outlook.prompt_rate(128)}, {"512", outlook.prompt_rate(512)}}},
              {"nodes", nodes}});
}

void PlanCommand::run() const {
  const ModelSpec spec = load_spec(options);
  const PlanRequest request{options.split, assumed_context(options, spec), options.exchange_type};
  const Survey survey = gather_survey(options, machines, spec, request);
  const Plan plan = make_plan(spec, request, survey);
  (options.json ? print_as_json : print_table)({spec, survey, plan}, request.context);
  if (const auto advice = advise_fewer_nodes(spec, request, survey, plan)) write_notice(*advice);
}

}  // namespace

extern const Subcommand kPlan{"plan", "Show shares, memory and predicted speed without loading",
                              "--shape llama-8b --machine memory=8GB,read=10GB,gops=150,count=4\n"
                              "--model smollm2-1.7b --workers 192.168.1.2,192.168.1.3",
                              define<PlanCommand>};

}  // namespace dllama
