/* Common neighbour analysis: names the crystal around each atom, as the field
 * "structure", from the lists that Bonds has made. */
#include <ds/plugin.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* The first five are LAMMPS's numbers. It has none for a sheet. */
enum Structure { Fcc = 1, Hcp, Bcc, Icosahedral, Other, HexagonalSheet };

/* Describes a bond by the atoms that are bonded to both its ends: how many they
 * are, the bonds among them, and the most and fewest of those that one has. */
typedef struct Signature {
  int atoms, bonds, most, fewest;
} Signature;

enum { MaxBonds = 14 }; /* Of any pattern. */

static const struct Pattern {
  enum Structure structure;
  struct {
    int bonds;
    Signature signature;
  } kinds[2];
} patterns[] = {
    {Fcc, {{12, {4, 2, 1, 1}}}},
    {Hcp, {{6, {4, 2, 1, 1}}, {6, {4, 2, 2, 0}}}},
    {Bcc, {{6, {4, 4, 2, 2}}, {8, {6, 6, 2, 2}}}},
    {Icosahedral, {{12, {5, 5, 2, 2}}}},
    {HexagonalSheet, {{6, {2, 0, 0, 0}}}},
};

/* Atom i's partners are bonded[starts[i]] up to bonded[starts[i + 1]]. */
typedef struct Graph {
  size_t atoms, *starts;
  const int32_t *bonded;
} Graph;

static int readGraph(ds_stage *stage, Graph *graph) {
  ds_values bonds, bonded;
  int status = stage->get(stage, "bonds", &bonds);
  if (status == DS_OK)
    status = stage->get(stage, "bonded", &bonded);
  if (status != DS_OK)
    return status;
  *graph = (Graph){bonds.count, calloc(bonds.count + 1, sizeof(size_t)),
                   bonded.data};
  if (!graph->starts)
    return stage->fail(stage, "out of memory");

  const int32_t *counts = bonds.data;
  bool isSound = bonds.type == DS_I32 && bonded.type == DS_I32;
  for (size_t i = 0; isSound && i < graph->atoms; ++i) {
    isSound = counts[i] >= 0;
    graph->starts[i + 1] = graph->starts[i] + counts[i];
  }
  for (size_t i = 0; isSound && i < bonded.count; ++i)
    isSound = (size_t)graph->bonded[i] < graph->atoms;
  if (!isSound || graph->starts[graph->atoms] != bonded.count)
    return stage->fail(stage, "'bonds' and 'bonded' must be those that Bonds "
                              "gives, for all of a step's atoms");
  return DS_OK;
}

static bool areBonded(const Graph *graph, int32_t a, int32_t b) {
  for (size_t i = graph->starts[a]; i < graph->starts[a + 1]; ++i)
    if (graph->bonded[i] == b)
      return true;
  return false;
}

/* The bonds among one atom's partners. */
typedef struct Shell {
  int size;
  bool isBonded[MaxBonds][MaxBonds];
} Shell;

static Signature signatureOf(const Shell *shell, int partner) {
  const bool *isCommon = shell->isBonded[partner];
  Signature signature = {.fewest = MaxBonds};
  for (int a = 0; a < shell->size; ++a) {
    if (!isCommon[a])
      continue;
    int bonds = 0;
    for (int b = 0; b < shell->size; ++b)
      bonds += isCommon[b] && shell->isBonded[a][b];
    ++signature.atoms;
    signature.bonds += bonds;
    signature.most = bonds > signature.most ? bonds : signature.most;
    signature.fewest = bonds < signature.fewest ? bonds : signature.fewest;
  }
  signature.bonds /= 2; /* Each was counted at both ends. */
  return signature;
}

static bool matches(const struct Pattern *pattern, const Signature *signatures,
                    int count) {
  for (int k = 0; k < 2; ++k) {
    int alike = 0;
    for (int i = 0; i < count; ++i)
      alike += memcmp(&signatures[i], &pattern->kinds[k].signature,
                      sizeof(Signature)) == 0;
    if (alike != pattern->kinds[k].bonds)
      return false;
  }
  return count == pattern->kinds[0].bonds + pattern->kinds[1].bonds;
}

static enum Structure classify(const Graph *graph, size_t atom) {
  size_t count = graph->starts[atom + 1] - graph->starts[atom];
  if (count == 0 || count > MaxBonds)
    return Other;
  const int32_t *partners = &graph->bonded[graph->starts[atom]];
  Shell shell = {.size = (int)count};
  for (int a = 0; a < shell.size; ++a)
    for (int b = 0; b < a; ++b)
      shell.isBonded[a][b] = shell.isBonded[b][a] =
          areBonded(graph, partners[a], partners[b]);
  Signature signatures[MaxBonds];
  for (int a = 0; a < shell.size; ++a)
    signatures[a] = signatureOf(&shell, a);
  for (size_t p = 0; p < sizeof(patterns) / sizeof(patterns[0]); ++p)
    if (matches(&patterns[p], signatures, shell.size))
      return patterns[p].structure;
  return Other;
}

static int putStructures(ds_stage *stage, const Graph *graph) {
  uint8_t *structures = malloc(graph->atoms + 1);
  if (!structures)
    return stage->fail(stage, "out of memory");
  for (size_t atom = 0; atom < graph->atoms; ++atom)
    structures[atom] = classify(graph, atom);
  int status =
      stage->put(stage, "structure", DS_U8, structures, graph->atoms, 1, 0);
  free(structures);
  return status;
}

int ds_plugin_step(ds_stage *stage) {
  Graph graph = {0};
  int status = readGraph(stage, &graph);
  if (status == DS_OK)
    status = putStructures(stage, &graph);
  free(graph.starts);
  return status == DS_OK ? stage->keep(stage, "x") : status;
}
