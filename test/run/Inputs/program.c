/* A stage that is a program: reads its share of a step's ids, and writes their
 * successors. Usage: program FOLDER INPUT STEP [STEP-TO-WRITE] */
#include <ds/read.h>
#include <stdio.h>
#include <stdlib.h>

static int number_in(const char *variable, int otherwise) {
  const char *text = getenv(variable);
  return text ? (int)strtol(text, NULL, 10) : otherwise;
}

int main(int argc, char **argv) {
  int rank = number_in("OMPI_COMM_WORLD_RANK", number_in("PMI_RANK", 0));
  int ranks = number_in("OMPI_COMM_WORLD_SIZE", number_in("PMI_SIZE", 1));
  ds_reader *reader;
  ds_step *step;
  const ds_step_info *info;
  size_t first, count;
  if (ds_read_open(argv[1], argv[2], 0, &reader) ||
      ds_read_step(reader, strtoll(argv[3], NULL, 10), &step) ||
      ds_describe(step, &info) ||
      ds_share(info->records, rank, ranks, &first, &count)) {
    puts(ds_read_last_error());
    return 1;
  }
  int64_t *id = calloc(count + 1, sizeof *id);
  int failed = ds_get(step, "id", DS_I64, id, first, count, 1, 0);
  for (size_t i = 0; i < count; ++i)
    ++id[i];

  ds_tap *tap;
  ds_stream *out;
  failed = failed || ds_init(rank, ranks, NULL, &tap) ||
           ds_open(tap, "any", &out) ||
           ds_begin(out, strtoll(argv[argc - 1], NULL, 10)) ||
           ds_put(out, "next", DS_I64, id, count, 1, 0) || ds_end(out) ||
           ds_finalize(tap) || ds_read_release(step) || ds_read_close(reader);
  free(id);
  return failed;
}
