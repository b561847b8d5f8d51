#include "examples/common/table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_ROWS = 10, MOST_CATEGORIES = 100, MOST_CLASSES = 1000, MOST_COLUMNS = 4096, MOST_TITLE_LINES = 20 };

typedef struct {
  training_run *run;
  tg_csv_options format;
  table_data data;
  int64_t rows;
  tg_names left_out;
  bool at_inputs;  // the target has been read
  int count;
  tg_tensor parts[MOST_COLUMNS + 1];  // of the inputs, each [rows, some]
  table_column columns[MOST_COLUMNS];
} table_reader;

static char character_in(const char *text, const char *flag_name) {
  if (!text) return 0;
  if (strcmp(text, "tab") == 0 || strcmp(text, "\\t") == 0) return '\t';
  if (strcmp(text, "space") == 0) return ' ';
  if (*text && text[1]) quit("--%s takes one character, not \"%s\"", flag_name, text);
  return text[0];
}

static tg_csv_choice answer_in(const char *text, const char *flag_name) {
  if (!text) return TG_CSV_DETECT;
  if (strcmp(text, "yes") != 0 && strcmp(text, "no") != 0) quit("--%s takes yes or no, not \"%s\"", flag_name, text);
  return text[0] == 'y' ? TG_CSV_YES : TG_CSV_NO;
}

static tg_csv_options format_in(const table_choice *choice) {
  return (tg_csv_options){.delimiter = character_in(choice->delimiter, "delimiter"),
                          .decimal = character_in(choice->decimal, "decimal"),
                          .header = answer_in(choice->header, "header"),
                          .skip_lines = (int)choice->skip_lines,
                          .ignore_case = answer_in(choice->ignore_case, "ignore-case"),
                          .encoding = choice->encoding,
                          .totals = answer_in(choice->totals, "totals")};
}

static tg_csv_options options_for(const table_reader *r, const char *const *names, int count) {
  tg_csv_options options = r->format;
  options.columns = names;
  options.column_count = count;
  return options;
}

static tg_csv_columns describe(const table_reader *r, const char *const *names, int count) {
  const tg_csv_columns columns = tg_read_csv_columns(r->run->tape, r->run->data, options_for(r, names, count));
  check(r->run->tape);
  return columns;
}

static const char *trimmed(char *text) {
  for (char *end = text + strlen(text); end > text && end[-1] == ' ';) *--end = '\0';
  return text + strspn(text, " ");
}

static tg_csv_columns describe_list(const table_reader *r, const char *list, const char *flag_name) {
  static const char *names[MOST_COLUMNS + 1];
  char *copy = strdup(list), *rest = NULL, *name;
  int count = 0;
  if (!copy) quit("out of memory");
  while (count <= MOST_COLUMNS && (name = strtok_r(count ? NULL : copy, ",", &rest))) names[count++] = trimmed(name);
  if (!count) quit("--%s names no column", flag_name);
  const tg_csv_columns columns = describe(r, names, count);
  free(copy);
  return columns;
}

// The rows that the file has when no name is chosen, or 0 if it cannot be read that way.
static int64_t rows_without_names(const table_reader *r) {
  tg_tape *quiet = tg_tape_new();
  if (!quiet) quit("out of memory");
  tg_tape_on_error(quiet, NULL, NULL);
  const int64_t rows = tg_read_csv_columns(quiet, r->run->data, r->format).rows;
  tg_tape_free(quiet);
  return rows;
}

// The target's name can show a header that the file alone does not, such as "2019,2020". Every column must be read
// with that header, or the inputs would be a row out of step.
static void settle_header(table_reader *r) {
  if (rows_without_names(r) == r->rows) return;
  if (!r->format.header) r->format.header = TG_CSV_YES;
  // Pass over one more line at a time, until the header is the first row.
  for (int tries = 0; tries < MOST_TITLE_LINES; tries++, r->format.skip_lines++) {
    if (rows_without_names(r) == r->rows) return;
  }
  quit("the lines above the header of %s look like data; pass over them with --skip-lines", r->run->data);
}

static bool is_listed(const tg_names *list, const char *name) {
  for (int i = 0; i < list->count; i++) {
    if (strcmp(list->at[i], name) == 0) return true;
  }
  return false;
}

static void check_reading(const table_reader *r) {
  const tg_tape *tape = r->run->tape;
  if (r->at_inputs && tg_tape_status(tape) == TG_ERROR_FILE)
    fputs("To leave a column out, add --without NAME.\n", stderr);
  check(tape);
}

static _Noreturn void ask_for_target(const table_reader *r) {
  const tg_names names = describe(r, NULL, 0).names;
  fputs("The columns are:", stderr);
  for (int i = 0; i < names.count; i++) fprintf(stderr, "%s %s", i ? "," : "", names.at[i]);
  fputc('\n', stderr);
  quit("name the one to predict with --target");
}

