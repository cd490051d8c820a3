#include <gtest/gtest.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "tests/root/grammar/walks.h"
#include "tests/support/read_answer.h"

namespace dllama {
namespace {

using Json = nlohmann::json;

bool has_type(const Json& value, const Json& type) {
  if (type == "integer") return value.is_number_integer();
  return type == value.type_name();
}

bool fits(const Json& value, const Json& schema, const Json& root);

bool fits_members(const Json& value, const Json& schema, const Json& root) {
  const Json properties = schema.value("properties", Json::object());
  const Json prefix = schema.value("prefixItems", Json::array());
  size_t index = 0;
  for (const auto& member : value.items()) {
    const Json others = schema.value(value.is_array() ? "items" : "additionalProperties", Json(true));
    const bool in_prefix = value.is_array() && index < prefix.size();
    if (!fits(member.value(), in_prefix ? prefix[index++] : properties.value(member.key(), others), root)) return false;
  }
  return true;
}

bool fits_keyword(const Json& value, const std::string& keyword, const Json& setting, const Json& root) {
  const auto any = [&](auto test) { return std::any_of(setting.begin(), setting.end(), test); };
  if (keyword == "$ref") return fits(value, root.at(Json::json_pointer(setting.get<std::string>().substr(1))), root);
  if (keyword.ends_with("Of")) return any([&](const Json& way) { return fits(value, way, root); });
  if (keyword == "type") return any([&](const Json& type) { return has_type(value, type); });
  if (keyword == "enum") return any([&](const Json& listed) { return value == listed; });
  if (keyword == "const") return value == setting;
  if (keyword == "not") return !fits(value, setting, root);
  if (keyword == "required") return !any([&](const Json& name) { return !value.contains(name.get<std::string>()); });
  Json measure = value;
  if (keyword.ends_with("Items") && value.is_array()) measure = value.size();
  if (keyword.ends_with("Length") && value.is_string()) {
    measure = std::ranges::count_if(value.get<std::string>(), [](char byte) { return (byte & 0xC0) != 0x80; });
  }
  if (!measure.is_number()) return true;
  if (keyword.starts_with("min")) return measure >= setting;
  if (keyword.starts_with("max")) return measure <= setting;
  if (keyword == "exclusiveMinimum") return measure > setting;
  return keyword != "exclusiveMaximum" || measure < setting;
}

/// A plain validator, for the schemas below.
bool fits(const Json& value, const Json& schema, const Json& root) {
  if (schema.is_boolean()) return schema;
  for (const auto& entry : schema.items()) {
    if (!fits_keyword(value, entry.key(), entry.value(), root)) return false;
  }
  return !value.is_structured() || fits_members(value, schema, root);
}

struct Example {
  std::string schema;
  std::vector<std::string> taken;
  std::vector<std::string> barred;
};

std::vector<Example> examples() {
  return {
      {"true",
       {"null", "-0.5e+10", "[[], {}, [1, \"\"]]", "{\n  \"a\": [\n    true\n  ]\n}\n", R"("é😀\ud83d\ude00\n\u00e9")"},
       {"", "01", "1.", "[1,]", "{\"a\"}", "\"\n\"", R"("\ud83d")", R"("\x")", "\"\xC0\x80\"", "\"\xED\xA0\x80\"",
        "\"\xF0\x9F\"", "[  1]", "[\n\n\n1]", "[\n" + std::string(41, ' ') + "1]", std::string(20, '1'), "1e999"}},
      {kAnyJsonObject, {"{}", R"({"é": {"b": 1}})"}, {"[]", "{}{}"}},
      {R"({"type": ["string", "null"], "minLength": 2, "maxLength": 3})",
       {"null", R"("é😀")", R"("\ud83d\ude00ab")"},
       {R"("é")", R"("abcd")", "1"}},
      {R"({"properties": {"b": {"type": "integer"}, "a": {"const": [1]}, "c": true, "d": false}, "required": ["a"]})",
       {R"({"a": [1]})", R"({"b": 1, "a": [1], "c": {}})"},
       {"{}", R"({"b": 1})", R"({"a": [1],})", R"({"a": [1], "d": 1})", R"({"a": [1], "e": 1})"}},
      {R"({"properties": {"a": {"type": "null"}, "abé": {"type": "null"}}, "required": ["z"],
           "additionalProperties": {"type": "boolean"}})",
       {R"({"a": null, "z": true, "ab": true, "": false, "bé": true})"},
       {R"({"z": true, "a": true})", R"({"z": true, "\u0061": true})", R"({"z": true, "abé": true})", R"({"z": 1})"}},
      {R"({"type": "array", "prefixItems": [{"type": "null"}, {"enum": [1, 12, "a\""]}], "items": {"type": "boolean"},
           "minItems": 1, "maxItems": 4})",
       {"[null]", "[null, 12, true, false]", R"([null, "a\""])"},
       {"[]", "[null, 2]", "[null, 1, 1]", "[null, 1, true, true, true]"}},
      {R"({"type": "array", "items": {"type": "null"}, "minItems": 2})", {"[null,null,null]"}, {"[null]"}},
      {R"({"type": "string", "enum": ["a", 1]})", {R"("a")"}, {"1"}},
      {R"({"type": "number", "minimum": 0.1, "exclusiveMaximum": 1})", {"0.1", "0.999"}, {"0", "0.09", "1", "1.0"}},
      {R"({"type": "number", "exclusiveMinimum": -12.5, "maximum": 0.3})", {"-12.49", "0", "0.3"}, {"-12.5", "0.31"}},
      {R"({"type": "integer", "exclusiveMinimum": 9007199254740992})",
       {"9007199254740993", "9223372036854775807"},
       {"9007199254740992", "9223372036854775808"}},
      // In pydantic's manner.
      {R"({"$defs": {"Kind": {"enum": ["leaf", "fork"], "title": "Kind", "type": "string"},
           "Tree": {"properties": {"kind": {"$ref": "#/$defs/Kind", "default": "leaf"},
             "note": {"anyOf": [{"maxLength": 5, "type": "string"}, {"type": "null"}], "default": null},
             "more": {"items": {"$ref": "#/$defs/Tree"}, "maxItems": 2, "type": "array"}},
             "required": ["kind"], "title": "Tree", "type": "object"}}, "allOf": [{"$ref": "#/$defs/Tree"}]})",
       {R"({"kind": "fork", "more": [{"kind": "leaf", "note": null}, {"kind": "fork", "more": []}]})"},
       {R"({"kind": "fork", "more": [{}]})"}},
      // In zod's.
      {R"({"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "additionalProperties": false,
           "properties": {"a": {"anyOf": [{"not": {}}, {"type": "number"}]}, "b": {"$ref": "#/properties/a"},
             "c": {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {"$ref": "#"}}}})",
       {R"({"b": 1.5, "c": {"k": {"a": 2}}})"},
       {R"({"b": "x"})", R"({"c": {"k": 1}})"}},
      // The first way can never be finished, so it is never begun.
      {R"({"oneOf": [{"$ref": "#/$defs/a"}, {"type": "null"}],
           "$defs": {"a": {"properties": {"a": {"$ref": "#/$defs/a"}}, "required": ["a"]}}})",
       {"null"},
       {R"({"a": null})"}},
  };
}

