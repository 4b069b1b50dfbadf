#include "runtime/store/import/DumpText.h"

#include <algorithm>
#include <array>

namespace ds {
namespace {

constexpr size_t maxLineBytes = 1 << 20;
constexpr std::string_view byteOrderMark = "\xEF\xBB\xBF";

bool isBlank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

} // namespace

DumpText::DumpText(const Path &path)
    : file(gzopen(path.c_str(), "rbe"), gzclose) {
  gzbuffer(file.get(), 1 << 17);
}

bool DumpText::next() {
  do {
    text.clear();
    std::array<char, 4096> piece;
    for (size_t taken = 0; !text.ends_with('\n') && taken < maxLineBytes &&
                           gzgets(file.get(), piece.data(), piece.size());
         taken += piece.size())
      text += piece.data();
    if (text.empty())
      return false;
    if (lines++ == 0 && text.starts_with(byteOrderMark))
      text.erase(0, byteOrderMark.size());
  } while (std::ranges::all_of(text, isBlank));
  return true;
}

const std::vector<std::string_view> &DumpText::words() {
  parts.clear();
  for (auto end = text.begin();;) {
    auto begin = std::find_if_not(end, text.end(), isBlank);
    if (begin == text.end())
      return parts;
    end = std::find_if(begin, text.end(), isBlank);
    parts.emplace_back(begin, end);
  }
}

std::optional<Error> DumpText::failure() const {
  if (!file)
    return Error{"it cannot be opened"};
  int code = Z_OK;
  const char *why = gzerror(file.get(), &code);
  if (code != Z_OK && code != Z_BUF_ERROR)
    return Error{why};
  if (!gzeof(file.get()) && code == Z_OK && lines > 0 && isCutOff())
    return errorHere("it is not a line of text");
  return std::nullopt;
}

Error DumpText::errorHere(const std::string &what) const {
  return {"in line " + std::to_string(lines) + ", " + what};
}

void DumpText::seek(Mark to) {
  gzseek(file.get(), to.offset, SEEK_SET);
  lines = to.line;
}

} // namespace ds
