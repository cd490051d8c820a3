#include "root/generate/job.h"

#include <algorithm>
#include <cmath>

#include "common/system/random.h"

namespace dllama {
namespace {

/// `whole` is the row's summary at a temperature of 1.
Generated with_logprobs(Candidate picked, const LogitSummary& whole) {
  const auto log_total = static_cast<float>(whole.maximum + std::log(whole.mass));
  Generated generated{picked.token, std::min(0.0F, picked.logit - log_total), whole.top};
  for (Candidate& candidate : generated.best) candidate.logit = std::min(0.0F, candidate.logit - log_total);
  return generated;
}

}  // namespace

Job::Job(Request request, const JobLimits& limits)
    : request_(std::move(request)),
      limits_(limits),
      sampler_(request_.sampler, limits.token_limit),
      tokens_(std::move(request_.prompt.tokens)),
      keys_(tokens_.begin(), tokens_.end()),
      biases_(request_.sampler),
      state_(request_.constraint ? request_.constraint->start() : 0) {
  for (const ImageRows& image : request_.prompt.images) {
    for (size_t row = 0; row < image.count; ++row)
      keys_[image.position + row] = derive_key(image.key, row) | uint64_t{1} << 63U;
  }
  if (tokens_.empty() || tokens_.size() > limits.context) {
    end(Ending::Reason::Failed,
        fmt::format("the prompt has {} tokens, and the context holds {}", tokens_.size(), limits.context));
  } else if (request_.most_tokens == 0) {
    end(Ending::Reason::MostTokens);
  }
}

bool Job::is_end(Token token) const {
  return !request_.ignores_end_tokens && std::ranges::contains(limits_.end_tokens, token);
}

bool Job::start(PagePool& pool, std::vector<PageCopy>& copies) {
  lease_ = pool.acquire(keys_, copies).value_or(PagePool::Lease());
  if (!is_running()) return false;
  if (rows_at_start_ == 0) ending_.cached_tokens = lease_.rows;
  rows_at_start_ = pending_rows();
  return true;
}

void Job::draft(Speculator& speculator, PagePool& pool, size_t most) {
  if (!draft_sources_) draft_sources_.emplace(DraftSources{Lookup(tokens_)});
  most = std::min({most, request_.most_tokens - generated_ - 1, limits_.context - tokens_.size()});
  draft_ = speculator.draft(*draft_sources_, tokens_, request_.sampler, most);
  if (!pool.grow(lease_, tokens_.size() + draft_.tokens.size())) draft_.tokens.clear();
}

void Job::add_rows(size_t most, Step& step, StepInput& input) {
  step_rows_ = std::min(most, pending_rows());
  const Range rows = Range{0, step_rows_}.plus(lease_.rows);
  // What can fail comes first, so that the step is left as it was.
  StepInput own{{tokens_.data() + rows.begin, tokens_.data() + rows.end}};
  for (const ImageRows& image : request_.prompt.images) {
    const Range shared{std::max(rows.begin, image.position), std::min(rows.end, image.position + image.count)};
    if (shared.begin >= shared.end) continue;
    const std::span<const float> all = image.embed();
    const Range values =
        Range{shared.begin - image.position, shared.end - image.position}.times(all.size() / image.count);
    own.images.push_back(
        {input.tokens.size() + shared.begin - rows.begin, {all.data() + values.begin, all.data() + values.end}});
  }
  queries_ = {};
  const bool is_scored = rows.end == tokens_.size();
  if (is_scored) add_queries(step);

  const size_t count = rows.size() + draft_.tokens.size();
  const size_t pages = ceil_div(rows.begin + count, kPagePositions);
  step.segments.push_back({rows.begin,
                           count,
                           is_scored ? 1 + draft_.tokens.size() : 0,
                           {lease_.pages.data(), lease_.pages.data() + pages}});
  input.tokens.insert(input.tokens.end(), own.tokens.begin(), own.tokens.end());
  input.tokens.insert(input.tokens.end(), draft_.tokens.begin(), draft_.tokens.end());
  std::ranges::move(own.images, std::back_inserter(input.images));
}

/// Each row is asked about as if the draft before it were right. The draft is cut where it cannot be.
void Job::add_queries(Step& step) {
  std::vector<LogitQuery> queries;
  std::vector<Token>& drafted = draft_.tokens;
  std::optional<Constraint::State> state = state_;
  Biases biases = biases_;
  for (size_t row = 0; row <= drafted.size(); ++row) {
    LogitQuery& query = queries.emplace_back(sampler_.first_query(step.scored_rows() + row, tokens_.size() + row));
    query.biases = biases.list();
    if (request_.constraint) {
      const std::span<const uint32_t> allowed = request_.constraint->allowed(state.value());
      query.allowed.assign(allowed.begin(), allowed.end());
      if (!allowed.empty()) query.allowed.resize(ceil_div(limits_.token_limit, kBlock));
    }
    if (request_.logprobs)
      queries.push_back(
          {.row = query.row, .temperature = 1, .top_count = *request_.logprobs, .token_limit = limits_.token_limit});
    if (row == drafted.size()) break;
    biases.count(drafted[row]);
    if (request_.constraint && !is_end(drafted[row])) state = request_.constraint->after(state.value(), drafted[row]);
    if (!state || is_end(drafted[row]) || drafted[row] >= limits_.token_limit) drafted.resize(row);
  }
  queries_ = Range{0, queries.size()}.plus(step.queries.size());
  std::ranges::move(queries, std::back_inserter(step.queries));
}

void Job::finish_rows(PagePool& pool) {
  pool.fill(lease_, rows().first(lease_.rows + step_rows_));
  ending_.drafted_tokens += draft_.tokens.size();
  row_answers_.clear();
  sampled_.clear();
}

std::optional<LogitQuery> Job::sample(const Step& step, std::span<const LogitSummary> answers) {
  for (size_t& index = queries_.begin; index < queries_.end; ++index) {
    if (row_answers_.empty()) row_answers_.push_back(answers[index]);
    const std::variant<Candidate, LogitQuery> pick = sampler_.pick(step.queries[index], row_answers_);
    if (const auto* question = std::get_if<LogitQuery>(&pick)) return *question;
    row_answers_.clear();
    const Candidate picked = std::get<Candidate>(pick);
    sampled_.push_back(request_.logprobs ? with_logprobs(picked, answers[++index]) : Generated{picked.token});
    if (!draft_was_right()) break;
  }
  draft_ = {};
  return std::nullopt;
}

/// Checks the latest sampled token, and keeps count.
bool Job::draft_was_right() {
  if (sampled_.size() > draft_.tokens.size()) return false;
  const bool hit = sampled_.back().token == draft_.tokens[sampled_.size() - 1];
  if (draft_.is_from_model && draft_sources_) draft_sources_->model_rate.record(hit);
  if (hit) ++ending_.accepted_tokens;
  return hit;
}

void Job::deliver(PagePool& pool) {
  std::vector<Generated> tokens = std::exchange(sampled_, {});
  if (tokens.empty() || has_ended_) return;
  const Cost cost = std::exchange(unpaid_, {}) / tokens.size();
  for (Generated& generated : tokens) {
    pool.fill(lease_, rows());  // the token before it was a right draft, so its row is in the cache
    const Token token = generated.token;
    tokens_.push_back(token);
    keys_.push_back(token);
    ++generated_;
    biases_.count(token);
    if (draft_sources_) draft_sources_->lookup.add(token);
    generated.cost = cost;
    const bool goes_on = request_.on_token(generated);
    if (is_end(token)) return end(Ending::Reason::EndToken);
    if (!goes_on) return end(Ending::Reason::Listener);
    if (generated_ == request_.most_tokens) return end(Ending::Reason::MostTokens);
    if (tokens_.size() > limits_.context) return end(Ending::Reason::FullContext);
    if (request_.constraint) state_ = request_.constraint->after(state_, token).value_or(state_);
  }
}

void Job::end(Ending::Reason reason, std::string error) {
  if (std::exchange(has_ended_, true)) return;
  ending_.reason = reason;
  ending_.error = std::move(error);
}

void Job::end_if_cancelled() {
  if (request_.is_cancelled && request_.is_cancelled()) end(Ending::Reason::Cancelled);
}

}  // namespace dllama
