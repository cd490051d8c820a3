#include "common/model/messages.h"

#include <algorithm>

#include "common/system/error.h"
#include "proto/control.pb.h"

namespace dllama {
namespace {

void write(Range range, proto::Range* message) {
  message->set_begin(range.begin);
  message->set_end(range.end);
}

Range read(const proto::Range& message) { return {message.begin(), message.end()}; }

template <class Enum>
Enum read_enum(uint32_t value, size_t count, const char* what) {
  if (value >= count) throw Error("a message names the unknown {} {}", what, value);
  return static_cast<Enum>(value);
}

LogitSummary read(const proto::LogitSummary& message, const ModelSpec& spec) {
  const auto candidate = [&](Token token, float logit) {
    if (token >= spec.vocabulary) throw Error("a reply names token {} of {}", token, spec.vocabulary);
    return Candidate{token, logit};
  };
  LogitSummary summary{.maximum = message.maximum(),
                       .mass = message.mass(),
                       .drawn = candidate(message.drawn_token(), message.drawn_logit()),
                       .drawn_score = message.drawn_score(),
                       .watched_logit = message.watched_logit()};
  for (int i = 0; i < std::min(message.top_tokens_size(), message.top_logits_size()); ++i) {
    summary.top.push_back(candidate(message.top_tokens(i), message.top_logits(i)));
  }
  return summary;
}

}  // namespace

proto::Setup to_message(const ModelSpec& spec, const Plan& plan) {
  proto::Setup setup;
  proto::Spec& message = *setup.mutable_spec();
  message.set_width(spec.width);
  message.set_hidden(spec.hidden);
  message.set_layers(spec.layers);
  message.set_heads(spec.heads);
  message.set_kv_heads(spec.kv_heads);
  message.set_head_size(spec.head_size);
  message.set_vocabulary(spec.vocabulary);
  message.set_context(spec.context);
  message.set_norm_epsilon(spec.norm_epsilon);
  message.set_rope_layout(static_cast<uint32_t>(spec.rope_layout));
  message.mutable_rope_frequencies()->Add(spec.rope_frequencies.begin(), spec.rope_frequencies.end());
  message.set_roles(spec.roles.to_ullong());
  message.set_rope_magnitude(spec.rope_magnitude);
  message.set_window(spec.window);
  for (const bool windowed : spec.windowed_layers) message.add_windowed_layers(windowed);
  message.mutable_windowed_rope_frequencies()->Add(spec.windowed_rope_frequencies.begin(),
                                                   spec.windowed_rope_frequencies.end());
  message.set_experts(spec.experts);
  message.set_active_experts(spec.active_experts);
  message.set_activation(static_cast<uint32_t>(spec.activation));
  message.set_embedding_scale(spec.embedding_scale);
  message.set_score_divisor(spec.score_divisor);
  for (const WeightType type : spec.tensor_types) message.add_tensor_types(static_cast<uint32_t>(type));
  for (const Shard& shard : plan.shards) {
    proto::Shard& entry = *setup.add_shards();
    write(shard.layers, entry.mutable_layers());
    write(shard.heads, entry.mutable_heads());
    write(shard.hidden, entry.mutable_hidden());
    write(shard.vocabulary, entry.mutable_vocabulary());
    entry.set_gpu_layers(shard.gpu_layers);
  }
  setup.set_kv_pages(plan.kv_pages);
  setup.set_exchange_type(static_cast<uint32_t>(plan.exchange_type));
  setup.set_sends_early(plan.sends_early);
  return setup;
}

ModelSpec spec_from(const proto::Setup& setup) {
  const proto::Spec& message = setup.spec();
  ModelSpec spec{.width = message.width(),
                 .hidden = message.hidden(),
                 .layers = message.layers(),
                 .heads = message.heads(),
                 .kv_heads = message.kv_heads(),
                 .head_size = message.head_size(),
                 .vocabulary = message.vocabulary(),
                 .context = message.context(),
                 .norm_epsilon = message.norm_epsilon(),
                 .rope_layout = read_enum<RopeLayout>(message.rope_layout(), 2, "RoPE layout"),
                 .rope_frequencies = {message.rope_frequencies().begin(), message.rope_frequencies().end()},
                 .rope_magnitude = message.rope_magnitude(),
                 .window = message.window(),
                 .windowed_layers = {message.windowed_layers().begin(), message.windowed_layers().end()},
                 .windowed_rope_frequencies = {message.windowed_rope_frequencies().begin(),
                                               message.windowed_rope_frequencies().end()},
                 .experts = message.experts(),
                 .active_experts = message.active_experts(),
                 .activation = read_enum<Activation>(message.activation(), 3, "activation"),
                 .embedding_scale = message.embedding_scale(),
                 .score_divisor = message.score_divisor(),
                 .roles = message.roles()};
  for (const uint32_t type : message.tensor_types()) {
    spec.tensor_types.push_back(read_enum<WeightType>(type, kWeightTypes.size(), "weight type"));
  }
  spec.validate();
  return spec;
}

Plan plan_from(const proto::Setup& setup, const ModelSpec& spec) {
  Plan plan{.kv_pages = setup.kv_pages(),
            .exchange_type = read_enum<ExchangeType>(setup.exchange_type(), 2, "buffer type"),
            .sends_early = setup.sends_early()};
  for (const proto::Shard& shard : setup.shards()) {
    plan.shards.push_back({read(shard.layers()), read(shard.heads()), read(shard.hidden()), read(shard.vocabulary()),
                           shard.gpu_layers()});
  }
  plan.validate(spec);
  return plan;
}

proto::Step to_message(const Step& step) {
  proto::Step message;
  for (const Segment& segment : step.segments) {
    proto::Segment& entry = *message.add_segments();
    entry.set_position(segment.position);
    entry.set_rows(segment.rows);
    entry.set_scored_rows(segment.scored_rows);
    entry.mutable_pages()->Add(segment.pages.begin(), segment.pages.end());
  }
  for (const LogitQuery& query : step.queries) {
    proto::LogitQuery& entry = *message.add_queries();
    entry.set_row(query.row);
    entry.set_temperature(query.temperature);
    entry.set_floor(query.floor);
    entry.set_top_count(query.top_count);
    entry.set_token_limit(query.token_limit);
    entry.set_watched_token(query.watched_token);
    entry.set_random_key(query.random_key);
    for (const LogitBias& bias : query.biases) {
      entry.add_biased_tokens(bias.token);
      entry.add_biases(bias.value);
    }
    entry.mutable_allowed()->Add(query.allowed.begin(), query.allowed.end());
  }
  for (const PageCopy& copy : step.page_copies) {
    proto::PageCopy& entry = *message.add_page_copies();
    entry.set_from(copy.from);
    entry.set_to(copy.to);
  }
  message.set_has_float_rows(step.has_float_rows);
  return message;
}

Step step_from(const proto::Step& message, const ModelSpec& spec, const Plan& plan) {
  Step step;
  for (const proto::Segment& entry : message.segments()) {
    step.segments.push_back(
        {entry.position(), entry.rows(), entry.scored_rows(), {entry.pages().begin(), entry.pages().end()}});
  }
  for (const proto::LogitQuery& entry : message.queries()) {
    step.queries.push_back({entry.row(),
                            entry.temperature(),
                            entry.floor(),
                            entry.top_count(),
                            entry.token_limit(),
                            entry.watched_token(),
                            entry.random_key(),
                            {},
                            {entry.allowed().begin(), entry.allowed().end()}});
    for (int i = 0; i < std::min(entry.biased_tokens_size(), entry.biases_size()); ++i) {
      step.queries.back().biases.push_back({entry.biased_tokens(i), entry.biases(i)});
    }
  }
  for (const proto::PageCopy& entry : message.page_copies()) step.page_copies.push_back({entry.from(), entry.to()});
  step.has_float_rows = message.has_float_rows();
  step.validate(spec, plan);
  return step;
}

proto::Reply to_message(const Reply& reply) {
  proto::Reply message;
  message.set_residual_hash(reply.residual_hash);
  message.set_compute_seconds(reply.compute_seconds);
  for (const LogitSummary& summary : reply.summaries) {
    proto::LogitSummary& entry = *message.add_summaries();
    entry.set_maximum(summary.maximum);
    entry.set_mass(summary.mass);
    for (const Candidate& candidate : summary.top) {
      entry.add_top_tokens(candidate.token);
      entry.add_top_logits(candidate.logit);
    }
    entry.set_drawn_token(summary.drawn.token);
    entry.set_drawn_logit(summary.drawn.logit);
    entry.set_drawn_score(summary.drawn_score);
    entry.set_watched_logit(summary.watched_logit);
  }
  return message;
}

Reply reply_from(const proto::Reply& message, const ModelSpec& spec) {
  Reply reply{message.residual_hash(), message.compute_seconds()};
  for (const proto::LogitSummary& summary : message.summaries()) reply.summaries.push_back(read(summary, spec));
  return reply;
}

}  // namespace dllama
