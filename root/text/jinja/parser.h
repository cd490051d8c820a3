#pragma once

#include "root/text/jinja/value.h"

namespace dllama::jinja {

/// Each comment lists the node's children.
enum class NodeKind : uint8_t {
  Literal,
  Variable,
  /// The items. A tuple is a list too.
  ListOf,
  /// Keys and values in turn.
  DictOf,
  /// The object; `value` is the attribute's name.
  Attribute,
  /// The object and the key.
  Item,
  /// The object, start, stop and step.
  Slice,
  /// The arguments.
  Call,
  /// These three: the subject, then the arguments.
  Method,
  Filter,
  Test,
  /// The value of a named argument.
  Named,
  /// The operands.
  Not,
  And,
  Or,
  Calculation,
  /// The first operand, then a Named node for each operator with its right operand.
  Comparison,
  /// The value, the condition, and the value otherwise.
  Choice,
  /// A Body, whose output is the value.
  Capture,

  /// The statements.
  Body,
  /// The value.
  Output,
  /// Conditions and bodies in turn.
  If,
  /// The target, the items, the condition, the body, and the body for no items.
  For,
  /// The target and the value.
  Set,
  /// A Named node for each parameter with its default, then the body.
  Macro,
  Break,
  Continue,
};

struct Node {
  NodeKind kind;
  size_t line;
  std::string name;
  Value value;
  std::vector<Node> children;
  /// Bounds every recursion over the tree, its destructor's too.
  size_t height = 1;
};

/// Returns a Body. Keeps `line` at the line that it is reading, for errors.
Node parse(std::string_view source, size_t& line);

}  // namespace dllama::jinja
