#include "root/text/jinja/template.h"

#include <deque>
#include <span>

#include "common/system/error.h"
#include "root/text/jinja/builtins.h"
#include "root/text/jinja/operators.h"
#include "root/text/jinja/printing.h"
#include "root/text/jinja/text.h"
#include "root/text/utf8.h"

namespace dllama::jinja {
namespace {

using enum NodeKind;

/// From raise_exception.
class Refusal : public Error {
 public:
  using Error::Error;
};

struct Scope {
  Scope* outer = nullptr;
  std::unordered_map<std::string_view, Value> variables;

  /// The scope that holds the name, or null.
  Scope* holder(std::string_view name) {
    for (Scope* scope = this; scope; scope = scope->outer) {
      spend(1 + name.size());
      if (scope->variables.contains(name)) return scope;
    }
    return nullptr;
  }
};

enum class Flow : uint8_t { Next, Break, Continue };

class Evaluator {
 public:
  [[nodiscard]] size_t line() const { return line_; }

  Flow run(const Node& node, Scope& scope, MarkedText& out) {
    const Level level = enter(node);
    const std::vector<Node>& children = node.children;
    switch (node.kind) {
      case Body:
        for (const Node& child : children) {
          if (const Flow flow = run(child, scope, out); flow != Flow::Next) return flow;
        }
        break;
      case If:
        for (size_t at = 0; at < children.size(); at += 2) {
          if (evaluate(children[at], scope).is_true()) return run(children[at + 1], scope, out);
        }
        break;
      case For:
        return run_loop(children, scope, out);
      case Set:
        assign(children[0], evaluate(children[1], scope), scope);
        break;
      case Macro:
        scope.variables[node.name] = Function{&node};
        break;
      case Break:
        return Flow::Break;
      case Continue:
        return Flow::Continue;
      default:
        append(out, to_string(evaluate(children[0], scope)).string());
    }
    return Flow::Next;
  }

 private:
  Level enter(const Node& node) {
    line_ = node.line;
    spend();
    return {depth_, kDeepestEvaluation};
  }

  Flow run_loop(const std::vector<Node>& parts, Scope& scope, MarkedText& out) {
    const Value all = items_of(evaluate(parts[1], scope));
    Scope inner{&scope};
    List kept;
    for (const Value& item : all.list()) {
      assign(parts[0], item, inner);
      if (evaluate(parts[2], inner).is_true()) kept.push_back(item);
    }
    const Value items = std::move(kept);
    for (size_t index = 0; index < items.list().size(); ++index) {
      Scope turn{&scope, {{"loop", items.loop_at(index)}}};
      assign(parts[0], items.list()[index], turn);
      if (run(parts[3], turn, out) == Flow::Break) break;
    }
    inner.variables.clear();
    return items.is_true() ? Flow::Next : run(parts[4], inner, out);
  }

  void assign(const Node& target, const Value& value, Scope& scope) {
    const Level level = enter(target);
    if (target.kind == Variable) {
      scope.variables[target.name] = value;
    } else if (target.kind == Attribute) {
      const Value object = evaluate(target.children[0], scope);
      if (!object.is<Namespace>()) throw Error("cannot set an attribute of {}", object.kind());
      object.get<Namespace>()->attributes->set(target.name, value);
    } else {
      const Value items = items_of(value);
      const size_t count = target.children.size();
      if (length_of(items) != count) throw Error("cannot unpack {} values into {} names", length_of(items), count);
      for (size_t at = 0; at < count; ++at) assign(target.children[at], items.list()[at], scope);
    }
  }

  Value evaluate(const Node& node, Scope& scope) {
    const Level level = enter(node);
    switch (node.kind) {
      case Literal:
        return node.value;
      case Variable: {
        Scope* holder = scope.holder(node.name);
        return holder ? holder->variables[node.name] : Value();
      }
      case And:
      case Or: {
        const Value left = evaluate(node.children[0], scope);
        return left.is_true() == (node.kind == Or) ? left : evaluate(node.children[1], scope);
      }
      case Choice:
        return evaluate(node.children[evaluate(node.children[1], scope).is_true() ? 0 : 2], scope);
      case Comparison:
        return holds(node.children, scope);
      case Capture: {
        Scope inner{&scope};
        MarkedText out;
        run(node.children[0], inner, out);
        return out;
      }
      case Call:
        return call(node.name, arguments_of(node.children, scope), scope);
      default:
        return apply(node, arguments_of(node.children, scope));
    }
  }

