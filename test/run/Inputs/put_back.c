/* A plugin that puts back every other record of the field that `field` names.
 */
#include <ds/plugin.h>

static const char *name;

int ds_plugin_start(ds_stage *s) { return s->text_option(s, "field", &name); }

int ds_plugin_step(ds_stage *s) {
  ds_values given;
  if (s->get(s, name, &given))
    return 1;
  size_t size = given.type == DS_I16 ? 2 : 8;
  return s->put(s, name, given.type, given.data, given.count / 2, 1, 2 * size);
}
