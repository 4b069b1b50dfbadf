/* Stands in for an analysis. It waits rather than computes, so that a few cores
 * can hold many workers, and appends a digit to each value, so that a result
 * shows which stages it has been through. */
#include <ds/plugin.h>
#include <stdlib.h>
#include <unistd.h>

static double digit, changeStep;
/* Before `changeStep`, and from then on. */
static double waitSeconds[2];

int ds_plugin_start(ds_stage *stage) {
  return stage->number_option(stage, "digit", &digit, 1) ||
         stage->number_option(stage, "change_step", &changeStep, 1) ||
         stage->number_option(stage, "seconds", waitSeconds, 2);
}

int ds_plugin_step(ds_stage *stage) {
  ds_values input;
  int status = stage->get(stage, "value", &input);
  if (status != DS_OK)
    return status;
  if (input.type != DS_I64 || input.components != 1)
    return stage->fail(stage, "'value' must be one 64-bit integer");
  int64_t *output = calloc(input.count, sizeof(*output));
  if (!output)
    return stage->fail(stage, "there is no memory left");
  for (size_t i = 0; i < input.count; ++i)
    output[i] = 10 * ((const int64_t *)input.data)[i] + (int64_t)digit;
  usleep((useconds_t)(1e6 * waitSeconds[stage->step >= (int64_t)changeStep]));
  status = stage->put(stage, "value", DS_I64, output, input.count, 1, 0);
  free(output);
  return status;
}
