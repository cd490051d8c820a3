#include "root/grammar/schema.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>

#include "common/system/error.h"
#include "root/text/json_scanner.h"

namespace dllama {
namespace {

using Id = Grammar::Id;
using Schema = nlohmann::ordered_json;

/// A set of the bits below. A fraction is a number that is no integer.
using Types = unsigned;
constexpr Types kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16, kArray = 32, kObject = 64;
constexpr Types kAllTypes = 127;
constexpr std::array<std::pair<std::string_view, Types>, 7> kTypeNames{{{"null", kNull},
                                                                        {"boolean", kBoolean},
                                                                        {"integer", kInteger},
                                                                        {"number", kInteger | kFraction},
                                                                        {"string", kString},
                                                                        {"array", kArray},
                                                                        {"object", kObject}}};

constexpr auto kAnnotations = std::to_array<std::string_view>(
    {"$comment", "$defs", "$id", "$schema", "contentEncoding", "contentMediaType", "default", "definitions",
     "deprecated", "description", "discriminator", "example", "examples", "readOnly", "title", "writeOnly"});
/// Each of these says all there is to say about a value, but for its type. The first present is the one followed.
constexpr auto kForms = std::to_array<std::string_view>({"const", "enum", "$ref", "anyOf", "oneOf", "allOf", "not"});
/// Each of these narrows the values of one type.
constexpr auto kRestrictions = std::to_array<std::string_view>(
    {"additionalItems", "additionalProperties", "exclusiveMaximum", "exclusiveMinimum", "format", "items", "maxItems",
     "maxLength", "maximum", "minItems", "minLength", "minimum", "prefixItems", "properties", "propertyNames",
     "required", "uniqueItems"});

bool is_among(std::string_view name, std::span<const std::string_view> names) {
  return std::ranges::contains(names, name);
}

/// For a message: short, and on one line.
std::string quote(const Schema& value) {
  const std::string text = value.dump(-1, ' ', true);
  return text.size() > 80 ? text.substr(0, 77) + "..." : text;
}

Types type_of(const Schema& value) {
  if (value.is_number()) return std::trunc(value.get<double>()) == value.get<double>() ? kInteger : kFraction;
  if (value.is_structured()) return value.is_array() ? kArray : kObject;
  if (value.is_string()) return kString;
  return value.is_null() ? kNull : kBoolean;
}

const Schema* find(const Schema& object, const std::string& key) {
  const auto found = object.find(key);
  return found == object.end() ? nullptr : &*found;
}

/// Checks the shape first: the library copies by recursion, and takes quadratic time over an ordered object's keys.
Schema parse(std::string_view text) {
  JsonScanner scanner;
  std::vector<size_t> keys;
  for (const char byte : text) {
    scanner.push(byte);
    if (scanner.depth() > kDeepestSchema) throw Error("the schema nests more than {} deep", kDeepestSchema);
    keys.resize(scanner.depth() + 1);
    if (byte == ':' && !scanner.in_string() && ++keys.back() > kMostSchemaKeys) {
      throw Error("an object in the schema has more than {} keys", kMostSchemaKeys);
    }
  }
  Schema schema = Schema::parse(text, nullptr, false);
  if (schema.is_discarded()) throw Error("the schema is not valid JSON");
  return schema;
}

/// Works from lists and never by recursion, so that no chain of references can overflow the stack.
class Compiler {
 public:
  Compiler(std::string_view text, bool strict, JsonTerms& terms)
      : root_(parse(text)), strict_(strict), terms_(terms), grammar_(terms.grammar()) {}

  Id compile(Types types) {
    const Id rule = rule_for(root_, types);
    while (!undefined_.empty()) {
      const Part part = undefined_.back();
      undefined_.pop_back();
      grammar_.define(rules_[part], alternatives(part));
    }
    return rule;
  }

 private:
  /// The values of some types that fit a schema.
  using Part = std::pair<const Schema*, Types>;

  /// In a loose schema these two do nothing, and the caller goes on without the keyword.
  void refuse(const std::string& keyword, std::string_view when = "") const {
    if (strict_) throw Error("the schema keyword {} is not supported{}", quote(keyword), when);
  }

