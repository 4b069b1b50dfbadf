// Puts every kind of range. languages.py says what each should become.
#include <ds/tap.hpp>

#include <algorithm>
#include <cassert>

using namespace dataservices;

template <class Range>
concept CanPut = requires(Step step) { step.put("x", std::declval<Range>()); };
static_assert(CanPut<std::vector<int> &> && CanPut<std::span<const float>>);
static_assert(!CanPut<std::vector<int>>, "it would be gone before end()");

template <class Call>
void expect(std::string_view words, Call call) {
  try {
    call();
  } catch (const Error &error) {
    assert(std::string_view(error.what()).find(words) != std::string::npos);
    return;
  }
  assert(false);
}

void writeSpecies(const Stream &stream, int64_t number) {
  const std::vector<short> heat = {2, -1, 6};
  const std::vector<double> mass = {4};
  Step step = stream.begin(number);
  step.put("electrons/heat", heat).put("ions/mass", mass);
  if (number == 0)
    step.putAttr("electrons/heat/_FillValue", short(-1))
        .putAttr("electrons/heat/scale_factor", 0.5)
        .putAttr("electrons/heat/units", "eV");
  step.end();
}

int main() {
  struct Atom {
    short tag;
    double x[3];
  };
  const Atom atoms[] = {{1, {1, 2, 3}}, {2, {4, 5, 6}}};
  std::vector<std::array<float, 2>> pairs = {{1, 2}, {3, 4}};
  std::vector<unsigned long long> flat = {1, 2, 3, 4, 5, 6};
  bool flags[] = {true, false};
  signed char tiny[] = {-1, -2};

  expect("no rank", [] { Tap(1, 1); });
  Tap first(0, 1);
  Tap tap = std::move(first);
  Stream stream = tap.open("atoms");
  expect("has 6 records",
         [&] { stream.begin(3).put("lost", pairs).put("longer", flat); });
  expect("not records of 4", [&] { stream.begin(3).put("x", flat, 4); });
  ds_box box{.dims = 2, .global = {2, 2}, .count = {2, 2}};
  expect("4 cells, not 6", [&] { stream.begin(3).putGrid("T", flat, box); });

  std::span<int> lent = stream.alloc<int>(4);
  std::ranges::copy(std::array{5, 6, 7, 8}, lent.begin());
  Step step = stream.begin(3);
  step.put("tag", atoms, &Atom::tag).put("x", atoms, &Atom::x);
  step.put("pairs", pairs).put("flat", flat, 3).put("flags", flags);
  step.put("tiny", tiny).putGrid("T", lent, box);
  step.putArray("list", std::span(flat).first(3));
  step.putAttr("time", 1.5).putAttr("title", "spans").putAttr("cell", pairs[1]);
  step.end();
  step.end();
  expect("has ended", [&] { step.put("late", tiny); });
  first = Tap(0, 1);
  first.close();
  first.close();
  assert(stream.eventCount("never") == 0);
  stream.begin(4).put("tiny", tiny);

  Stream plasma = tap.open("plasma");
  writeSpecies(plasma, 0);
  writeSpecies(plasma, 1);
}
