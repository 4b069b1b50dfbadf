// ds.toml, and the values that commands take in the same notation.
#include "runtime/config/Config.h"
#include "runtime/support/Text.h"
#include "test/fuzz/Target.h"

namespace ds::fuzz {
namespace {

constexpr std::string_view everyKey = R"(output = "out"
sync = false
[tap]
method = "staging"
buffer = "512MiB"
when_full = "spill"
timeout = "1.5s"
rescue = "rescued"
threads = 2
overhead = "1%"
[staging]
transport = "fabric"
memory = 4e9
schedule = ["phase", "ordered=time", "concurrency=4", "rate=5MB/s", "own.ds"]
priority = { atoms = -1 }
patience = "2min"
interface = "lo"
provider = "tcp"
stagers = "per-node"
launcher = ["srun", '-n', """2"""]
core = 0x1
files = "per-stager"
writers = 1_0
[service.box]
input = "atoms"
operators = ["std:box", "own.ds"]
params = { lo = [0, -1.5, inf], box.on = true, table = [[1, 2], [3, 4]] }
bind = { x = ["px", "py", "pz"] }
keep = ["id"]
place = "split:box"
lag = 1
compression = "deflate"
keep_last = 2
slice = "[::2, -3:20, -1]"
vtkhdf = true
overhead = "none"
ranks = "0-3,8,100-"
steps = 7
every = 2
history = 3
paused = true
[event."cr\u00e4ck"] # A comment.
when = "all"
start = "box"
outputs = 2
set = { box = { lo = [1, 1, 1] } }
run = ["touch", "STOP"]
timeout = 1979-05-27T07:32:00Z
)";

void use(const ParamAssignment &assignment) {
  for (int type = 0; type <= int(ScalarType::Last); ++type) {
    ParamSet params = {{"box", "lo", ScalarType(type), assignment.shape}};
    if (assign(params, assignment))
      (void)describe(params[0]);
  }
}

void use(const Slice &slice) {
  Expected<Slice> again = Slice::parse(slice.spelling());
  require(again && *again == slice, "a slice reads back as it is spelled");
  Shape shape(slice.ranges.size(), 30);
  if (Expected<Cut> cut = slice.resolve(shape))
    require(bool(Domain{shape, {wholeOf(shape)}}.after(*cut).validate(-1)),
            "a slice stays inside its grid");
}

void use(const NumberRanges &ranges) {
  Expected<NumberRanges> again = NumberRanges::parse(ranges.render());
  require(again && *again == ranges, "ranges read back as they are shown");
}

void use(const Config &config) {
  for (const ServiceConfig &service : config.services) {
    require(checkName("", service.name) && checkName("", service.input),
            "a service is named as a folder can be");
    for (const ParamAssignment &assignment : service.params)
      use(assignment);
    if (!service.slice.ranges.empty())
      use(service.slice);
    use(service.selection.ranks);
    use(service.selection.steps);
    (void)service.selection.dutyFor(3, 7, 1);
  }
  for (const EventConfig &event : config.events)
    for (const Reconfiguration &reconfiguration : event.reconfigurations)
      for (const ParamAssignment &assignment : reconfiguration.params)
        use(assignment);
}

template <class T>
void useIfParsed(const Expected<T> &parsed) {
  if (parsed)
    use(*parsed);
}

} // namespace

std::vector<Bytes> seeds() {
  std::string_view sound = everyKey.substr(0, everyKey.rfind("timeout"));
  require(bool(parseConfig({"ds.toml", std::string(sound)})),
          "the seed is a configuration");
  std::vector<Bytes> all;
  for (std::string_view text : std::initializer_list<std::string_view>{
           everyKey, sound, "lo=[1, 2.5]", "::2, 1", "0-3,8", "rate=1GB", "5%"})
    all.push_back(copyBytes(text.data(), text.size()));
  return all;
}

void run(ByteSpan input) {
  std::string text(reinterpret_cast<const char *>(input.data()), input.size());
  Expected<Config> config = parseConfig({"ds.toml", text});
  require(config || config.error().message.starts_with("ds.toml:"),
          "an error says where it is");
  useIfParsed(config);
  if (text.find('\n') != std::string::npos)
    return;
  useIfParsed(parseParamAssignment(text));
  useIfParsed(Slice::parse(text));
  useIfParsed(NumberRanges::parse(text));
  (void)parsePolicy(text);
  (void)parseOverhead(text);
}

} // namespace ds::fuzz
