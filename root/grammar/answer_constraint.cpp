#include "root/grammar/answer_constraint.h"

#include <algorithm>

#include "common/system/error.h"
#include "root/grammar/automaton.h"
#include "root/grammar/free_text.h"
#include "root/grammar/schema.h"
#include "root/text/markers.h"

namespace dllama {
namespace {

using Id = Grammar::Id;

constexpr size_t kMostTools = 512;
constexpr size_t kLongestToolName = 128;
constexpr size_t kMostSchemaBytes = size_t{1} << 20U;
constexpr const char* kNoArguments = R"({"properties":{}})";

bool must_call(const AnswerFormat& format) {
  return format.choice == ToolChoice::Required || format.choice == ToolChoice::Named;
}

/// Such a name needs no escape in JSON, and holds no marker.
bool is_tool_name(std::string_view name) {
  const auto fits = [](char byte) { return byte > ' ' && byte <= '~'; };
  return !name.empty() && name.size() <= kLongestToolName && std::ranges::all_of(name, fits) &&
         name.find_first_of("\"\\<[") == std::string_view::npos;
}

void check(const AnswerFormat& format) {
  if (format.tools.size() > kMostTools)
    throw Error("{} tools are over the limit of {}", format.tools.size(), kMostTools);
  std::set<std::string_view> names;
  size_t bytes = format.schema ? format.schema->size() : 0;
  for (const Tool& tool : format.tools) {
    if (!is_tool_name(tool.name)) {
      throw Error("the name of tool {} must be 1 to {} ASCII characters, with no space, quote, backslash, < or [",
                  names.size(), kLongestToolName);
    }
    if (!names.insert(tool.name).second) throw Error("two tools are named {}", tool.name);
    bytes += tool.parameters.size();
  }
  if (bytes > kMostSchemaBytes) throw Error("{} bytes of schemas are over the limit of {}", bytes, kMostSchemaBytes);
  if (must_call(format) && names.empty()) throw Error("tool_choice asks for a call, but there are no tools");
  if (format.choice == ToolChoice::Named && !names.contains(format.chosen_tool)) {
    throw Error("tool_choice names {}, which is not among the tools",
                is_tool_name(format.chosen_tool) ? format.chosen_tool : "a function");
  }
}

class AnswerGrammar {
 public:
  AnswerGrammar(const AnswerFormat& format, Grammar& grammar)
      : format_(format), spelling_(call_spelling(format.syntax)), grammar_(grammar), terms_(grammar) {}

  /// Returns the start of the pruned grammar.
  Id build() {
    const Id json =
        format_.schema ? grammar_.call(compile("response_format", *format_.schema, {}), end_) : Grammar::kDead;
    const Id calls = format_.may_call() ? calls_after_opening() : Grammar::kDead;
    const Id triggered = spell(spelling_.list_open + spelling_.opening, calls);
    const bool is_free = !format_.schema && !must_call(format_);

    std::vector<Exit> openings;
    if (spelling_.may_be_bare) openings.push_back({spelling_.opening, calls});
    const Exit trigger{spelling_.trigger, triggered};
    const auto body = [&] {
      if (is_free) return free_text(grammar_, openings, trigger, Grammar::kEnd);
      Id ways =
          terms_.gap(grammar_.either(spell(trigger.pattern, trigger.next), must_call(format_) ? Grammar::kDead : json));
      for (const Exit& opening : openings) ways = grammar_.either(ways, spell(opening.pattern, opening.next));
      return ways;
    };

    Id start = body();
    if (format_.reasoning != Reasoning::None) {
      start = free_text(grammar_, {}, {std::string(kThinkClose), start}, Grammar::kDead);
    }
    if (format_.reasoning == Reasoning::MayOpen) {
      openings.push_back({std::string(" ").append(kThinkOpen), start});
      start = body();
    }
    grammar_.prune();
    for (const auto& [owner, rule] : schemas_) {
      if (grammar_[rule].kind == Grammar::Kind::Dead) throw Error("{}: no value can fit the schema", owner);
    }
    return start;
  }

 private:
  Id compile(const std::string& owner, std::string_view schema, SchemaOptions options) {
    try {
      return schemas_.emplace_back(owner, compile_schema(schema, options, terms_)).second;
    } catch (const Error& error) {
      throw Error("{}: {}", owner, error.what());
    }
  }

  /// A pattern, in which each marker may come as text or as a control token.
  Id spell(std::string_view pattern, Id next) {
    std::vector<Id> from(pattern.size() + 1, next);
    for (size_t at = pattern.size(); at-- > 0;) {
      from[at] = pattern[at] == ' ' ? terms_.gap(from[at + 1]) : grammar_.text(pattern.substr(at, 1), from[at + 1]);
      for (size_t index = 0; index < kMarkers.size(); ++index) {
        if (!pattern.substr(at).starts_with(kMarkers[index])) continue;
        const Symbol symbol = kFirstMarker + index;
        from[at] = grammar_.either(from[at], grammar_.range(symbol, symbol, from[at + kMarkers[index].size()]));
      }
    }
    return from[0];
  }

  /// From after the first call's opening to the end of the answer.
  Id calls_after_opening() {
    const bool is_named = format_.choice == ToolChoice::Named;
    const Id call = grammar_.declare();
    Id after_call = spell(spelling_.list_close, end_);
    if (format_.parallel && !is_named && !spelling_.separator.empty()) {
      after_call = grammar_.either(after_call, spell(spelling_.separator + spelling_.opening, call));
    }
    const Id after_arguments = spell(spelling_.after_arguments, after_call);
    Id names = Grammar::kDead;
    for (const Tool& tool : format_.tools) {
      if (is_named && tool.name != format_.chosen_tool) continue;
      const Id rule = compile("tool " + tool.name, tool.parameters.empty() ? kNoArguments : tool.parameters,
                              {.strict = tool.strict, .objects_only = true});
      names =
          grammar_.either(names, spell(tool.name + spelling_.before_arguments, grammar_.call(rule, after_arguments)));
    }
    return grammar_.define(call, spell(spelling_.before_name, names));
  }

  const AnswerFormat& format_;
  CallSpelling spelling_;
  Grammar& grammar_;
  JsonTerms terms_;
  Id end_ = terms_.gap(Grammar::kEnd);
  /// Each schema's owner, for messages, and its rule.
  std::vector<std::pair<std::string, Id>> schemas_;
};

}  // namespace

std::unique_ptr<Constraint> make_constraint(const AnswerFormat& format, const TokenTrie& trie) {
  if (!format.schema && !format.may_call() && !must_call(format)) return nullptr;
  check(format);
  Grammar grammar;
  const Id start = AnswerGrammar(format, grammar).build();
  return follow_grammar(std::move(grammar), start, trie);
}

}  // namespace dllama