std::unique_ptr<Constraint> constrain(const std::string& schema) {
  return make_constraint({.schema = schema}, toy_trie());
}

void expect_verdicts(const Example& example) {
  const auto constraint = constrain(example.schema);
  for (const std::string& text : example.taken) EXPECT_TRUE(accepts(*constraint, text)) << example.schema << text;
  for (const std::string& text : example.barred) EXPECT_FALSE(accepts(*constraint, text)) << example.schema << text;
}

std::string repeated(size_t count, const std::function<std::string(size_t)>& part) {
  std::string text;
  for (size_t index = 0; index < count; ++index) text += (index == 0 ? "" : ",") + part(index);
  return text;
}

TEST(Schema, TakesAndBarsTheExamples) {
  for (const Example& example : examples()) expect_verdicts(example);
  expect_verdicts(
      {R"({"items": [{"type": "null", "title": "a"}], "additionalItems": false})", {"[null]"}, {"[null,1]"}});
  expect_verdicts({R"({"type": "boolean", "nullable": true})", {"null", "true"}, {"1"}});
  expect_verdicts({R"({"format": "date-time"})",
                   {R"("2024-02-29T23:59:59.123Z")", R"("1999-12-31T00:00:00-05:30")"},
                   {R"("2024-02-29T24:00:00Z")", R"("2024-02-29T23:59:59")"}});
  expect_verdicts({R"({"format": "uuid"})", {R"("123e4567-e89b-12d3-A456-426614174000")"}, {R"("123e4567")"}});
}