  void refuse_value(const std::string& keyword, const Schema& value) const {
    if (strict_) refuse(keyword, " with the value " + quote(value));
  }

  /// The keyword's value, if it is there and of one of these types.
  const Schema* get(const Schema& schema, const std::string& keyword, Types types) const {
    const Schema* value = find(schema, keyword);
    if (value == nullptr || (type_of(*value) & types) != 0) return value;
    refuse_value(keyword, *value);
    return nullptr;
  }

  std::optional<size_t> count(const Schema& schema, const std::string& keyword) const {
    const Schema* value = get(schema, keyword, kInteger);
    if (value == nullptr) return std::nullopt;
    const auto number = value->get<double>();
    if (number >= 0 && number <= (strict_ ? kLargestCount : kLargestLooseCount)) return static_cast<size_t>(number);
    refuse(keyword, fmt::format(" outside 0 to {}", kLargestCount));
    return std::nullopt;
  }

  Id rule_for(const Schema& schema, Types types = kAllTypes) {
    if (schema == false) return Grammar::kDead;
    const auto [rule, is_new] = rules_.try_emplace({&schema, types});
    if (is_new) {
      rule->second = grammar_.declare();
      undefined_.push_back(rule->first);
    }
    return rule->second;
  }

  /// Follows references and unions to the schemas that spell values. One that leads back to itself adds nothing.
  Id alternatives(Part whole) {
    Id ways = Grammar::kDead;
    std::set<Part> seen;
    for (std::vector<Part> pending{whole}; !pending.empty();) {
      auto [schema, types] = pending.back();
      pending.pop_back();
      grammar_.spend(1);
      if (*schema == false || !seen.emplace(schema, types).second) continue;
      if (!schema->is_object()) {
        if (strict_ && *schema != true) throw Error("a schema must be an object or a boolean, not {}", quote(*schema));
        schema = &anything_;
      }
      grammar_.spend(schema->size());
      const std::string form = form_of(*schema);
      const Schema* nullable = get(*schema, "nullable", kBoolean);
      if (nullable != nullptr && *nullable == true) pending.emplace_back(&anything_, types & kNull);
      types = narrowed(*schema, types);
      if (form.empty() || form == "const" || form == "enum") {
        const auto [leaf, is_new] = leaves_.try_emplace({schema, types});
        if (is_new) leaf->second = form.empty() ? values(*schema, types) : literals(*schema, types);
        ways = grammar_.either(ways, leaf->second);
      } else {
        for (const Schema* member : members(form, (*schema)[form])) pending.emplace_back(member, types);
      }
    }
    return ways;
  }

  /// Checks the keywords, and returns the one of kForms to follow, if any.
  std::string form_of(const Schema& schema) const {
    const auto* first = std::ranges::find_if(kForms, [&](auto name) { return schema.contains(std::string(name)); });
    std::string form(first == kForms.end() ? "" : *first);
    for (const auto& [keyword, value] : schema.get_ref<const Schema::object_t&>()) {
      if (keyword == form || keyword == "type" || keyword == "nullable") continue;
      if (is_among(keyword, kAnnotations) || keyword.starts_with("x-")) continue;
      if (!is_among(keyword, kForms) && !is_among(keyword, kRestrictions)) {
        refuse(keyword);
      } else if (!form.empty() && keyword != "enum") {
        refuse(keyword, " beside " + form);
      }
    }
    // Of the two, the properties say more about an object.
    return schema.contains("properties") ? "" : form;
  }

  Types narrowed(const Schema& schema, Types types) const {
    const Schema* type = get(schema, "type", kString | kArray);
    if (type == nullptr) {
      if (schema.contains("properties") && (types & kObject) != 0) return kObject;
      return schema.contains("items") && (types & kArray) != 0 ? kArray : types;
    }
    grammar_.spend(type->size());
    Types named = 0;
    // A lone string iterates as itself.
    for (const Schema& name : *type) {
      const auto* known = std::ranges::find_if(kTypeNames, [&](const auto& entry) {
        return name.is_string() && name.get_ref<const std::string&>() == entry.first;
      });
      if (known == kTypeNames.end()) refuse_value("type", name);
      named |= known == kTypeNames.end() ? kAllTypes : known->second;
    }
    return types & named;
  }

