// The expected texts are those of jinja2, as transformers sets it up.
#include <random>

#include "root/text/jinja/from_json.h"
#include "root/text/jinja/template.h"
#include "tests/support/test_cluster.h"

namespace dllama::jinja {
namespace {

MarkedText render_marked(const std::string& source) {
  return Template(source).render(
      parse_json(R"({"people": [{"name": "Zoë", "age": 31, "tags": ["a", null]}, {"name": "al", "age": 4.0}],
  "word": " héllo wörld\n", "odd": "q\"'\\\t\u0001🦙", "schema": {"b": 1, "A": {}, "items": true}})")
          .dict());
}

std::string render(const std::string& source) { return render_marked(source).text(); }

std::string failure(const std::string& source) {
  return error_of([&] { render(source); });
}

std::string times(size_t count, const std::string& text) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(Jinja, TrimsWhiteSpaceAroundTags) {
  EXPECT_EQ(render("  {% if true %}\n  a\n  {% endif %}\n  {{ 1 }}\nb\n"), "  a\n  1\nb");
  EXPECT_EQ(render("a \n {%- if true -%} \n b {{- 1 -}} \n{% endif %} c"), "ab1 c");
  EXPECT_EQ(render("a\n  {%+ if true +%}\nb {% endif %}\r\nc\r\n\r\n"), "a\n  \nb c\n");
  EXPECT_EQ(render("a\n  {# note #}\nb {#- note -#} c {{ 1 }} {% set x = 1 %}d"), "a\nbc 1 d");
  EXPECT_EQ(render("{% raw %}{{ x }} {% if %}{% endraw %}\n{{ {'a': {'b': '}}'}}.a.b }}"), "{{ x }} {% if %}}}");
  EXPECT_EQ(render(R"~({{ 'a\n\t\\\'\u00e9\x41\d' "b" }})~"), "a\n\t\\'éA\\db");
}

TEST(Jinja, CalculatesAsPythonDoes) {
  EXPECT_EQ(
      render("{{ 1 + 2 * 3 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 7 / 2 }} {{ 2 ** 10 }} {{ 4 / 2 }} {{ 1e-5 }} {{ 1e16 }}"),
      "7 -4 2 3.5 1024 2.0 1e-05 1e+16");
  EXPECT_EQ(
      render("{{ 'a' ~ 1 ~ none ~ missing }} {{ 'ab' * 2 }} {{ [1] + [2.5, 'x'] }} {{ 'a' + ' b ' | trim + 'c' }}"),
      "a1None abab [1, 2.5, 'x'] abc");
  EXPECT_EQ(render("{{ 1 < 2 <= 2 }} {{ 1 == 1.0 }} {{ 'ö' in word }} {{ 'b' not in schema }} {{ [1, 2] < [1, 3] }}"),
            "True True True False True");
  EXPECT_EQ(
      render("{{ '' or 'x' }} {{ 0 and 1 }} {{ not missing is defined }} {{ 'y' if people else 'n' }}{{ 1 if false }}"),
      "x 0 True y");
  EXPECT_EQ(render("{{ word[2] }}|{{ word[1:-1] }}|{{ word[::-3] }}|{{ people[-1].name }}|{{ people.0.tags[5:] }}"),
            "é|héllo wörld|\nr l |al|[]");
  EXPECT_EQ(
      render(
          "{{ people[9] is defined }} {{ none.x is defined }} {{ schema.A.items is defined }} {{ schema['items'] }}"),
      "False False True True");
}

TEST(Jinja, RunsLoopsAndKeepsScopes) {
  EXPECT_EQ(
      render("{% for x in 'abc' %}{{ loop.index }}{{ loop.revindex0 }}{{ loop.previtem }}{{ loop.last }} {% endfor %}"),
      "12False 21aFalse 30bTrue ");
  EXPECT_EQ(
      render("{% for x in range(9) if x is odd %}{{ x }}/{{ loop.length }}{{ loop.cycle(',', ';') }}{% endfor %}"),
      "1/4,3/4;5/4,7/4;");
  EXPECT_EQ(render("{% for x in range(9, 0, -2) %}{% if x == 7 %}{% continue %}{% elif x < 4 %}{% break %}{% endif "
                   "%}{{ x }}{% endfor %}"),
            "95");
  EXPECT_EQ(
      render(
          "{% for k, v in schema.items() %}{{ k }}={{ v }} {% endfor %}{% for x in missing %}a{% else %}b{% endfor %}"),
      "b=1 A={} items=True b");
  EXPECT_EQ(render("{% set a, b = 1, 2 %}{% for x in [5, 6] %}{{ a }}{% set a = x %}{{ a }}{% endfor %}{{ a }}{{ b }}"),
            "151612");
  EXPECT_EQ(render("{% set ns = namespace(n=0) %}{% for x in [1, 2] %}{% set ns.n = ns.n + x %}{% endfor %}{{ ns.n }}"),
            "3");
  EXPECT_EQ(render("{% set x | upper %}a{{ 1 }}{% endset %}{{ x }}{% filter trim %} b {% endfilter %}"), "A1b");
  EXPECT_EQ(render("{% generation %}a{% endgeneration %}{{ strftime_now('%Y') | length }}"), "a4");
  EXPECT_EQ(
      render("{% macro down(n, end='!') %}{{ n ~ down(n - 1, end=end) if n else end }}{% endmacro %}{{ down(3) }}"),
      "321!");
  EXPECT_EQ(render("{% macro f() %}{{ x }}{{ y }}{% endmacro %}{% set y = 2 %}{% for x in [1] %}{{ f() }}{% endfor %}"),
            "2");
}

TEST(Jinja, WritesJsonAndRepr) {
  EXPECT_EQ(render("{{ people | tojson }}"),
            R"~([{"name": "Zoë", "age": 31, "tags": ["a", null]}, {"name": "al", "age": 4.0}])~");
  EXPECT_EQ(render("{{ schema | tojson(indent=2) }}"), "{\n  \"b\": 1,\n  \"A\": {},\n  \"items\": true\n}");
  EXPECT_EQ(render("{{ odd | tojson }} {{ odd | tojson(ensure_ascii=true) }}"),
            R"~("q\"'\\\t\u0001🦙" "q\"'\\\t\u0001\ud83e\udd99")~");
  EXPECT_EQ(render("{{ schema | tojson(separators=(',', ':'), sort_keys=true) }} {{ {1: none} | tojson }}"),
            R"~({"A":{},"b":1,"items":true} {"1": null})~");
  EXPECT_EQ(
      render(R"~({{ people }} {{ [odd, "it's"] }})~"),
      R"~([{'name': 'Zoë', 'age': 31, 'tags': ['a', None]}, {'name': 'al', 'age': 4.0}] ['q"\'\\\t\x01🦙', "it's"])~");
}

TEST(Jinja, HasFiltersTestsAndMethods) {
  EXPECT_EQ(
      render(R"~({{ word.split() }} {{ 'a,b,,c'.split(',', 2) }} {{ word.strip(' \nhd') }}|{{ word.lstrip() }})~"),
      "['héllo', 'wörld'] ['a', 'b', ',c'] éllo wörl|héllo wörld\n");
  EXPECT_EQ(
      render("{{ word.title() }}{{ word | upper }}{{ 'aB' | capitalize }} {{ word.find('w') }} {{ word.count('l') }}"),
      " Héllo Wörld\n HÉLLO WÖRLD\nAb 7 3");
  EXPECT_EQ(
      render("{{ word.startswith(('x', ' h')) }} {{ 'aaa'.replace('a', 'bb', 2) }} {{ '{}{{{n}'.format(1, n=2) }}"),
      "True bbbba 1{2");
  EXPECT_EQ(render("{{ people | map(attribute='name') | map('lower') | join(', ') }} {{ '-'.join(schema.keys()) }}"),
            "zoë, al b-A-items");
  EXPECT_EQ(render("{{ people | selectattr('age', 'gt', 9) | list | length }} {{ [0, 1, 2] | reject('eq', 1) | select "
                   "| list }}"),
            "1 [2]");
  EXPECT_EQ(
      render(
          "{{ (people | sort(attribute='name') | first).age }} {{ people | sum(attribute='age') }} {{ [2, 5] | max }}"),
      "4.0 35.0 5");
  EXPECT_EQ(render("{{ schema | dictsort | map('first') | list }} {{ ['a', 'A', 'b'] | unique | reverse | list }}"),
            "['A', 'b', 'items'] ['b', 'a']");
  EXPECT_EQ(
      render(
          "{{ missing | default('d') }} {{ '' | default('e', true) }} {{ schema.get('z') }} {{ schema.get('z', 1) }}"),
      "d e None 1");
  EXPECT_EQ(
      render(R"~({{ '12' | int + 1 }} {{ 'x' | int }} {{ '1.5' | float }} {{ -2 | abs }} {{ 'a\n\nb' | indent(2) }})~"),
      "13 0 1.5 2 a\n\n  b");
  EXPECT_EQ(
      render("{{ word is iterable }} {{ schema is mapping }} {{ 1 is boolean }} {{ 0 is false }} {{ 1 is in [1] }}"),
      "True True False False True");
}

TEST(Jinja, OnlyWhatTheSourceSpellsIsMarked) {
  const auto marked_part = [](const std::string& source) {
    const MarkedText text = render_marked(source);
    std::string part;
    for (size_t at = 0; at < text.size(); ++at) part += text.is_marked(at, 1) ? text.text()[at] : '_';
    return part;
  };
  EXPECT_EQ(marked_part("a{{ 'b' + people[1].name ~ 'c' }}"), "ab__c");
  EXPECT_EQ(marked_part("{{ (' <' + people[1].name + '> ').strip()[::-1] }}"), ">__<");
  EXPECT_EQ(marked_part("{{ (people[1].name + ',x').split(',') | join('+') }}"), "__+x");
  EXPECT_EQ(marked_part("{{ people[1].name.replace('a', 'xy') }}{{ '<{}>'.format(people[1].name) }}"), "xy_<__>");
  EXPECT_EQ(marked_part("{% macro f(x) %}<{{ x | upper }}>{% endmacro %}{{ f(people[1].name) }}"), "<__>");
  EXPECT_EQ(marked_part("{{ 'a' | tojson }}{{ ['a'] }}"), "________");
}

TEST(Jinja, ErrorsNameTheLine) {
  EXPECT_TRUE(holds(failure("a\n{% if x %}\nb"), "line 3: expected endif"));
  EXPECT_TRUE(holds(failure("a\n{{ 'x }}"), "line 2: a string is not closed"));
  EXPECT_TRUE(holds(failure("{% break %}"), "'break' is unknown or out of place"));
  EXPECT_TRUE(holds(failure("\n\n{{ 'a' + none }}"), "line 3: cannot apply + to a string and none"));
  EXPECT_TRUE(holds(failure("{{ missing.x }}"), "cannot look up 'x'"));
  EXPECT_TRUE(holds(failure("{{ 1 | wordwrap }}"), "no filter 'wordwrap'"));
  EXPECT_TRUE(holds(failure("{{ 1 // 0 }}"), "division by zero"));
  EXPECT_TRUE(holds(failure("{{ 2 ** 64 }}"), "64 bits"));
  EXPECT_EQ(failure("{{ raise_exception('No\\nway') }}"), "the chat template says: No way");
}

TEST(Jinja, DeepNestingIsRefused) {
  for (const char* piece : {"(", "[", "not ", "-", "1 + ", "f(", "1 if 1 else "}) {
    EXPECT_TRUE(holds(failure("{{ " + times(5000, piece) + "1 }}"), "levels deep")) << piece;
  }
  EXPECT_TRUE(holds(failure("{{ x" + times(5000, ".a") + " }}"), "levels deep"));
  EXPECT_TRUE(holds(failure(times(5000, "{% if x %}")), "levels deep"));
  EXPECT_TRUE(holds(failure("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), "levels deep"));
  EXPECT_TRUE(holds(error_of([] { parse_json(times(5000, "[")); }), "levels deep"));
}

TEST(Jinja, EndlessWorkAndGrowthAreRefused) {
  const auto after_repeating = [](const std::string& start, const std::string& step, int count) {
    return failure(
        fmt::format("{{% set n = namespace(x={}) %}}{{% for i in range({}) %}}{{% set n.x = {} %}}{{% endfor %}}{{{{ "
                    "n.x == n.x }}}}",
                    start, count, step));
  };
  EXPECT_TRUE(holds(after_repeating("[]", "[n.x]", 5000), "levels deep"));
  EXPECT_TRUE(holds(after_repeating("[]", "[n.x, n.x]", 60), "too many steps"));
  EXPECT_TRUE(holds(after_repeating("'a'", "n.x + n.x", 60), "too many steps"));
  EXPECT_EQ(after_repeating("0", "[n]", 3), "no error");
  EXPECT_TRUE(holds(failure("{{ range(10 ** 12) }}"), "a list has more than"));
  EXPECT_TRUE(holds(failure("{{ 'a' * 1000 * 10 ** 9 }}"), "a string is longer than"));
  EXPECT_TRUE(holds(failure(std::string(kLongestSource + 1, 'a')), "longer than 1 MB"));
}

TEST(Jinja, ADamagedSourceRendersOrIsAnError) {
  const std::string source =
      "{% macro f(a, b=[1, 2.5]) -%}{{ a[1:-1] ~ b | tojson(indent=2) }}{% endmacro %}{# c #}{% raw %}x{% endraw %}"
      "{% for k, v in schema.items() if k != 'b' %}{{ f(word.split('l')) if v is mapping else {'k': k * 2} }}"
      "{% else %}{% set x %}\\u00e9{% endset %}{% endfor %}";
  std::mt19937 random(1);
  size_t rendered = 0;
  for (int turn = 0; turn < 2000; ++turn) {
    std::string damaged = source;
    const size_t at = random() % source.size();
    const size_t from = random() % source.size();
    damaged.replace(at, random() % 4, source.substr(from, turn % 8));
    const std::string message = failure(damaged);
    rendered += message == "no error" ? 1 : 0;
    EXPECT_TRUE(message == "no error" || message.starts_with("the chat template")) << damaged;
  }
  EXPECT_GT(rendered, 100U);
}

}  // namespace
}  // namespace dllama::jinja