TEST(Schema, RandomAnswersParseAndFit) {
  std::mt19937 random(5);
  for (const Example& example : examples()) {
    const auto constraint = constrain(example.schema);
    const Json schema = Json::parse(example.schema);
    for (int round = 0; round < 150; ++round) {
      std::string text;
      for (const Token token : random_answer(*constraint, random)) {
        if (!toy_trie().is_end(token)) text += toy_trie().vocabulary().tokens[token].text;
      }
      ASSERT_TRUE(Json::accept(text)) << text;
      ASSERT_TRUE(fits(Json::parse(text), schema, schema)) << example.schema << text;
    }
  }
}

TEST(Schema, BoundsNumbersExactly) {
  std::mt19937 random(6);
  for (int round = 0; round < 40; ++round) {
    const int low = static_cast<int>(random() % 2400) - 1200;
    const int high = low + 30 + static_cast<int>(random() % 600);
    const bool is_open = round % 2 == 0;
    const bool is_whole = round % 4 < 2;
    const auto constraint = constrain(Json{{"type", is_whole ? "integer" : "number"},
                                           {is_open ? "exclusiveMinimum" : "minimum", low / 10.0},
                                           {is_open ? "exclusiveMaximum" : "maximum", high / 10.0}}
                                          .dump());
    for (int tenths = low - 120; tenths < high + 120; ++tenths) {
      const std::string text = fmt::format("{}", tenths / 10.0);
      const bool is_inside = is_open ? low < tenths && tenths < high : low <= tenths && tenths <= high;
      ASSERT_EQ(accepts(*constraint, std::vector<Token>(text.begin(), text.end())),
                is_inside && (!is_whole || tenths % 10 == 0))
          << low << ' ' << high << ' ' << text;
    }
  }
}

TEST(Schema, KnowsTheCalendar) {
  const auto constraint = constrain(R"({"type": "string", "format": "date"})");
  for (const int year : {1900, 1996, 2000, 2023, 2024}) {
    for (unsigned place = 0; place < 14 * 33; ++place) {
      const std::string text = fmt::format("\"{}-{:02}-{:02}\"", year, place / 33, place % 33);
      const auto date = std::chrono::year(year) / std::chrono::month(place / 33) / std::chrono::day(place % 33);
      ASSERT_EQ(accepts(*constraint, std::vector<Token>(text.begin(), text.end())), date.ok()) << text;
    }
  }
}

