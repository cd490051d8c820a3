#include <csignal>
#include <numeric>
#include <set>

#include "root/generate/draft_model.h"
#include "root/generate/generate.h"
#include "tests/support/test_cluster.h"

namespace dllama {
namespace {

using Tokens = std::vector<Token>;
using Reason = Ending::Reason;

struct Answer {
  Tokens tokens;
  std::vector<float> logprobs;
  std::optional<Ending> ending;
};

/// Even and odd tokens in turn.
class Alternating : public Constraint {
 public:
  State start() override { return 0; }
  std::span<const uint32_t> allowed(State state) override { return mask_ = std::vector(10, 0x55555555U << state); }
  std::optional<State> after(State state, Token token) override {
    return token % 2 == state ? std::optional(1 - state) : std::nullopt;
  }

 private:
  std::vector<uint32_t> mask_;
};

class Scheduling : public testing::Test {
 protected:
  /// A split by layers has the bits of one node.
  Supervisor load(size_t context, const Workers& workers = Workers(0), const char* split = "layers:even") {
    return {node_, model_, {workers.addresses()}, [=, this](Nodes& nodes, const std::vector<size_t>&) {
              return make_plan(model_.spec, {parse_split(split), context}, survey_memory(nodes));
            }};
  }

  static Scheduler::Settings settings(size_t context, bool speculates = false) {
    return {{context, 300}, speculates, {}, false};
  }

  static Request request(const Tokens& prompt, size_t count, float temperature = 0, uint64_t seed = 0) {
    return {.prompt = {prompt}, .sampler = {.temperature = temperature, .seed = seed}, .most_tokens = count};
  }

  static void add(Scheduler& scheduler, Request request, Answer& answer) {
    request.on_token = [&answer](const Generated& generated) {
      answer.tokens.push_back(generated.token);
      answer.logprobs.push_back(generated.logprob);
      return true;
    };
    request.on_end = [&answer](const Ending& ending) { answer.ending = ending; };
    scheduler.add(std::move(request));
  }

  static void finish(Scheduler& scheduler) {
    while (!scheduler.is_idle()) scheduler.step();
    EXPECT_EQ(scheduler.pages().in_use(), 0);
  }

  static Answer run(Scheduler& scheduler, const Request& request) {
    Answer answer;
    add(scheduler, request, answer);
    finish(scheduler);
    return answer;
  }

  /// With nothing cached, drafted or shared.
  Answer alone(const Request& request) {
    Scheduler scheduler(plain_, settings(1024));
    return run(scheduler, request);
  }

  static Tokens joined(Tokens first, const Tokens& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }

  const Model model_ = make_test_model(kSmallShape, WeightType::Q40);
  LocalNode node_{{.threads = 1}};
  Supervisor plain_ = load(1024);
};

TEST_F(Scheduling, ARequestsTextDependsOnNothingElse) {
  const Workers workers(1);
  // Five pages are too few, so requests wait, lose their pages, and share and copy those of others.
  for (const size_t context : {320, 1024}) {
    Supervisor supervisor = load(context, workers);
    Scheduler scheduler(supervisor, settings(context, true));
    std::mt19937 random(context);
    std::vector<Request> requests;
    std::list<Answer> answers;
    for (unsigned index = 0; index < 60; ++index) {
      const Tokens prompt =
          joined(random_tokens(random() % 150, 300, index % 3), random_tokens(1 + random() % 30, 300, index));
      requests.push_back(request(prompt, 1 + random() % 120, index % 2 == 0 ? 0.0F : 0.3F, index));
      if (index % 5 == 0) requests.back().sampler.frequency_penalty = 0.2F;
      if (index % 7 == 0) requests.back().constraint = std::make_shared<Alternating>();
      if (index % 3 == 0) requests.back().logprobs = 2;
      add(scheduler, requests.back(), answers.emplace_back());
      for (size_t steps = random() % 8; steps > 0; --steps) scheduler.step();
    }
    finish(scheduler);
    EXPECT_GT(scheduler.totals().cached_tokens, 0);
    EXPECT_GT(scheduler.totals().accepted_tokens, 0);
    for (const Request& one : requests) {
      const Answer expected = alone(one);
      ASSERT_EQ(answers.front().tokens, expected.tokens) << one.sampler.seed;
      ASSERT_EQ(answers.front().logprobs, expected.logprobs) << one.sampler.seed;
      answers.pop_front();
    }
  }
}

TEST_F(Scheduling, ALaterTurnComputesOnlyItsNewTokensThoughATitleWasAskedBetween) {
  Scheduler scheduler(plain_, settings(1024));
  const Tokens first = random_tokens(700, 300);
  const Tokens so_far = joined(first, run(scheduler, request(first, 30)).tokens);
  const Tokens title = joined({first.begin(), first.begin() + 5}, random_tokens(100, 300, 1));
  EXPECT_EQ(run(scheduler, request(title, 5)).ending.value().cached_tokens, 5);
  const Request second = request(joined(so_far, random_tokens(20, 300, 2)), 10);
  const Answer answer = run(scheduler, second);
  EXPECT_EQ(answer.ending.value().cached_tokens, so_far.size() - 1);
  EXPECT_EQ(answer.tokens, alone(second).tokens);
}

TEST_F(Scheduling, StreamsKeepMovingDuringALongPromptAndACancelledOneStops) {
  Scheduler scheduler(plain_, settings(1024));
  Answer stream;
  Answer slow;
  Request endless = request({1, 2, 3}, SIZE_MAX);
  endless.is_cancelled = [&] { return slow.ending.has_value(); };
  add(scheduler, endless, stream);
  scheduler.step();
  add(scheduler, request(random_tokens(640, 300), 1), slow);
  finish(scheduler);
  EXPECT_EQ(stream.tokens.size(), 11);
  EXPECT_EQ(stream.ending.value().reason, Reason::Cancelled);
}

TEST_F(Scheduling, EachWayOfEndingIsNamed) {
  const Tokens greedy = alone(request({1}, 3)).tokens;
  Scheduler scheduler(plain_, {{64, 300, {299, greedy[2]}}});
  EXPECT_EQ(run(scheduler, request({1}, 9)).ending.value().reason, Reason::EndToken);
  EXPECT_EQ(run(scheduler, request({1}, 1)).ending.value().reason, Reason::MostTokens);
  EXPECT_EQ(run(scheduler, request(Tokens(64), 9)).tokens.size(), 1);
  EXPECT_TRUE(holds(run(scheduler, request(Tokens(65), 9)).ending.value().error, "65 tokens"));
}

TEST_F(Scheduling, BiasesMasksAndPenaltiesReachEveryNode) {
  const Workers workers(2);
  Supervisor supervisor = load(1024, workers, "even");
  Scheduler scheduler(supervisor, settings(1024, true));
  Request biased = request({1}, 4, 1);
  biased.sampler.biases = {{7, 50}, {290, 100}};
  biased.logprobs = 0;
  EXPECT_EQ(run(scheduler, biased).tokens, Tokens(4, 290));
  EXPECT_NEAR(run(scheduler, biased).logprobs[0], 0, 1e-4);
  biased.constraint = std::make_shared<Alternating>();
  EXPECT_EQ(run(scheduler, biased).tokens, (Tokens{290, 7, 290, 7}));

  Request penalised = request({1}, 200);
  penalised.sampler.presence_penalty = 100;
  const Tokens tokens = run(scheduler, penalised).tokens;
  EXPECT_EQ(std::set(tokens.begin(), tokens.end()).size(), 200);
}

TEST_F(Scheduling, ADraftModelChangesOnlyTheCountOfSteps) {
  const Request sampled = request({1, 2, 3}, 100, 1, 5);
  for (const unsigned seed : {0, 1}) {
    Scheduler::Settings drafting = settings(1024, true);
    drafting.draft_model = load_draft_model(make_test_model(kSmallShape, WeightType::Q40, seed), node_, 1024, 300);
    Supervisor supervisor = load(1024);
    Scheduler scheduler(supervisor, drafting);
    const Answer answer = run(scheduler, sampled);
    EXPECT_EQ(answer.tokens, alone(sampled).tokens);
    // The model itself is always right, and another hardly ever.
    EXPECT_GT(answer.ending.value().drafted_tokens, 0);
    EXPECT_EQ(answer.ending.value().accepted_tokens > answer.ending.value().drafted_tokens / 2, seed == 0);
  }
}

TEST_F(Scheduling, ImagesAreToldApartAndEncodedOnlyWhenNeeded) {
  Scheduler scheduler(plain_, settings(1024));
  const std::vector<float> embedding = model_.tensor({Role::Embedding}).values();
  size_t encodings = 0;
  // Its rows are those of the tokens from `first` on.
  const auto with_image = [&](Token first) {
    Request result = request(joined(Tokens(101), {5}), 8);
    result.prompt.images = {{1, 100, first, [&, first] {
                               ++encodings;
                               return std::span(embedding).subspan(first * kSmallShape.width, 100 * kSmallShape.width);
                             }}};
    return result;
  };
  Tokens spelled(101);
  std::ranges::iota(spelled, 0);
  const Answer first = run(scheduler, with_image(1));
  EXPECT_EQ(run(scheduler, with_image(50)).ending.value().cached_tokens, 1);
  EXPECT_EQ(run(scheduler, with_image(1)).tokens, first.tokens);
  EXPECT_EQ(encodings, 2);
  EXPECT_EQ(first.tokens, alone(request(joined(spelled, {5}), 8)).tokens);
}

TEST_F(Scheduling, StreamsThatAllAskFurtherQuestionsEachGetTheirOwnAnswers) {
  const Workers workers(1);
  Supervisor supervisor = load(1024, workers);
  Scheduler scheduler(supervisor, settings(1024, true));
  std::vector<Request> requests;
  std::list<Answer> answers;
  for (Token index = 0; index < 12; ++index) {
    // So flat that the best tokens never hold the nucleus.
    requests.push_back(request({index, 7, 8, index, 7, 8, index, 7}, 30, 20, index));
    requests.back().sampler.top_p = 0.3F;
    if (index % 2 == 0) requests.back().logprobs = 1;
    add(scheduler, requests.back(), answers.emplace_back());
  }
  finish(scheduler);
  auto answer = answers.begin();
  for (const Request& each : requests) EXPECT_EQ(answer++->tokens, alone(each).tokens);
}

TEST_F(Scheduling, RequestsLiveThroughALostWorker) {
  Workers workers(1);
  Supervisor supervisor = load(1024, workers);
  Scheduler scheduler(supervisor, settings(1024, true));
  const std::array requests{request({1, 2}, 200, 0.8F), request(random_tokens(600, 300), 40, 0.8F, 1)};
  std::array<Answer, 2> answers;
  for (size_t index = 0; index < 2; ++index) add(scheduler, requests[index], answers[index]);
  while (answers[0].tokens.size() < 3) scheduler.step();
  workers[0].signal(SIGKILL);
  finish(scheduler);
  EXPECT_EQ(scheduler.totals().reloads, 1);
  EXPECT_EQ(scheduler.totals().prompt_tokens, 602);
  for (size_t index = 0; index < 2; ++index) EXPECT_EQ(answers[index].tokens, alone(requests[index]).tokens);
}

TEST(Speculation, DraftsAQuoteAtLengthAndBacksOffWhenItMisses) {
  const Tokens text = random_tokens(500, 30000);
  Tokens tokens = text;
  DraftSources sources{Lookup(tokens)};
  Speculator speculator({}, false);
  const auto draft_after = [&](Token token) {
    tokens.push_back(token);
    sources.lookup.add(token);
    speculator.start_step(1);
    return speculator.draft(sources, tokens, {}, 8).tokens;
  };
  for (size_t index = 100; index < 130; ++index) draft_after(text[index]);
  EXPECT_EQ(draft_after(text[130]), Tokens(&text[131], &text[139]));

  // Pairs from the text, each followed by something else.
  for (size_t index = 200; index < 300; index += 5) {
    for (const Token token : {text[index], text[index + 1], Token{30000 + text[index]}}) draft_after(token);
  }
  draft_after(text[400]);
  EXPECT_EQ(draft_after(text[401]), Tokens());
}

TEST(Speculation, DraftsLessWhereRowsCostMore) {
  const Tokens tokens{1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3, 4};
  const auto drafted = [&](double seconds_for_five_rows) {
    DraftSources sources{Lookup(tokens)};
    Speculator speculator({});
    speculator.record_step(1, 1);
    for (size_t step = 0; step < 20; ++step) speculator.record_step(5, seconds_for_five_rows);
    speculator.start_step(1);
    return speculator.draft(sources, tokens, {}, 8).tokens.size();
  };
  EXPECT_GE(drafted(1.1), 3);
  EXPECT_EQ(drafted(5), 0);
}

}  // namespace
}  // namespace dllama
