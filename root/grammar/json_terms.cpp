#include "root/grammar/json_terms.h"

#include <algorithm>

namespace dllama {
namespace {

using Id = Grammar::Id;

constexpr size_t kLongestIndent = 40;

/// Whether it is an ASCII character that a string holds without an escape.
bool is_plain(uint8_t byte) { return byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\'; }

std::string plain_characters_but(std::string_view left_out) {
  std::string characters;
  for (uint8_t byte = 0; byte < 0x80; ++byte) {
    if (is_plain(byte) && !left_out.contains(byte)) characters += byte;
  }
  return characters;
}

}  // namespace

JsonTerms::JsonTerms(Grammar& grammar)
    : grammar_(grammar),
      numbers_(grammar),
      character_(make_character()),
      closing_quote_(grammar.text("\"", Grammar::kReturn)),
      rest_of_string_(grammar.declare()) {
  grammar.define(rest_of_string_, grammar.either(closing_quote_, grammar.call(character_, rest_of_string_)));
  Id indent = Grammar::kReturn;
  for (size_t size = 0; size < kLongestIndent; ++size) {
    indent = grammar.either(Grammar::kReturn, grammar.one_of("\t ", indent));
  }
  space_ = grammar.either(grammar.text(" ", Grammar::kReturn), shapes({"\n", "\n\n"}, indent));
}

/// In a shape, # is a digit, % a hexadecimal digit, and [abc] one of those characters.
Id JsonTerms::shapes(std::initializer_list<std::string_view> all, Id next) {
  Id ways = Grammar::kDead;
  for (std::string_view shape : all) {
    Id node = next;
    while (!shape.empty()) {
      const size_t start = shape.back() == ']' ? shape.rfind('[') : shape.size() - 1;
      std::string_view bytes = shape.substr(start);
      if (bytes.size() > 1) bytes = bytes.substr(1, bytes.size() - 2);
      if (bytes == "#") bytes = "0123456789";
      if (bytes == "%") bytes = "0123456789ABCDEFabcdef";
      node = grammar_.one_of(bytes, node);
      shape = shape.substr(0, start);
    }
    ways = grammar_.either(ways, node);
  }
  return ways;
}

Id JsonTerms::make_character() {
  Grammar& g = grammar_;
  const Id one_more = g.range(0x80, 0xBF, Grammar::kReturn);
  const Id two_more = g.range(0x80, 0xBF, one_more);
  // A surrogate comes only as half of a pair.
  const Id escape = shapes(
      {R"(["/\bfnrt])", "u[0123456789ABCEFabcef]%%%", "u[Dd][01234567]%%", R"(u[Dd][89ABab]%%\u[Dd][CDEFcdef]%%)"},
      Grammar::kReturn);
  // The well-formed sequences of RFC 3629.
  return g.either({g.one_of(plain_characters_but(""), Grammar::kReturn), g.text("\\", escape),
                   g.range(0xC2, 0xDF, one_more), g.text("\xE0", g.range(0xA0, 0xBF, one_more)),
                   g.range(0xE1, 0xEC, two_more), g.text("\xED", g.range(0x80, 0x9F, one_more)),
                   g.range(0xEE, 0xEF, two_more), g.text("\xF0", g.range(0x90, 0xBF, two_more)),
                   g.range(0xF1, 0xF3, g.range(0x80, 0xBF, two_more)), g.text("\xF4", g.range(0x80, 0x8F, two_more))});
}

Id JsonTerms::gap(Id next) { return grammar_.either(next, grammar_.call(space_, next)); }

Id JsonTerms::string(size_t shortest, std::optional<size_t> longest) {
  if (longest && *longest < shortest) return Grammar::kDead;
  const auto [rule, is_new] = strings_.try_emplace({shortest, longest});
  if (is_new) {
    Id node = longest ? closing_quote_ : rest_of_string_;
    for (size_t length = longest.value_or(shortest); length-- > 0;) {
      node = grammar_.either(grammar_.call(character_, node), length >= shortest ? closing_quote_ : Grammar::kDead);
    }
    rule->second = grammar_.text("\"", node);
  }
  return rule->second;
}

Id JsonTerms::date(Id next) {
  const Id day = shapes({"0[123456789]", "1#", "2[012345678]"}, next);
  const Id month_and_day = grammar_.either({shapes({"0[123456789]-", "1[012]-"}, day),
                                            shapes({"0[13456789]-", "1[012]-"}, shapes({"29", "30"}, next)),
                                            shapes({"0[13578]-31", "1[02]-31"}, next)});
  const Id leap_day = shapes(
      {"[123456789]#0[48]", "[123456789]#[2468][048]", "[123456789]#[13579][26]", "[2468][048]00", "[13579][26]00"},
      grammar_.text("-02-29", next));
  return grammar_.either(shapes({"[123456789]###-"}, month_and_day), leap_day);
}

Id JsonTerms::time(Id next) {
  const auto hour_and_minute = [&](Id then) { return shapes({"[01]#", "2[0123]"}, shapes({":[012345]#"}, then)); };
  const Id zone = grammar_.either(grammar_.text("Z", next), grammar_.one_of("+-", hour_and_minute(next)));
  Id fraction = Grammar::kDead;
  for (int digit = 0; digit < 9; ++digit) fraction = grammar_.range('0', '9', grammar_.either(zone, fraction));
  return hour_and_minute(shapes({":[012345]#"}, grammar_.either(zone, grammar_.text(".", fraction))));
}

std::optional<Id> JsonTerms::formatted_string(const std::string& format) {
  if (const auto known = formats_.find(format); known != formats_.end()) return known->second;
  Id body = Grammar::kDead;
  if (format == "date") body = date(closing_quote_);
  if (format == "time") body = time(closing_quote_);
  if (format == "date-time") body = date(grammar_.text("T", time(closing_quote_)));
  if (format == "uuid") body = shapes({"%%%%%%%%-%%%%-%%%%-%%%%-%%%%%%%%%%%%"}, closing_quote_);
  if (body == Grammar::kDead) return std::nullopt;
  return formats_[format] = grammar_.text("\"", body);
}

Id JsonTerms::string_other_than(const std::set<std::string>& taken) {
  if (taken.empty()) return string(0, std::nullopt);
  // A trie of the strings' plain starts. Children come after their parents.
  struct Prefix {
    std::map<char, size_t> children;
    bool is_taken = false;
    Id node = Grammar::kDead;
  };
  std::vector<Prefix> trie(1);
  for (const std::string& name : taken) {
    const auto plain_end = std::ranges::find_if_not(name, is_plain);
    grammar_.spend(name.size());
    size_t at = 0;
    for (auto byte = name.begin(); byte != plain_end; ++byte) {
      at = trie[at].children.try_emplace(*byte, trie.size()).first->second;
      if (at == trie.size()) trie.emplace_back();
    }
    if (plain_end == name.end()) trie[at].is_taken = true;
  }
  for (size_t at = trie.size(); at-- > 0;) {
    Id ways = trie[at].is_taken ? Grammar::kDead : closing_quote_;
    std::string followed;
    for (const auto& [byte, child] : trie[at].children) {
      followed += byte;
      ways = grammar_.either(ways, grammar_.text({&byte, 1}, trie[child].node));
    }
    trie[at].node = grammar_.either(ways, grammar_.one_of(plain_characters_but(followed), rest_of_string_));
  }
  return grammar_.text("\"", trie[0].node);
}

}  // namespace dllama
