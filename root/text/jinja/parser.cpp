#include "root/text/jinja/parser.h"

#include <algorithm>
#include <utility>

#include "common/system/error.h"
#include "root/text/jinja/from_json.h"
#include "root/text/jinja/lexer.h"

namespace dllama::jinja {
namespace {

using Words = std::initializer_list<std::string_view>;
using enum NodeKind;

void adopt(Node& parent, Node child) {
  parent.height = std::max(parent.height, child.height + 1);
  check_depth(parent.height, kDeepestEvaluation);
  parent.children.push_back(std::move(child));
}

/// The place in the lexemes, and what both halves of the parser do with it.
class Reader {
 protected:
  Reader(std::vector<Lexeme> lexemes, size_t& line) : lexemes_(std::move(lexemes)), line_(line) {}

  [[nodiscard]] const Lexeme& peek(size_t ahead = 0) const {
    return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)];
  }
  [[nodiscard]] bool sees(LexemeKind kind) const { return peek().kind == kind; }
  [[nodiscard]] bool sees(Words words, size_t ahead = 0) const {
    const Lexeme& next = peek(ahead);
    return (next.kind == LexemeKind::Name || next.kind == LexemeKind::Sign) && std::ranges::contains(words, next.text);
  }

  const std::string& take() {
    const Lexeme& next = peek();
    line_ = next.line;
    ++at_;
    return next.text;
  }
  bool accept(std::string_view word) {
    if (!sees({word})) return false;
    take();
    return true;
  }
  [[noreturn]] void fail(std::string_view wanted) {
    const bool is_text = sees(LexemeKind::Text) || sees(LexemeKind::String);
    const std::string& found = take();
    throw Error("expected {} but found {}", wanted, is_text ? "text" : found);
  }
  void expect(std::string_view word) {
    if (!accept(word)) fail(word);
  }
  const std::string& take_name() {
    if (!sees(LexemeKind::Name)) fail("a name");
    return take();
  }

  template <class... Children>
  [[nodiscard]] Node make(NodeKind kind, const std::string& name = {}, Children... children) const {
    Node node{kind, line_, name};
    (adopt(node, std::move(children)), ...);
    return node;
  }
  [[nodiscard]] Node literal(Value value) const { return {Literal, line_, {}, std::move(value)}; }
  [[nodiscard]] Level deeper() { return {depth_, kDeepestNesting}; }

 private:
  std::vector<Lexeme> lexemes_;
  size_t& line_;
  size_t at_ = 0;
  size_t depth_ = 0;
};

/// From the loosest binding to the tightest.
class ExpressionParser : protected Reader {
 protected:
  using Reader::Reader;

  Node expression_or_tuple() {
    Node first = expression();
    if (!sees({","})) return first;
    Node tuple = make(ListOf, {}, std::move(first));
    while (accept(",") && !sees({")"}) && !sees(LexemeKind::TagEnd)) adopt(tuple, expression());
    return tuple;
  }

  Node expression() {
    const Level level = deeper();
    Node node = disjunction();
    while (accept("if")) {
      Node condition = disjunction();
      node = make(Choice, {}, std::move(node), std::move(condition), accept("else") ? expression() : literal({}));
    }
    return node;
  }

  Node disjunction() {
    return chain(Or, {"or"}, [&] { return chain(And, {"and"}, [&] { return negation(); }); });
  }

  Node filter(Node subject) {
    Node node = make(Filter, take_name(), std::move(subject));
    return sees({"("}) ? with_arguments(std::move(node)) : std::move(node);
  }

  /// Reads items with commas between them, and the closing bracket.
  template <class ReadItem>
  void read_items(std::string_view close, const ReadItem& read_item) {
    while (!accept(close)) {
      read_item();
      if (!accept(",")) return expect(close);
    }
  }

 private:
  template <class ReadOperand>
  Node chain(NodeKind kind, Words signs, const ReadOperand& operand) {
    Node node = operand();
    while (sees(signs)) {
      const std::string& sign = take();
      node = make(kind, sign, std::move(node), operand());
    }
    return node;
  }

  Node negation() {
    if (!accept("not")) return comparison();
    const Level level = deeper();
    return make(Not, {}, negation());
  }

