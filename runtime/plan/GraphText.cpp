#include "runtime/plan/GraphText.h"

#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <set>

namespace ds {
namespace {

std::string describeChain(const Service &service) {
  auto names = transformed(service.program.operators, &OperatorSource::name);
  if (!service.program.reduction.isEmpty())
    names.emplace_back(service.program.reduction.name());
  return names.empty()       ? "no operator"
         : names.size() == 1 ? names[0]
                             : join(names, " + ") + ", fused";
}

std::string describeBinBox(const Mesh &mesh) {
  std::vector<std::string> cells;
  for (int64_t count : mesh.cells)
    cells.push_back(std::to_string(count));
  return join(cells, " x ") + " cells of " + join(mesh.position);
}

struct ActionText {
  const Stage &stage;

  std::string operator()(const action::Chain &) const {
    return describeChain(stage.service);
  }
  std::string operator()(const action::Join &) const {
    return "join of " + stage.inputs[0].folder + " and " +
           stage.inputs[1].folder;
  }
  std::string operator()(const action::Sort &sort) const {
    if (sort.limit)
      return (sort.descending ? "greatest " : "smallest ") +
             std::to_string(*sort.limit) + " by " + join(sort.by);
    return "sort by " + join(sort.by) + (sort.descending ? ", descending" : "");
  }
  std::string operator()(const action::Partition &partition) const {
    return "partition by " + (partition.key.empty()
                                  ? describeBinBox(partition.regions)
                                  : partition.key);
  }
  std::string operator()(const Deposit &deposit) const {
    return "deposit on " + describeBinBox(deposit.mesh);
  }
  std::string operator()(const action::Index &index) const {
    return "index of " + join(index.keys);
  }
  std::string operator()(const action::Plugin &plugin) const {
    return "plugin " + Path(plugin.path).filename().native();
  }
  std::string operator()(const action::Program &program) const {
    return "program " + join(program.words, " ");
  }
  std::string operator()(const action::Forward &forward) const {
    return "forward to " + forward.target;
  }
};

struct Node {
  std::string name;
  std::vector<std::string> facts;
  std::vector<size_t> readers;
  bool isStream = false, isStored = true;
};

std::vector<std::string> factsOf(const Stage &stage) {
  const Container &container = stage.container;
  std::vector<std::string> facts = {
      describeAction(stage),
      plural(container.workers, container.isMpi ? "MPI worker" : "worker")};
  if (!stage.service.program.group.empty())
    facts.push_back("group " + stage.service.program.group);
  if (stage.inputs[0].folder != stage.inputs[0].producer)
    facts.push_back("reads " + stage.inputs[0].folder);
  if (container.goalSeconds > 0)
    facts.push_back("goal " + formatSeconds(container.goalSeconds));
  if (container.isEssential == false)
    facts.emplace_back("not essential");
  for (const Trigger &trigger : stage.triggers)
    facts.push_back((trigger.starts ? "starts on " : "stops on ") +
                    quote(trigger.event));
  return facts;
}

std::vector<Node> listNodes(const std::vector<Service> &services,
                            const Graph &graph) {
  std::vector<Node> nodes;
  auto find = [&](const std::string &name, bool isStream) {
    auto found = std::ranges::find_if(nodes, [&](const Node &node) {
      return node.name == name && node.isStream == isStream;
    });
    return found != nodes.end()
               ? &*found
               : &nodes.emplace_back(Node{name, {"stream"}, {}, isStream});
  };
  auto add = [&](const std::string &name, std::vector<std::string> facts) {
    if (!graph.isStored(name))
      facts.emplace_back("not stored");
    nodes.push_back({name, std::move(facts), {}, false, graph.isStored(name)});
  };
  for (const Service &service : services) {
    Node *stream = find(service.input, true);
    stream->readers.push_back(nodes.size());
    add(service.key.name, {describeChain(service), "in taps or stagers"});
  }
  for (const Stage &stage : graph.stages) {
    for (const StageInput &input : stage.inputs)
      find(input.producer, false)->readers.push_back(nodes.size());
    add(stage.name(), factsOf(stage));
  }
  return nodes;
}

void drawTree(const std::vector<Node> &nodes, size_t at,
              const std::string &indent, std::set<size_t> &drawn,
              std::string &text) {
  const Node &node = nodes[at];
  if (!drawn.insert(at).second) {
    text += node.name + "  (see above)\n";
    return;
  }
  text += node.name + "  (" + join(node.facts, "; ") + ")\n";
  for (size_t reader : node.readers) {
    bool isLast = reader == node.readers.back();
    text += indent + (isLast ? "└─ " : "├─ ");
    drawTree(nodes, reader, indent + (isLast ? "   " : "│  "), drawn, text);
  }
}

std::string escapeForDot(const std::string &text) {
  std::string escaped;
  for (char c : text)
    escaped += c == '"' || c == '\\' ? std::string{'\\', c}
               : c == '&'            ? "&amp;"
                                     : std::string{c};
  return escaped;
}

} // namespace

std::string describeAction(const Stage &stage) {
  return std::visit(ActionText{stage}, stage.action);
}

std::string drawGraph(const std::vector<Service> &services,
                      const Graph &graph) {
  std::vector<Node> nodes = listNodes(services, graph);
  std::set<size_t> drawn;
  std::string text;
  for (size_t i = 0; i < nodes.size(); ++i)
    if (nodes[i].isStream)
      drawTree(nodes, i, "", drawn, text);
  return nodes.empty() ? "no services: each stream is stored whole\n" : text;
}

std::string drawGraphAsDot(const std::vector<Service> &services,
                           const Graph &graph) {
  std::vector<Node> nodes = listNodes(services, graph);
  std::string text = "digraph services {\n  rankdir=LR;\n";
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node &node = nodes[i];
    std::string id = "  n" + std::to_string(i);
    text += id + " [label=\"" + escapeForDot(node.name);
    for (const std::string &fact : node.facts)
      text += "\\n" + escapeForDot(fact);
    text += node.isStream   ? "\"];\n"
            : node.isStored ? "\", shape=box];\n"
                            : "\", shape=box, style=dashed];\n";
    for (size_t reader : node.readers)
      text += id + " -> n" + std::to_string(reader) + ";\n";
  }
  return text + "}\n";
}

} // namespace ds
