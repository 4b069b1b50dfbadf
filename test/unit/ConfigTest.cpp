#include "runtime/config/Config.h"

#include "test/unit/Support.h"

#include <cstring>

namespace ds::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Expected<Config> parse(const std::string &text) {
  return parseConfig({"job/ds.toml", text});
}

TEST(Config, EverythingHasADefault) {
  Expected<Config> config = parse("");
  ASSERT_OK(config);
  EXPECT_EQ(config->output, "job/out");
  EXPECT_TRUE(config->sync);
  EXPECT_EQ(config->tap.method, Method::Staging);
  EXPECT_EQ(config->tap.bufferBytes, 1073741824U);
  EXPECT_EQ(config->tap.whenFull, WhenFull::Spill);
  EXPECT_EQ(config->tap.timeout.count(), 10000);
  EXPECT_EQ(config->staging.transport, Transport::Auto);
  EXPECT_EQ(config->staging.memoryBytes, 4294967296U);
  EXPECT_EQ(config->staging.schedule.at(0).kind, PolicyConfig::Gentle);
}

TEST(Config, ReadsAService) {
  Expected<Config> config = parse(R"(
    sync = false
    [service.hot]
    input = "atoms"
    operators = ["std:box", "hot.ds"]
    params = { box.lo = [0, 0.5, 1], lo = 2 }
    bind = { x = ["px", "py", "pz"], v = "velocity" }
    keep = ["id"]
    place = "stager"
    lag = 2.0)");
  ASSERT_OK(config);
  const ServiceConfig &hot = config->services.at(0);
  EXPECT_EQ(hot.operators.at(1).origin, "job/ds.toml:5:29");
  EXPECT_EQ(hot.params.at(0).name, "lo");
  EXPECT_EQ(hot.params.at(1).name, "box.lo");
  EXPECT_THAT(hot.params.at(1).shape, ElementsAre(3));
  EXPECT_THAT(hot.bindings.at(0).fields, ElementsAre("velocity"));
  EXPECT_THAT(hot.bindings.at(1).fields, ElementsAre("px", "py", "pz"));
  EXPECT_THAT(*hot.keep, ElementsAre("id"));
  EXPECT_EQ(hot.place.kind, Placement::Stager);
  EXPECT_EQ(hot.lag, 2U);
  EXPECT_FALSE(hot.sync);
}

TEST(Config, TextThatTripsTheTomlLibraryIsAnError) {
  for (const char *text : {"\u03b1 = 1", "sync = \u30a2", "[\n", "a = {=}"})
    EXPECT_THAT(failureOf(parse(text)), HasSubstr("job/ds.toml:1:")) << text;
  std::string key, numbers;
  for (int i = 0; i < 100'000; ++i) {
    key += "1.";
    numbers += "1.5, ";
  }
  EXPECT_THAT(failureOf(parse(key + "1 = 1")), HasSubstr("10000 dots"));
  ASSERT_OK(parse("[service.a]\ninput = 'b'\nparams.c = [" + numbers + "]"));
}

