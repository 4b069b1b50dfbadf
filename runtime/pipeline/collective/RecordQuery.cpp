#include "runtime/pipeline/collective/RecordQuery.h"

#include "runtime/pipeline/collective/Bitmaps.h"

#include <numeric>

namespace ds {
namespace {

using namespace query;

Key keyOf(const RecordReader &reader, const Reference &reference) {
  return (*reader.findKeys(reference.name))[reference.component.value_or(0)];
}

/// Narrows a condition down to the records that have to be read.
class Planner {
public:
  /// Absent for all records.
  using Candidates = std::optional<Bitmap>;

  Planner(const RecordReader &reader, const StoredBitmaps &bitmaps)
      : reader(reader), bitmaps(bitmaps) {}

  /// At least those for which `term` is true, or else false. Where it is
  /// unknown, it is neither.
  Expected<Candidates> find(const Term &term, bool truth) const {
    if (const auto *value = std::get_if<Value>(&term.form))
      return (truth ? isTrue(*value) : *value == 0) ? Candidates()
                                                    : Candidates(Bitmap());
    if (const auto *field = std::get_if<Reference>(&term.form))
      return findInBins(
          *field, truth, [](Value x) { return Value(x != 0); }, 0);
    const auto &[op, operands] = std::get<Operation>(term.form);
    if (op == Operator::And || op == Operator::Or)
      return findInBoth(operands, truth, (op == Operator::And) == truth);
    for (size_t side : {0, 1}) {
      const auto *constant = std::get_if<Value>(&operands[1 - side].form);
      if (!constant || !compares(op))
        continue;
      if (const auto *field = std::get_if<Reference>(&operands[side].form))
        return findInBins(*field, truth, comparing(op, side, *constant),
                          *constant);
      if (op == Operator::Equal && *constant == 0)
        return find(operands[side], !truth);
    }
    return Candidates();
  }

private:
  using Test = std::function<Value(Value)>;

  /// Takes the operand on that side.
  static Test comparing(Operator op, size_t side, Value constant) {
    return withOperator<Value>(op, [=](auto compare) -> Test {
      return [=](Value x) {
        return side == 0 ? compare(x, constant) : compare(constant, x);
      };
    });
  }

  /// `test` changes only at `turn`, so three values speak for a whole bin.
  Expected<Candidates> findInBins(const Reference &field, bool truth,
                                  const Test &test, Value turn) const {
    std::string key = reader.nameOf(keyOf(reader, field));
    if (!bitmaps.has(key))
      return Candidates();
    Expected<Bitmap> found = bitmaps.unite(key, [&](BinBounds bin) {
      return test(bin.least) == truth || test(bin.most) == truth ||
             (bin.least <= turn && turn <= bin.most && test(turn) == truth);
    });
    if (!found)
      return found.error();
    return Candidates(std::move(*found));
  }

  Expected<Candidates> findInBoth(const std::vector<Term> &terms, bool truth,
                                  bool needsBoth) const {
    Expected<Candidates> a = find(terms[0], truth);
    Expected<Candidates> b = a ? find(terms[1], truth) : a.error();
    if (!b)
      return b;
    if (!*a || !*b)
      return needsBoth ? std::move(*a ? *a : *b) : Candidates();
    (needsBoth ? roaring_bitmap_and_inplace
               : roaring_bitmap_or_inplace)((*a)->get(), (*b)->get());
    return a;
  }

  const RecordReader &reader;
  const StoredBitmaps &bitmaps;
};

/// Works out a term for a tile of records, an operator at a time.
class Evaluator {
public:
  Evaluator(RecordReader &reader, std::span<const uint64_t> records)
      : reader(reader), records(records) {}

  template <class Real>
  std::vector<Real> evaluate(const Term &term) const {
    if (const auto *value = std::get_if<Value>(&term.form))
      return std::vector<Real>(records.size(), Real(*value));
    if (const auto *field = std::get_if<Reference>(&term.form)) {
      std::vector<Real> values;
      reader.gatherValues(keyOf(reader, *field), records, values);
      return values;
    }
    const auto &[op, operands] = std::get<Operation>(term.form);
    if (std::is_same_v<Real, double> && compares(op) &&
        (exceedsDouble(operands[0]) || exceedsDouble(operands[1]))) {
      std::vector<Value> exact = evaluate<Value>(term);
      return {exact.begin(), exact.end()};
    }
    std::vector<Real> left = evaluate<Real>(operands[0]),
                      right = evaluate<Real>(operands[1]);
    withOperator<Real>(op, [&](auto function) {
      std::ranges::transform(left, right, left.begin(), function);
    });
    return left;
  }

private:
  /// Whether it has a number that a double could not hold.
  bool exceedsDouble(const Term &term) const {
    if (const auto *value = std::get_if<Value>(&term.form))
      return std::abs(*value) > 0x1p53 && double(*value) != *value;
    if (const auto *field = std::get_if<Reference>(&term.form)) {
      ScalarType type = reader.fieldOf(keyOf(reader, *field)).type;
      return type == ScalarType::I64 || type == ScalarType::U64;
    }
    const auto &[op, operands] = std::get<Operation>(term.form);
    return op >= Operator::Add &&
           (exceedsDouble(operands[0]) || exceedsDouble(operands[1]));
  }

  RecordReader &reader;
  const std::span<const uint64_t> records;
};

/// Lists the candidates of one tile after another.
class CandidateCursor {
public:
  explicit CandidateCursor(const Planner::Candidates &candidates)
      : isAll(!candidates) {
    if (candidates)
      roaring_init_iterator(candidates->get(), &next);
  }

  void list(Stretch tile, std::vector<uint64_t> &records) {
    records.resize(isAll ? tile.size() : 0);
    std::iota(records.begin(), records.end(), tile.first);
    for (; next.has_value && next.current_value < tile.end;
         roaring_advance_uint32_iterator(&next))
      records.push_back(next.current_value);
  }

private:
  const bool isAll;
  roaring_uint32_iterator_t next{};
};

} // namespace

Expected<QueryCost> findRecords(RecordReader &reader, const Term &condition,
                                const MatchVisitor &visit) {
  Expected<StoredBitmaps> bitmaps =
      StoredBitmaps::open(reader.file().path, reader.all().size());
  Expected<Planner::Candidates> candidates =
      bitmaps ? Planner(reader, *bitmaps).find(condition, true)
              : bitmaps.error();
  if (!candidates)
    return candidates.error();

  QueryCost cost{.hadToScan = !*candidates && reader.all().size() > 0 &&
                              !std::holds_alternative<Value>(condition.form)};
  CandidateCursor cursor(*candidates);
  std::vector<uint64_t> records;
  for (Stretch rest = reader.all(); rest.size() > 0 && reader.outcome();) {
    cursor.list(rest.take(reader.tileLength()), records);
    if (records.empty())
      continue;
    cost.recordsRead += reader.readsBetween()
                            ? records.back() + 1 - records.front()
                            : records.size();
    std::vector<double> holds =
        Evaluator(reader, records).evaluate<double>(condition);
    size_t matches = 0;
    for (size_t i = 0; i < records.size(); ++i) {
      records[matches] = records[i];
      matches += isTrue(holds[i]);
    }
    if (matches > 0 && reader.outcome())
      visit(std::span(records).first(matches));
  }
  if (Status read = reader.outcome(); !read)
    return read.error();
  return cost;
}

} // namespace ds