  Node comparison() {
    Node node = make(Comparison, {}, sum());
    while (sees({"==", "!=", "<", "<=", ">", ">=", "in"}) || (sees({"not"}) && sees({"in"}, 1))) {
      std::string sign = accept("not") ? "not " : "";
      sign += take();
      adopt(node, make(Named, sign, sum()));
    }
    return std::move(node.children.size() == 1 ? node.children[0] : node);
  }

  Node sum() {
    const auto power = [&] { return chain(Calculation, {"**"}, [&] { return with_filters(signed_term()); }); };
    const auto product = [&] { return chain(Calculation, {"*", "/", "//", "%"}, power); };
    return chain(Calculation, {"+", "-"}, [&] { return chain(Calculation, {"~"}, product); });
  }

  Node with_filters(Node node) {
    while (sees({"|", "is"})) node = take() == "|" ? filter(std::move(node)) : test(std::move(node));
    return node;
  }

  Node test(Node subject) {
    const bool negated = accept("not");
    Node node = make(Test, take_name(), std::move(subject));
    if (sees({"("})) {
      node = with_arguments(std::move(node));
    } else if (sees(LexemeKind::String) || sees(LexemeKind::Number) || sees({"[", "{"}) ||
               (sees(LexemeKind::Name) && !sees({"else", "or", "and", "if", "is"}))) {
      adopt(node, term());
    }
    return negated ? make(Not, {}, std::move(node)) : std::move(node);
  }

  Node signed_term() {
    if (!sees({"-", "+"})) return term();
    const Level level = deeper();
    const std::string& sign = take();
    return make(Calculation, sign, literal(0), signed_term());
  }

  Node term() {
    Node node = primary();
    while (sees({".", "["})) node = take() == "." ? member(std::move(node)) : subscript(std::move(node));
    return node;
  }

  Node member(Node object) {
    if (sees(LexemeKind::Number)) return make(Item, {}, std::move(object), primary());
    const std::string& name = take_name();
    if (sees({"("})) return with_arguments(make(Method, name, std::move(object)));
    Node node = make(Attribute, {}, std::move(object));
    node.value = Value::plain(name);
    return node;
  }

  Node subscript(Node object) {
    const auto bound = [&] { return sees({":", "]"}) ? literal(None{}) : expression(); };
    Node node = make(Item, {}, std::move(object), bound());
    if (accept(":")) {
      node.kind = Slice;
      adopt(node, bound());
      adopt(node, accept(":") ? bound() : literal(None{}));
    }
    expect("]");
    return node;
  }

  Node with_arguments(Node node) {
    expect("(");
    read_items(")", [&] {
      if (!sees({"="}, 1)) return adopt(node, expression());
      const std::string& name = take_name();
      take();
      adopt(node, make(Named, name, expression()));
    });
    return node;
  }

  Node primary() {
    if (sees({"true", "True", "false", "False"})) return literal(take().size() == 4);
    if (accept("none") || accept("None")) return literal(None{});
    if (sees(LexemeKind::Name)) {
      const std::string& name = take();
      return sees({"("}) ? with_arguments(make(Call, name)) : make(Variable, name);
    }
    if (sees(LexemeKind::Number)) {
      const Value number = parse_json(peek().text);
      if (!number.is_number()) fail("a number");
      take();
      return literal(number);
    }
    if (!sees(LexemeKind::String)) return bracketed();
    std::string text;
    while (sees(LexemeKind::String)) text += take();
    return literal(Value::marked(text));
  }

  Node bracketed() {
    Node node = make(ListOf);
    if (accept("(")) {
      if (!sees({")"})) node = expression_or_tuple();
      expect(")");
    } else if (accept("[")) {
      read_items("]", [&] { adopt(node, expression()); });
    } else if (accept("{")) {
      node.kind = DictOf;
      read_items("}", [&] {
        adopt(node, expression());
        expect(":");
        adopt(node, expression());
      });
    } else {
      fail("a value");
    }
    return node;
  }
};

class Parser : ExpressionParser {
 public:
  Parser(std::vector<Lexeme> lexemes, size_t& line) : ExpressionParser(std::move(lexemes), line) {}