  std::vector<const Schema*> members(const std::string& form, const Schema& value) {
    std::vector<const Schema*> found;
    if (form == "$ref") {
      if (const Schema* target = resolve(value)) return {target};
    } else if (form == "not") {
      if (value == true || value == anything_) return {};
    } else if (value.is_array() && (form != "allOf" || value.size() == 1)) {
      for (const Schema& member : value) found.push_back(&member);
      return found;
    }
    refuse_value(form, value);
    return {&anything_};
  }

  const Schema* resolve(const Schema& reference) {
    const auto [target, is_new] = targets_.try_emplace(&reference);
    if (!is_new || !reference.is_string()) return target->second;
    const auto& address = reference.get_ref<const std::string&>();
    try {
      if (address.starts_with('#')) target->second = &root_.at(Schema::json_pointer(address.substr(1)));
    } catch (const Schema::exception&) {
      return nullptr;
    }
    return target->second;
  }

  Id literals(const Schema& schema, Types types) {
    std::set<std::string> texts;
    const auto add = [&](const Schema& value) {
      grammar_.spend(1);
      if ((type_of(value) & types) != 0) texts.insert(value.dump());
    };
    const Schema* listed = get(schema, "enum", kArray);
    if (const Schema* only = find(schema, "const")) {
      if (listed == nullptr || std::ranges::contains(*listed, *only)) add(*only);
    } else if (listed != nullptr) {
      for (const Schema& value : *listed) add(value);
    } else {
      return values(anything_, types);
    }
    return grammar_.one_text_of(texts, Grammar::kReturn);
  }

  Id values(const Schema& schema, Types types) {
    Id ways = Grammar::kDead;
    const auto add = [&](Id way) { ways = grammar_.either(ways, way); };
    if ((types & kNull) != 0) add(grammar_.text("null", Grammar::kReturn));
    if ((types & kBoolean) != 0) {
      for (const char* word : {"true", "false"}) add(grammar_.text(word, Grammar::kReturn));
    }
    if ((types & kInteger) != 0) add(number(schema, (types & kFraction) != 0));
    if ((types & kString) != 0) add(string(schema));
    if ((types & kArray) != 0) add(array(schema));
    if ((types & kObject) != 0) add(object(schema));
    return ways;
  }

  Id number(const Schema& schema, bool has_fraction) {
    std::vector<NumberBound> bounds;
    for (const std::string keyword : {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}) {
      if (const Schema* value = get(schema, keyword, kInteger | kFraction)) {
        bounds.push_back({value->get<long double>(), keyword.ends_with("aximum"), keyword.starts_with("exclusive")});
      }
    }
    return has_fraction ? terms_.numbers().number(bounds) : terms_.numbers().integer(bounds);
  }

  Id string(const Schema& schema) {
    const std::optional<size_t> shortest = count(schema, "minLength");
    const std::optional<size_t> longest = count(schema, "maxLength");
    if (const Schema* format = get(schema, "format", kString)) {
      if (const std::optional<Id> rule = terms_.formatted_string(format->get<std::string>())) {
        if (shortest || longest) refuse("format", " beside a length");
        return *rule;
      }
      refuse_value("format", *format);
    }
    return terms_.string(shortest.value_or(0), longest);
  }

