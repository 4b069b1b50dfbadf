// Mutates an encoded value as a tree. Nearly any change to its bytes would
// break an offset, and so never get past the decoder.
#include "runtime/support/Wire.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);

namespace ds::fuzz {
namespace {

struct Tree {
  using List = std::vector<Tree>;
  std::variant<int64_t, double, Bytes, List> value;

  bool read(const wire::Node &node) {
    return wire::readInteger(node, value.emplace<int64_t>()) ||
           wire::readReal(node, value.emplace<double>()) ||
           wire::readBlob(node, value.emplace<Bytes>()) ||
           wire::readList(node, [&list = value.emplace<List>()](
                                    size_t, const wire::Node &item) {
             return list.emplace_back().read(item);
           });
  }

  void write(wire::Writer &out) const {
    std::visit(
        [&]<class T>(const T &held) {
          if constexpr (std::is_same_v<T, List>) {
            size_t start = wire::beginList(out);
            for (const Tree &item : held)
              item.write(out);
            wire::endList(out, start);
          } else {
            wire::write(out, held);
          }
        },
        value);
  }

  void collect(std::vector<Tree *> &nodes) {
    nodes.push_back(this);
    if (auto *list = std::get_if<List>(&value))
      for (Tree &item : *list)
        item.collect(nodes);
  }
};

class Mutator {
public:
  explicit Mutator(unsigned seed) : random(seed) {}

  size_t below(size_t end) { return random() % end; }

  void mutate(Tree &root) {
    std::vector<Tree *> nodes;
    root.collect(nodes);
    Tree &chosen = *nodes[below(nodes.size())];
    // Names and numbers mean most where they match another.
    if (Tree other = *nodes[below(nodes.size())];
        other.value.index() == chosen.value.index() && below(3) == 0)
      chosen = std::move(other);
    else
      std::visit([this](auto &held) { change(held); }, chosen.value);
  }

private:
  template <class T>
  void changeBytes(T &number) {
    LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(&number), sizeof(T),
                     sizeof(T));
  }

  void change(int64_t &number) {
    if (below(4) == 0)
      return changeBytes(number);
    constexpr std::array edges = {8, 16, 24, 31, 32, 46, 56, 62, 63};
    std::array<uint64_t, 4> near = {uint64_t(number), 0, below(32),
                                    1ULL << edges[below(edges.size())]};
    number = int64_t(near[below(near.size())] + below(3) - 1);
  }

  void change(double &number) {
    constexpr std::array<double, 7> edges = {0,   -1,       0.5,      1e300,
                                             NAN, INFINITY, -INFINITY};
    if (below(2))
      changeBytes(number);
    else
      number = edges[below(edges.size())];
  }

  void change(Bytes &bytes) {
    if (below(8) == 0) {
      constexpr std::array names = {"", "..", "../up", "/root", "ds", "a.b"};
      ByteSpan name = asBytes(names[below(names.size())]);
      return bytes.assign(name.begin(), name.end());
    }
    size_t size = bytes.size();
    bytes.resize(size + 16);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(bytes.data()),
                                  size, bytes.size()));
  }

  void change(Tree::List &list) {
    if (list.empty())
      return list.push_back(below(2) ? Tree{int64_t{1}} : Tree{Tree::List()});
    auto anyItem = [&] { return list.begin() + below(list.size()); };
    if (size_t choice = below(4); choice == 0)
      list.erase(anyItem());
    else if (choice == 1)
      std::iter_swap(anyItem(), anyItem());
    else
      list.insert(anyItem(), Tree(*anyItem()));
  }

  std::minstd_rand random;
};

} // namespace
} // namespace ds::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  using namespace ds;
  fuzz::Mutator mutator(seed);
  fuzz::Tree tree;
  // The decoder gets its share of broken bytes too.
  if (mutator.below(8) == 0 ||
      !wire::parse(std::as_bytes(std::span(data, size)),
                   [&](const wire::Node &root) { return tree.read(root); }))
    return LLVMFuzzerMutate(data, size, maxSize);
  mutator.mutate(tree);
  Bytes bytes = wire::build([&](wire::Writer &out) { tree.write(out); });
  if (bytes.size() > maxSize)
    return size;
  std::memcpy(data, bytes.data(), bytes.size());
  return bytes.size();
}
