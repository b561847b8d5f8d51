// A table's model as plain C, with the standardising of its columns built in.
#include <errno.h>
#include <float.h>
#include <limits.h>
#include <string.h>

#include "examples/common/table.h"

typedef struct {
  tg_tensor (*network)(tg_tensor inputs);
  tg_tensor mean, deviation;                // of each input: 0 and 1 for a label
  tg_tensor target_mean, target_deviation;  // TG_NONE for classes
  bool classifies;
} row_model;

static void predict_row(const tg_tensor *row, tg_tensor *result, void *context) {
  const row_model *m = context;
  const tg_tensor inputs = tg_cast(tg_div(tg_sub(*row, m->mean), m->deviation), TG_F32);
  *result = tg_flatten(m->network(tg_unsqueeze(inputs, 0)), 0, -1);
  if (!m->classifies) *result = tg_add(tg_mul(*result, m->target_deviation), m->target_mean);
}

static tg_tensor of_each_input(tg_tape *tape, const table_data *data, const char *name, double of_labels) {
  const int64_t count = tg_shape(data->inputs).at[1];
  if (data->columns[data->column_count - 1].labels.count) return tg_full(tape, TG_F64, TG_DIMS(count), of_labels);
  const tg_tensor of_numbers = tg_find_param(tape, name);
  return tg_pad(of_numbers, TG_DIMS(count - tg_numel(of_numbers), 0), of_labels);
}

// Moves both to f32, unless that would blur the numbers, as it does large neighbours such as times.
static void narrow(tg_tensor *mean, tg_tensor *deviation) {
  const bool resolves = tg_item(tg_max(tg_div(tg_abs(*mean), *deviation))) * FLT_EPSILON < 1e-3;
  const bool is_in_range = tg_item(tg_max(tg_abs(tg_log10(*deviation)))) < 30;
  if (!resolves || !is_in_range) return;
  *mean = tg_cast(*mean, TG_F32);
  *deviation = tg_cast(*deviation, TG_F32);
}

static void write_legend(const char *folder, const table_data *data) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/model.txt", folder);
  FILE *out = fopen(path, "w");
  if (!out) quit("cannot write %s: %s", path, strerror(errno));
  int at = 0;
  for (const table_column *column = data->columns; column < data->columns + data->column_count; column++) {
    if (!column->labels.count) fprintf(out, "input0[%d]: %s\n", at++, column->name);
    for (int i = 0; i < column->labels.count; i++)
      fprintf(out, "input0[%d]: 1 if %s is %s, or else 0\n", at++, column->name, column->labels.at[i]);
  }
  if (!data->classes) fprintf(out, "output0[0]: %s\n", data->target.name);
  for (int i = 0; i < data->classes; i++)
    fprintf(out, "output0[%d]: the logit that %s is %s\n", i, data->target.name, data->target.labels.at[i]);
  if (fclose(out) != 0) quit("cannot write %s: %s", path, strerror(errno));
  printf("%s lists the inputs and outputs\n", path);
}

void export_table_model(const training_run *run, const table_data *data, tg_tensor (*network)(tg_tensor inputs)) {
  tg_tape *tape = run->tape;
  row_model m = {network, .classifies = data->classes > 0};
  m.mean = of_each_input(tape, data, "inputs.mean", 0);
  m.deviation = of_each_input(tape, data, "inputs.deviation", 1);
  narrow(&m.mean, &m.deviation);
  if (!m.classifies) {
    m.target_mean = tg_find_param(tape, "target.mean");
    m.target_deviation = tg_find_param(tape, "target.deviation");
    narrow(&m.target_mean, &m.target_deviation);
  }
  export_c(run, predict_row, tg_zeros(tape, tg_dtype_of(m.mean), tg_shape(m.mean), NULL), &m);
  write_legend(run->export_c, data);
}