  Id array(const Schema& schema) {
    if (const Schema* unique = find(schema, "uniqueItems"); unique != nullptr && *unique != false) {
      refuse_value("uniqueItems", *unique);
    }
    // Before 2020, a list under "items" was what "prefixItems" is now.
    const bool is_old_tuple = schema.contains("items") && schema["items"].is_array();
    if (is_old_tuple && schema.contains("prefixItems")) refuse_value("items", schema["items"]);
    const Schema* first = get(schema, is_old_tuple ? "items" : "prefixItems", kArray);
    const Schema* others = find(schema, is_old_tuple ? "additionalItems" : "items");
    const size_t listed = first == nullptr ? 0 : first->size();
    const auto item = [&](size_t index, Id next) {
      const Schema& rest = others == nullptr ? anything_ : *others;
      return terms_.gap(grammar_.call(rule_for(index < listed ? (*first)[index] : rest), next));
    };

    const size_t fewest = count(schema, "minItems").value_or(0);
    const std::optional<size_t> most = count(schema, "maxItems");
    const size_t unrolled = most.value_or(std::max({fewest, listed, size_t{1}}));
    if (unrolled < fewest) return Grammar::kDead;
    grammar_.spend(unrolled);
    const Id close = terms_.gap(grammar_.text("]", Grammar::kReturn));
    Id node = close;
    if (!most) {
      node = grammar_.declare();
      grammar_.define(node, grammar_.either(close, grammar_.text(",", item(unrolled, node))));
    }
    for (size_t index = unrolled; index-- > 0;) {
      const Id more = grammar_.text(index == 0 ? "" : ",", item(index, node));
      node = grammar_.either(more, index >= fewest ? close : Grammar::kDead);
    }
    return grammar_.text("[", node);
  }

  Id object(const Schema& schema) {
    if (const Schema* keys = find(schema, "propertyNames"); keys != nullptr && *keys != Schema{{"type", "string"}}) {
      refuse_value("propertyNames", *keys);
    }
    const Schema* properties = get(schema, "properties", kObject);
    const Schema* extra = schema.contains("patternProperties") ? &anything_ : find(schema, "additionalProperties");
    // Listed properties are all that a model writes, unless the schema asks for more.
    const bool writes_extra = extra == nullptr ? properties == nullptr : *extra != false;
    if (extra == nullptr) extra = &anything_;

    std::vector<std::pair<std::string, const Schema*>> fields;
    std::set<std::string> names;
    std::set<std::string> required;
    const auto add_field = [&](const std::string& name, const Schema& value) {
      if (names.insert(name).second) fields.emplace_back(name, &value);
    };
    if (properties != nullptr) {
      for (const auto& [name, value] : properties->get_ref<const Schema::object_t&>()) add_field(name, value);
    }
    if (const Schema* list = get(schema, "required", kArray)) {
      for (const Schema& name : *list) {
        if (name.is_string()) {
          add_field(*required.insert(name.get<std::string>()).first, *extra);
        } else {
          refuse_value("required", name);
        }
      }
    }

    const auto value = [&](const Schema& fitting, Id next) {
      return grammar_.text(":", terms_.gap(grammar_.call(rule_for(fitting), next)));
    };
    // Going backwards: `keys` starts any member that may come next, and `close` is dead while one is required.
    Id close = terms_.gap(grammar_.text("}", Grammar::kReturn));
    Id keys = writes_extra ? grammar_.declare() : Grammar::kDead;
    const auto after_member = [&] { return grammar_.either(close, grammar_.text(",", terms_.gap(keys))); };
    if (writes_extra)
      grammar_.define(keys, grammar_.call(terms_.string_other_than(names), value(*extra, after_member())));
    for (size_t index = fields.size(); index-- > 0;) {
      const auto& [name, fitting] = fields[index];
      const Id member = grammar_.text(Schema(name).dump(), value(*fitting, after_member()));
      if (required.contains(name)) close = keys = Grammar::kDead;
      keys = grammar_.either(keys, member);
    }
    return grammar_.text("{", grammar_.either(close, terms_.gap(keys)));
  }

  const Schema root_;
  const Schema anything_ = Schema::object();
  bool strict_;
  JsonTerms& terms_;
  Grammar& grammar_;
  std::map<Part, Id> rules_;
  std::map<Part, Id> leaves_;
  std::map<const Schema*, const Schema*> targets_;
  std::vector<Part> undefined_;
};

}  // namespace

Id compile_schema(std::string_view text, SchemaOptions options, JsonTerms& terms) {
  return Compiler(text, options.strict, terms).compile(options.objects_only ? kObject : kAllTypes);
}

}  // namespace dllama