  /// Stops before the name in a tag that is one of `ends`, or without any at the end of the source.
  Node body(Words ends) {
    const Level level = deeper();
    Node node = make(Body);
    while (!sees(LexemeKind::End)) {
      const LexemeKind kind = peek().kind;
      const std::string& text = take();
      if (kind == LexemeKind::Text) {
        adopt(node, make(Output, {}, literal(Value::marked(text))));
        continue;
      }
      if (kind == LexemeKind::BlockStart && sees(ends)) return node;
      adopt(node, kind == LexemeKind::BlockStart ? statement() : make(Output, {}, expression_or_tuple()));
      end_tag();
    }
    if (!std::empty(ends)) fail(*std::rbegin(ends));
    return node;
  }

 private:
  void end_tag() {
    if (!sees(LexemeKind::TagEnd)) fail("the end of the tag");
    take();
  }

  Node block(Words ends) {
    accept(":");
    end_tag();
    return body(ends);
  }

  /// A block whose output is gathered, and which `break` therefore cannot leave.
  Node capture(std::string_view end) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    Node node = make(Capture, {}, block({end}));
    in_loop_ = was_in_loop;
    take();
    return node;
  }

  Node statement() {
    const std::string& name = take_name();
    if (name == "if") return if_statement();
    if (name == "for") return for_statement();
    if (name == "set") return set_statement();
    if (name == "macro") return macro();
    if (name == "filter") return make(Output, {}, filtered_capture(true, "endfilter"));
    if (name == "generation") return make(Output, {}, capture("endgeneration"));
    if (in_loop_ && (name == "break" || name == "continue")) return make(name == "break" ? Break : Continue);
    throw Error("'{}' is unknown or out of place", name);
  }

  Node if_statement() {
    Node node = make(If);
    do {
      adopt(node, expression_or_tuple());
      adopt(node, block({"elif", "else", "endif"}));
    } while (accept("elif"));
    if (accept("else")) {
      adopt(node, literal(true));
      adopt(node, block({"endif"}));
    }
    take();
    return node;
  }

  Node target() {
    const Level level = deeper();
    Node node = make(ListOf);
    do {
      const bool is_nested = accept("(");
      adopt(node, is_nested ? target() : make(Variable, take_name()));
      if (is_nested) expect(")");
    } while (accept(","));
    return std::move(node.children.size() == 1 ? node.children[0] : node);
  }

  Node for_statement() {
    Node node = make(For, {}, target());
    expect("in");
    adopt(node, disjunction());
    adopt(node, accept("if") ? expression() : literal(true));
    const bool was_in_loop = std::exchange(in_loop_, true);
    adopt(node, block({"else", "endfor"}));
    in_loop_ = was_in_loop;
    adopt(node, accept("else") ? block({"endfor"}) : make(Body));
    take();
    return node;
  }

  Node set_statement() {
    Node place = target();
    if (accept(".")) place = make(Attribute, take_name(), std::move(place));
    Node node = make(Set, {}, std::move(place));
    adopt(node, accept("=") ? expression_or_tuple() : filtered_capture(accept("|"), "endset"));
    return node;
  }

  /// The filters come before the block that is their subject.
  Node filtered_capture(bool has_filters, std::string_view end) {
    std::vector<Node> filters;
    for (; has_filters; has_filters = accept("|")) filters.push_back(filter(literal({})));
    Node node = capture(end);
    for (Node& next : filters) {
      Node applied = make(Filter, next.name, std::move(node));
      for (size_t at = 1; at < next.children.size(); ++at) adopt(applied, std::move(next.children[at]));
      node = std::move(applied);
    }
    return node;
  }

  Node macro() {
    Node node = make(Macro, take_name());
    expect("(");
    read_items(")", [&] {
      const std::string& name = take_name();
      adopt(node, make(Named, name, accept("=") ? expression() : literal({})));
    });
    adopt(node, capture("endmacro"));
    return node;
  }

  bool in_loop_ = false;
};

}  // namespace

Node parse(std::string_view source, size_t& line) { return Parser(lex(source, line), line).body({}); }

}  // namespace dllama::jinja
