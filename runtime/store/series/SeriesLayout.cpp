#include "runtime/store/series/SeriesLayout.h"

#include "runtime/model/Scalars.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace ds {
namespace {

using Role = Item::Role;

/// Each new form costs a copy of the file.
constexpr size_t maxForms = 1000;
constexpr uint64_t maxRowBytes = uint64_t{1} << 31;
constexpr size_t timeOffset = 8, checksumOffset = 16, formOffset = 20;

std::vector<Item> ownColumns() {
  return {{Role::Count, "step", false, ScalarType::I64},
          {Role::Count, "time", false, ScalarType::F64},
          {Role::Count, "ds/checksums", false, ScalarType::U32},
          {Role::Count, "ds/forms", false, ScalarType::U16}};
}

bool isTime(const Item &item) {
  return item.role == Role::Attribute && item.path == "time" &&
         item.shape.empty();
}

uint32_t checksumOfRow(ByteSpan row) {
  RunningChecksum sum;
  sum.add(row.first(checksumOffset));
  sum.add(row.subspan(formOffset));
  return uint32_t(sum.value());
}

template <class T>
void putAt(Bytes &row, size_t offset, T value) {
  std::memcpy(&row[offset], &value, sizeof(value));
}

/// NaN, or else 0.
Bytes blankCell(const Item &column) {
  Bytes cell(column.sizeBytes());
  if (isFloat(column.type))
    withType(column.type, [&]<class T>(T) {
      for (size_t at = 0; at < cell.size(); at += sizeof(T))
        putAt(cell, at, T(std::nan("")));
    });
  return cell;
}

std::string spellField(const Item &field) {
  return std::string(nameOf(field.type)) + " of shape " +
         describe(Shape(field.shape.begin(), field.shape.end()));
}

bool isSameEntry(const SeriesLayout::Entry &a, const SeriesLayout::Entry &b) {
  return a.column == b.column && a.item.isLike(b.item) &&
         (a.column || a.item.value == b.item.value);
}

} // namespace

bool SeriesLayout::isSound() const {
  auto fitsColumn = [](const Item &item) {
    return item.sizeBytes() <= maxRowBytes &&
           (item.type != ScalarType::Char || !item.shape.empty());
  };
  auto fits = [&](const Entry &entry) {
    const auto &[item, column] = entry;
    return fitsColumn(item) &&
           (item.value.size() == item.sizeBytes() ||
            (column && item.value.empty())) &&
           (!column || (*column < columns.size() &&
                        columns[*column].sizeBytes() == item.sizeBytes()));
  };
  return columns.size() >= OwnCount && !forms.empty() &&
         std::ranges::equal(std::span(columns).first(OwnCount), ownColumns(),
                            &Item::isLike) &&
         std::ranges::all_of(columns, fitsColumn) &&
         std::ranges::all_of(forms, [&](const std::vector<Entry> &form) {
           return std::ranges::all_of(form, fits);
         });
}

std::vector<uint64_t> SeriesLayout::offsets() const {
  std::vector<uint64_t> all = {0};
  for (const Item &column : columns)
    all.push_back(all.back() + column.sizeBytes());
  return all;
}

uint64_t SeriesLayout::rowBytes() const { return offsets().back(); }

Status SeriesLayout::checkFields(const std::vector<Item> &items) const {
  auto findField = [](const std::vector<Item> &all, const Item &wanted) {
    return std::ranges::find_if(all, [&](const Item &each) {
      return each.role == Role::Field && each.path == wanted.path;
    });
  };
  uint64_t totalBytes = 0;
  for (const Item &item : items) {
    totalBytes += item.sizeBytes();
    if (item.role != Role::Field)
      continue;
    for (const std::string own : {"step", "time"})
      if (item.path == own || item.path.starts_with(own + "/"))
        return Error{"the field " + quote(item.path) +
                     " would take the place of the series' own " + quote(own)};
    auto column = findField(columns, item);
    if (!forms.empty() && column == columns.end())
      return Error{"the earlier steps lack its field " + quote(item.path)};
    if (!forms.empty() && !column->isLike(item))
      return Error{"its field " + quote(item.path) + " is " + spellField(item) +
                   ", and in the earlier steps " + spellField(*column)};
  }
  for (const Item &column : columns)
    if (column.role == Role::Field && findField(items, column) == items.end())
      return Error{"it lacks the earlier steps' field " + quote(column.path)};
  if (totalBytes > maxRowBytes)
    return Error{"it has more than " + formatBytes(maxRowBytes)};
  if (forms.size() >= maxForms)
    return Error{"the series has had " + std::to_string(maxForms) +
                 " runs, versions and sets of attributes, which is the most"};
  return {};
}