// Columns of numbers as [rows, count], with mean 0 and variance 1 over the training rows. A constant one becomes 0.
// They are read as f64, since f32 could not tell large neighbours apart, such as times.
static tg_tensor read_numbers(table_reader *r, const char *role, const char *const *names, int count) {
  tg_tape *tape = r->run->tape;
  const tg_tensor x = tg_read_csv(tape, r->run->data, TG_F64, options_for(r, names, count));
  const double *cells = tg_data_f64(x);
  check_reading(r);
  for (int64_t i = 0; i < r->rows * count; i++) {
    if (fabs(cells[i]) < 1e150) continue;
    quit("data row %lld of column \"%s\" is %g, which cannot be trained on", (long long)(i / count) + 1,
         names[i % count], cells[i]);
  }
  note_data(r->run, x);
  const tg_tensor known = tg_index_select(x, 0, r->data.train_rows), mean = tg_mean_over(known, TG_DIMS(0), false);
  const tg_tensor varies = tg_gt(tg_max_over(known, TG_DIMS(0), false), tg_min_over(known, TG_DIMS(0), false));
  const tg_tensor deviation =
      tg_where(varies, tg_std_over(known, TG_DIMS(0), false, 0), tg_full(tape, TG_F64, TG_NO_DIMS, 1));
  char name[32];
  snprintf(name, sizeof name, "%s.mean", role);
  tg_state(name, mean);
  snprintf(name, sizeof name, "%s.deviation", role);
  tg_state(name, deviation);
  return tg_cast(tg_div(tg_sub(x, mean), deviation), TG_F32);
}

static tg_tensor read_labels(const table_reader *r, const char *name, tg_names *classes) {
  const tg_tensor labels = tg_read_csv_classes(r->run->tape, r->run->data, name, r->format, classes);
  check_reading(r);
  note_data(r->run, labels);
  return labels;
}

static void add_text_column(table_reader *r, const char *name) {
  table_column column = {name};
  const tg_tensor labels = read_labels(r, name, &column.labels);
  const int count = column.labels.count;
  if (count > MOST_CATEGORIES || count > r->rows / 2) {
    printf("leaving out \"%s\", whose %d different texts are too many to be categories\n", name, count);
  } else {
    r->parts[r->count++] = tg_cast(tg_one_hot(labels, count), TG_F32);
    r->columns[r->data.column_count++] = column;
  }
}

// The reader calls a column with no name by its number.
static bool is_unnamed(const tg_csv_columns *columns, int i) {
  char number[16];
  snprintf(number, sizeof number, "%d", i + 1);
  return strcmp(columns->names.at[i], number) == 0;
}

// An unnamed first column beside named ones holds row numbers, as pandas and R write them.
static bool starts_with_row_numbers(const tg_csv_columns *columns) {
  return columns->names.count > 1 && is_unnamed(columns, 0) && !is_unnamed(columns, 1);
}

static void read_inputs(table_reader *r, const tg_csv_columns *columns, bool chosen, const char *target) {
  static const char *numbers[MOST_COLUMNS];
  int number_count = 0;
  r->at_inputs = true;
  if (columns->names.count > MOST_COLUMNS) quit("%s has more than %d columns", r->run->data, MOST_COLUMNS);
  for (int i = 0; i < columns->names.count; i++) {
    const char *name = columns->names.at[i];
    if (strcmp(name, target) == 0 || is_listed(&r->left_out, name)) continue;
    if (i == 0 && !chosen && starts_with_row_numbers(columns)) {
      puts("leaving out column 1, which has no name");
    } else if (columns->is_text[i]) {
      add_text_column(r, name);
    } else {
      numbers[number_count++] = name;
    }
  }
  if (number_count) r->parts[r->count++] = read_numbers(r, "inputs", numbers, number_count);
  for (int i = 0; i < number_count; i++) r->columns[r->data.column_count++] = (table_column){numbers[i]};
  r->data.columns = r->columns;
  if (!r->count) quit("there is no column to predict \"%s\" from", target);
  r->data.inputs = tg_concat(r->parts, r->count, 1);
}

static void read_target(table_reader *r, const char *name, bool classify) {
  table_data *data = &r->data;
  data->target.name = name;
  if (!classify) {
    data->targets = tg_reshape(read_numbers(r, "target", &name, 1), TG_DIMS(-1));
    data->target_deviation = tg_item(tg_find_param(r->run->tape, "target.deviation"));
    printf("regression of \"%s\" (--classify takes its numbers as classes)\n", name);
    return;
  }
  data->targets = read_labels(r, name, &data->target.labels);
  data->classes = data->target.labels.count;
  if (data->classes < 2 || data->classes > MOST_CLASSES) {
    quit("\"%s\" has %d different values, and classes must number 2 to %d", name, data->classes, MOST_CLASSES);
  }
  printf("classification of \"%s\" into %d classes\n", name, data->classes);
}

table_data load_table(training_run *run, table_choice choice) {
  static table_reader r;
  if (!run->data) quit("name a CSV file with --data, and its column to predict with --target");
  r = (table_reader){run, format_in(&choice)};
  if (!choice.target) ask_for_target(&r);
  const tg_csv_columns target = describe(&r, &choice.target, 1);
  if (target.rows < LEAST_ROWS)
    quit("%s has %lld rows, and at least %d are needed", run->data, (long long)target.rows, LEAST_ROWS);

  r.rows = target.rows;
  settle_header(&r);
  const tg_csv_columns columns = choice.columns ? describe_list(&r, choice.columns, "columns") : describe(&r, NULL, 0);
  if (choice.without) r.left_out = describe_list(&r, choice.without, "without").names;
  const tg_tensor order = tg_randperm(run->tape, r.rows);
  r.data.test_rows = tg_slice(order, 0, 0, r.rows / 5, 1);
  r.data.train_rows = tg_slice(order, 0, r.rows / 5, r.rows, 1);
  read_target(&r, target.names.at[0], choice.classify || target.is_text[0]);
  read_inputs(&r, &columns, choice.columns != NULL, target.names.at[0]);
  check(run->tape);
  printf("%lld inputs; %lld rows to train on and %lld to test\n", (long long)tg_shape(r.data.inputs).at[1],
         (long long)tg_numel(r.data.train_rows), (long long)tg_numel(r.data.test_rows));
  return r.data;
}