  /// For the nodes that need the values of all their children. Not inlined, to keep the recursion's frames small.
  [[gnu::noinline]] static Value apply(const Node& node, Arguments arguments) {
    List& values = arguments.positional;
    switch (node.kind) {
      case ListOf:
        return std::move(values);
      case DictOf: {
        Dict dict;
        for (size_t at = 0; at < values.size(); at += 2) dict.set(values[at], values[at + 1]);
        return dict;
      }
      case Attribute:
        return attribute_of(values[0], node.value);
      case Item:
        return item_at(values[0], values[1]);
      case Slice:
        return slice(values[0], values[1], values[2], values[3]);
      case Not:
        return !values[0].is_true();
      case Calculation:
        return calculate(node.name, values[0], values[1]);
      default:
        const Value subject = values[0];
        values.erase(values.begin());
        if (node.kind == Test) return apply_test(node.name, subject, arguments);
        return (node.kind == Filter ? apply_filter : call_method)(node.name, subject, arguments);
    }
  }

  bool holds(std::span<const Node> chain, Scope& scope) {
    Value left = evaluate(chain[0], scope);
    for (const Node& link : chain.subspan(1)) {
      Value right = evaluate(link.children[0], scope);
      if (!compare(link.name, left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  Arguments arguments_of(std::span<const Node> nodes, Scope& scope) {
    Arguments arguments;
    for (const Node& node : nodes) {
      if (node.kind == Named) {
        arguments.named.set(node.name, evaluate(node.children[0], scope));
      } else {
        arguments.positional.push_back(evaluate(node, scope));
      }
    }
    return arguments;
  }

  Value call(std::string_view name, const Arguments& arguments, Scope& scope) {
    if (Scope* holder = scope.holder(name)) {
      const auto* function = holder->variables[name].get<Function>();
      if (function && function->macro) return call_macro(*function->macro, arguments, *holder);
    }
    if (name == "namespace") return Namespace{&namespaces_.emplace_back(call_function("dict", arguments).dict())};
    if (name != "raise_exception") return call_function(name, arguments);
    const Value words = call_method("split", slice(to_string(arguments.get(0, "message")), 0, 1000, 1), {});
    throw Refusal("the chat template says: {}", join(words.list(), MarkedText::plain(" ")).string().text());
  }

  /// A macro sees the scope that holds its name, not its caller's.
  Value call_macro(const Node& macro, const Arguments& arguments, Scope& home) {
    const size_t count = macro.children.size() - 1;
    if (arguments.positional.size() > count) throw Error("'{}' takes at most {} arguments", macro.name, count);
    Scope scope{&home};
    for (size_t place = 0; place < count; ++place) {
      const Node& parameter = macro.children[place];
      const Value given = arguments.get(place, parameter.name);
      const bool is_given = place < arguments.positional.size() || !given.is<Undefined>();
      scope.variables[parameter.name] = is_given ? given : evaluate(parameter.children[0], scope);
    }
    return evaluate(macro.children.back(), scope);
  }

  std::deque<Dict> namespaces_;
  size_t depth_ = 0;
  size_t line_ = 1;
};

size_t size_of(const Value& value) {
  size_t size = kStepWork;
  if (value.is<MarkedText>()) size += value.string().size();
  if (value.is<List>()) {
    for (const Value& item : value.list()) size += size_of(item);
  }
  if (value.is<Dict>()) {
    for (const auto& [key, item] : value.dict().entries()) size += size_of(key) + size_of(item);
  }
  return size;
}

Node parse_checked(std::string_view source) {
  if (source.size() > kLongestSource) throw Error("the chat template is longer than {} MB", kLongestSource >> 20U);
  if (const auto offset = find_invalid_utf8(source)) throw Error("the chat template is not UTF-8 at byte {}", *offset);
  size_t line = 1;
  try {
    return parse(source, line);
  } catch (const Error& error) {
    throw Error("the chat template is malformed at line {}: {}", line, error.what());
  }
}

}  // namespace

Template::Template(std::string_view source) : body_(parse_checked(source)) {}

MarkedText Template::render(const Dict& variables) const {
  Scope scope;
  for (const char* name : {"range", "dict", "namespace", "raise_exception", "strftime_now"}) {
    scope.variables[name] = Function{};
  }
  size_t input_size = 0;
  for (const auto& [name, value] : variables.entries()) {
    scope.variables[name.string().text()] = value;
    input_size += size_of(value);
  }
  const Budget budget(input_size);
  Evaluator evaluator;
  MarkedText out;
  try {
    evaluator.run(body_, scope, out);
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    throw Error("the chat template fails at line {}: {}", evaluator.line(), replace_all(error.what(), "\n", " "));
  }
  return out;
}

}  // namespace dllama::jinja