uint32_t SeriesLayout::addColumn(const Item &item) {
  std::string path = item.path;
  if (item.isAttribute) {
    std::ranges::replace(path, '/', '.');
    path.insert(0, "ds/attributes/");
  }
  // A later version may give a name another type or shape.
  Item column{item.role, path, item.isAttribute, item.type, item.shape};
  for (int n = 2; std::ranges::count(columns, column.path, &Item::path); ++n)
    column.path = path + "~" + std::to_string(n);
  columns.push_back(std::move(column));
  return uint32_t(columns.size() - 1);
}

std::optional<uint32_t> SeriesLayout::columnFor(const Item &item) {
  if (item.role == Role::Label)
    return std::nullopt;
  if (isTime(item) && item.type == ScalarType::F64)
    return Time;
  std::vector<Entry *> earlier;
  bool needsOne = item.role == Role::Field || item.role == Role::Feature;
  for (std::vector<Entry> &form : forms)
    for (Entry &entry : form)
      if (entry.item.isLike(item)) {
        if (entry.column)
          return entry.column;
        needsOne |= entry.item.value != item.value;
        earlier.push_back(&entry);
      }
  if (!needsOne)
    return std::nullopt;
  uint32_t column = addColumn(item);
  for (Entry *entry : earlier)
    entry->column = column;
  return column;
}

Expected<Bytes> SeriesLayout::makeRow(int64_t step,
                                      const std::vector<Item> &items) {
  if (Status fits = checkFields(items); !fits)
    return fits.error();
  if (columns.empty())
    columns = ownColumns();
  std::vector<Entry> form;
  for (const Item &item : items) {
    Entry &entry = form.emplace_back(
        Entry{{item.role, item.path, item.isAttribute, item.type, item.shape},
              columnFor(item)});
    if (!entry.column)
      entry.item.value = item.value;
  }
  auto known = std::ranges::find_if(forms, [&](const std::vector<Entry> &each) {
    return std::ranges::equal(each, form, isSameEntry);
  });
  if (known == forms.end())
    known = forms.insert(known, form);

  Bytes row;
  for (const Item &column : columns)
    appendAll(row, blankCell(column));
  std::vector<uint64_t> starts = offsets();
  for (size_t i = 0; i < items.size(); ++i) {
    if (std::optional<uint32_t> column = form[i].column)
      std::ranges::copy(items[i].value, row.data() + starts[*column]);
    if (isTime(items[i]))
      putAt(row, timeOffset, items[i].asAttribute().numbers().front());
  }
  putAt(row, 0, step);
  putAt(row, formOffset, uint16_t(known - forms.begin()));
  putAt(row, checksumOffset, checksumOfRow(row));
  return row;
}

void SeriesLayout::widen(Bytes &row) const {
  std::vector<uint64_t> starts = offsets();
  uint64_t oldBytes = row.size();
  if (oldBytes == starts.back())
    return;
  for (size_t i = 0; i < columns.size(); ++i)
    if (starts[i] >= oldBytes)
      appendAll(row, blankCell(columns[i]));
  for (const auto &[item, column] : forms[formOf(row)])
    if (column && starts[*column] >= oldBytes)
      std::ranges::copy(item.value, row.data() + starts[*column]);
  putAt(row, checksumOffset, checksumOfRow(row));
}

int64_t SeriesLayout::stepOf(ByteSpan row) {
  return load<int64_t>(row.data(), 0);
}

size_t SeriesLayout::formOf(ByteSpan row) {
  return load<uint16_t>(row.data() + formOffset, 0);
}

bool SeriesLayout::isIntact(ByteSpan row) const {
  return load<uint32_t>(row.data() + checksumOffset, 0) == checksumOfRow(row) &&
         formOf(row) < forms.size();
}

std::vector<Item> SeriesLayout::itemsOf(ByteSpan row, bool withLabels) const {
  std::vector<uint64_t> starts = offsets();
  std::vector<Item> items;
  for (const auto &[item, column] : forms[formOf(row)]) {
    if (!withLabels && item.role == Role::Label)
      continue;
    Item &own = items.emplace_back(item);
    if (column)
      own.value = copyBytes(row.data() + starts[*column], item.sizeBytes());
  }
  return items;
}

} // namespace ds