TEST(Config, ReadsQuantities) {
  const std::pair<std::string, uint64_t> sizes[] = {
      {"4096", 4096},
      {"\"2KiB\"", 2048},
      {"\"1.5 GB\"", 1'500'000'000},
      {"\"3mib\"", 3145728}};
  for (const auto &[text, sizeBytes] : sizes)
    EXPECT_EQ(parse("tap.buffer = " + text)->tap.bufferBytes, sizeBytes);
  const std::pair<std::string, int64_t> times[] = {
      {"2", 2000}, {"0.5", 500}, {"\"250ms\"", 250}, {"\"2 min\"", 120000}};
  for (const auto &[text, ms] : times)
    EXPECT_EQ(parse("tap.timeout = " + text)->tap.timeout.count(), ms);
}

TEST(Config, ReadsFilesAsPeopleSaveThem) {
  for (const char *text :
       {"\xEF\xBB\xBFoutput = \"my runs\"\n", "# a\r\noutput = \"my runs\"\r\n",
        "\toutput\t=\t\"my runs\"",
        "# \xC5ngstr\xF6m\noutput = 'my runs' # \xB5m",
        "# \u00C5ngstr\u00F6m \u201Cquoted\u201D\noutput = \"my runs\""}) {
    Expected<Config> config = parse(text);
    ASSERT_OK(config);
    EXPECT_EQ(config->output, "job/my runs");
  }
}

TEST(Config, MistakesNameTheLineAndTheCause) {
  const std::pair<std::string, std::string> mistakes[] = {
      {"\noutptu = 'x'", ":2:1: error: unknown key 'outptu'; the nearest known "
                         "key is 'output'\noutptu = 'x'\n^"},
      {"[tap]\nbufer = 1", ":2:1: error: unknown key 'bufer' in [tap]; the "
                           "nearest known key is 'buffer'"},
      {"[services.a]", "the nearest known key is 'service'"},
      {"[tap]\nmethod = 'loq'",
       R"(:2:10: error: 'method' must be "staging" or "log" or "null"; did you mean 'log'?)"},
      {"tap.buffer = '1 parsec'", "'buffer' must be a size"},
      {"tap.buffer = '1,5GB'", "'buffer' must be a size"},
      {"tap.buffer = -1", "'buffer' must be a size"},
      {"tap.timeout = nan", "'timeout' must be a time"},
      {"tap = 1", "'tap' must be a table"},
      {"sync = 'yes'", "'sync' must be true or false"},
      {"output = ''", "'output' must be a string"},
      {"staging.schedule = ['drian']", "did you mean 'drain'?"},
      {"staging.schedule = ['concurrency']", "needs a count"},
      {"staging.schedule = ['concurrency=2x']", "needs a count"},
      {"staging.schedule = ['rate=fast']", "needs the bytes"},
      {"staging.schedule = ['phase=1']", "takes no value"},
      {"staging.priority = { a = 0.5 }", "whole number"},
      {"[service.a]", ":1:10: error: the service 'a' needs an 'input'"},
      {"[service.'../a']\ninput = 's'",
       "the service name '../a' starts with '.'"},
      {"[service.a]\ninput = 's/t'",
       ":2:9: error: the stream name 's/t' contains '/'"},
      {"[service.a]\ninput = 's'\nlag = -1",
       ":3:7: error: 'lag' must be a whole number from 0"},
      {"[service.a]\ninput = 's'\noperators = [1]",
       "'operators' must be an array of strings"},
      {"[service.a]\ninput = 's'\nparams.p = '1'",
       "the param 'p' must be a number"},
      {"[service.a]\ninput = 's'\nparams.p = [[1], 2]",
       "the rows of 'p' differ"},
      {"[service.a]\ninput = 'b'\n[service.b]\ninput = 'a'",
       ":4:9: error: the services form a cycle: 'a' reads 'b' reads 'a'"},
      {"sync = true\nsync = false", ":2:"},
      {"output = \u201Cout\u201D", "a smart quote"},
      {"output\u00A0= 'out'", "a no-break space"},
      {std::string("\xFF\xFEs\0y\0", 6), "UTF-16"}};
  for (const auto &[text, expected] : mistakes) {
    EXPECT_THAT(failureOf(parse(text)), HasSubstr(expected));
    EXPECT_THAT(failureOf(parse(text)), testing::StartsWith("job/ds.toml:"));
  }
}

class Assignment : public testing::Test {
protected:
  std::string set(const std::string &text) {
    Expected<ParamAssignment> parsed = parseParamAssignment(text);
    return failureOf(parsed ? assign(params, *parsed) : parsed.error());
  }
  template <class T>
  T value(size_t param, size_t index = 0) {
    T result;
    std::memcpy(&result, &params[param].value.at(index * sizeof(T)), sizeof(T));
    return result;
  }

  ParamSet params = {{"box", "lo", ScalarType::F64, {2}},
                     {"box_2", "lo", ScalarType::F32, {2}},
                     {"every", "n", ScalarType::I8}};
};

TEST_F(Assignment, ConvertsWhereNothingIsLost) {
  ASSERT_EQ(set("box.lo=[1, -inf]"), "<success>");
  EXPECT_EQ(value<double>(0, 0), 1.0);
  EXPECT_EQ(value<double>(0, 1), -INFINITY);
  ASSERT_EQ(set("box_2.lo = [0.1, 2]"), "<success>");
  EXPECT_EQ(value<float>(1), 0.1F);
  ASSERT_EQ(set("n=-128.0"), "<success>");
  EXPECT_EQ(value<int8_t>(2), -128);
}

TEST_F(Assignment, RefusesTheRest) {
  EXPECT_THAT(set("lo=[1,2]"),
              HasSubstr("ambiguous: write box.lo or box_2.lo"));
  EXPECT_THAT(set("box.low=1"), HasSubstr("did you mean 'box.lo'?"));
  EXPECT_THAT(set("box.lo=[1,2,3]"),
              HasSubstr("an array of 2, not an array of 3"));
  for (const char *text :
       {"n=128", "n=0.5", "n=nan", "box_2.lo=[1e300,0]", "box.lo=[true,0]"})
    EXPECT_THAT(set(text), HasSubstr("cannot hold the value")) << text;
  EXPECT_THAT(set("n"), HasSubstr("name=value"));
  EXPECT_THAT(set("n=1\nm=2"), HasSubstr("one value"));
}

} // namespace
} // namespace ds::test