TEST(Schema, RefusesByName) {
  for (const auto& [schema, words] : std::vector<std::pair<std::string, std::string>>{
           {R"({"properties": {"a": {"pattern": "x"}}})", R"(response_format: the schema keyword "pattern" is not)"},
           {R"({"format": "email"})", R"("format" is not supported with the value "email")"},
           {R"({"format": "date", "maxLength": 3})", "beside a length"},
           {R"({"uniqueItems": true})", "uniqueItems"},
           {R"({"allOf": [{}, {}]})", "allOf"},
           {R"({"not": {"type": "null"}})", "\"not\""},
           {R"({"$ref": "#/missing"})", "#/missing"},
           {R"({"$ref": "other.json"})", "other.json"},
           {R"({"anyOf": [{}], "minimum": 1})", R"("minimum" is not supported beside anyOf)"},
           {R"({"type": "dict"})", "dict"},
           {R"({"required": [1]})", "required"},
           {R"({"minLength": -1})", "minLength"},
           {R"({"maxItems": 65537})", "65536"},
           {R"({"items": 3})", "an object or a boolean"},
           {R"({"type": )", "not valid JSON"},
           {R"({"$ref": "#"})", "no value"},
           {R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})", "no value"},
           {R"({"enum": []})", "no value"},
           {"false", "no value"}}) {
    EXPECT_TRUE(is_refused({.schema = schema}, words)) << schema;
  }
}

TEST(Schema, RefusesWhatIsPastALimit) {
  EXPECT_TRUE(is_refused({.schema = std::string(100'000, '[')}, "more than 64 deep"));
  EXPECT_TRUE(is_refused({.schema = std::string(2'000'000, ' ')}, "limit of 1048576"));
  const std::string keys = repeated(1025, [](size_t index) { return fmt::format("\"{}\": true", index); });
  EXPECT_TRUE(is_refused({.schema = R"({"properties": {)" + keys + "}}"}, "more than 1024 keys"));
  const std::string ways = repeated(9, [](size_t index) { return Json{{"maxLength", 60'000 + index}}.dump(); });
  EXPECT_TRUE(is_refused({.schema = R"({"anyOf": [)" + ways + "]}"}, "500000 steps"));
}

TEST(Schema, FollowsLongAndForkingChainsOfReferences) {
  const std::string links = repeated(10'000, [](size_t index) {
    return fmt::format(R"({{"anyOf":[{{"$ref":"#/$defs/{0}"}},{{"$ref":"#/$defs/{0}"}}]}})", index + 1);
  });
  expect_verdicts({R"({"$ref": "#/$defs/0", "$defs": [)" + links + R"(, {"type": "null"}]})", {"null"}, {"1"}});
}

TEST(Schema, FollowsALongListFromALargeEnum) {
  const std::string names = repeated(5000, [](size_t index) { return fmt::format(R"("city {}")", index); });
  const auto constraint = make_constraint({.schema = R"({"items": {"enum": [1, 12, )" + names + "]}}"}, toy_trie());
  EXPECT_TRUE(accepts(*constraint, R"([1, 12, "city 4", "city 49", "city 4999"])"));
  for (const char* text : {"[2]", "[121]", R"(["city "])", R"(["city 5000"])"})
    EXPECT_FALSE(accepts(*constraint, text));

  const auto counted =
      make_constraint({.schema = R"({"maxItems": 600, "items": {"enum": [)" + names + "]}}"}, toy_trie());
  const std::string answer = "[" + repeated(600, [](size_t) { return R"("city 7")"; }) + "]";
  EXPECT_TRUE(accepts(*counted, std::vector<Token>(answer.begin(), answer.end())));
}

TEST(Schema, SharesStacksInAmbiguousRecursion) {
  const std::string open(200, '[');
  const std::string close(200, ']');
  expect_verdicts({R"({"anyOf": [{"$ref": "#"}, {"items": {"$ref": "#"}}, {"items": {"$ref": "#"}, "maxItems": 1}]})",
                   {open + close, open + "[],[]" + close},
                   {open + close + "]"}});
}

TEST(Schema, GivesUpOnTooManyReadingsAtOnce) {
  const std::string ways = repeated(100, [](size_t) { return R"({"items": {"$ref": "#"}})"; });
  EXPECT_THROW(accepts(*constrain(R"({"anyOf": [)" + ways + "]}"), "[[]]"), Error);
}

TEST(Schema, CompilesOrRefusesAnyMixOfKeywords) {
  std::mt19937 random(7);
  const std::vector<std::string> keywords{"type",
                                          "properties",
                                          "required",
                                          "additionalProperties",
                                          "items",
                                          "prefixItems",
                                          "minItems",
                                          "maxItems",
                                          "enum",
                                          "const",
                                          "anyOf",
                                          "allOf",
                                          "not",
                                          "$ref",
                                          "minLength",
                                          "maxLength",
                                          "minimum",
                                          "exclusiveMaximum",
                                          "format",
                                          "nullable",
                                          "additionalItems",
                                          "propertyNames",
                                          "patternProperties"};
  const Json plain = Json::parse(R"([0, 2, -1, 1e300, -1e-300, true, false, null, "#", "#/items", "#/anyOf/0", "#x",
                                     "object", "array", "number", "time", [], {}, ["string", "type"]])");
  const std::function<Json(int)> value = [&](int depth) {
    if (depth == 0 || (depth < 3 && random() % 2 == 0)) return plain[random() % plain.size()];
    if (depth < 3 && random() % 3 == 0) return Json::array({value(depth - 1), value(depth - 1)});
    Json object = Json::object();
    for (size_t left = 1 + random() % 3; left > 0; --left)
      object[keywords[random() % keywords.size()]] = value(depth - 1);
    return object;
  };
  size_t compiled = 0;
  for (int round = 0; round < 1500; ++round) {
    const std::string schema = Json{{"properties", {{"a", value(3)}}}, {"required", {"a"}}}.dump();
    const AnswerFormat format{
        .tools = {{"f", schema, round % 2 == 0}}, .choice = ToolChoice::Named, .chosen_tool = "f"};
    if (refusal(format) != "no error") continue;
    ++compiled;
    const std::vector<Token> tokens = random_answer(*make_constraint(format, toy_trie()), random);
    ASSERT_TRUE(Json::accept(read_answer({format, {}, toy_trie().vocabulary()}, tokens).calls.at(0).second)) << schema;
  }
  EXPECT_GT(compiled, 500);
}

}  // namespace
}  // namespace dllama
