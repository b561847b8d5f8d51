// docs/operations.md lists exactly the operations that exist, and its measured errors still hold.
#include <criterion/criterion.h>

#include "ops/core/registry.h"
#include "tests/accuracy/measure.h"
#include "tests/ops/cases/case.h"

enum { MAX_ENTRIES = 512, LINE_BYTES = 1024, RANDOM_POINTS = 30 };
// The page's figures are from one processor, and another's kernels may round differently.
static const double OTHER_PROCESSORS = 0.5;

// A name in the first cell of a table's row, before the part about PyTorch.
typedef struct {
  char name[64], row[LINE_BYTES];
  bool internal;
} entry;
static entry entries[MAX_ENTRIES];
static int entry_count;

static void read_page(void) {
  FILE *page = fopen("docs/operations.md", "r");
  char line[LINE_BYTES];
  bool internal = false;
  while (page && fgets(line, sizeof line, page) && strcmp(line, "## Comparing with PyTorch\n") != 0) {
    if (strncmp(line, "## ", 3) == 0) internal = strstr(line, "Internal");
    for (const char *at = line; *line == '|' && entry_count < MAX_ENTRIES;) {
      entry *next = &entries[entry_count];
      int used = 0;
      if (sscanf(at, "%*[|,] `%63[a-z0-9_]`%n", next->name, &used) != 1 || !used) break;
      memcpy(next->row, line, sizeof line);
      next->internal = internal;
      entry_count++;
      at += used;
      if (*at != ',') break;
    }
  }
  if (page) fclose(page);
}

TestSuite(manual, .init = read_page);

static const entry *find_entry(const char *name) {
  for (int i = 0; i < entry_count; i++) {
    if (strcmp(entries[i].name, name) == 0) return &entries[i];
  }
  return NULL;
}

// The cases stand for the headers here: tests/ops/registry_test.c holds the two together.
Test(manual, has_every_operation_and_function) {
  for (int i = 0; i < tgi_operation_count(); i++) {
    const operation *op = tgi_operation_at(i);
    const entry *found = find_entry(op->name);
    cr_expect(found && found->internal == op->internal, "docs/operations.md lacks the %s operation %s",
              op->internal ? "internal" : "public", op->name);
  }
  for (int i = 0; i < case_count(); i++) {
    cr_expect(find_entry(case_at(i)->function), "docs/operations.md lacks %s", case_at(i)->function);
  }
}

Test(manual, has_nothing_else_and_nothing_twice) {
  cr_assert_gt(entry_count, 0);
  for (int i = 0; i < entry_count; i++) {
    const char *name = entries[i].name;
    cr_expect(has_case(name) || tgi_find_operation(name), "docs/operations.md has %s, which does not exist", name);
    cr_expect_eq(find_entry(name), &entries[i], "docs/operations.md has %s twice", name);
  }
}

// The cell "value / slope" that ends the row for f64, and comes before that for f32.
static bool read_errors(const char *row, tg_dtype dtype, double *value, double *slope) {
  const char *at = strchr(row, '\0');
  for (int bars = dtype == TG_F64 ? 2 : 3; bars && at > row;) bars -= *--at == '|';
  char *end;
  *value = strtod(at + 1, &end);
  if (strncmp(end, " / ", 3) != 0) return false;
  *slope = strtod(end + 3, NULL);
  return true;
}

Test(manual, states_errors_that_still_hold) {
  for (int i = 0; i < subject_count(); i++) {
    const subject *s = subject_at(i);
    const entry *found = find_entry(s->name);
    for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
      double value = 0, slope = 0;
      cr_assert(found && read_errors(found->row, dtype, &value, &slope), "%s has no figures", s->name);
      cr_expect_eq(strstr(found->row, "* |") != NULL, s->conditioned, "%s has the wrong mark", s->name);
      const accuracy now = measure_accuracy(s, dtype, RANDOM_POINTS);
      cr_expect(now.value.error <= value + OTHER_PROCESSORS && now.slope.error <= slope + OTHER_PROCESSORS,
                "%s in %s is now off by %.1f / %.1f ULP; update docs/operations.md from //tests/accuracy:report",
                s->name, tg_dtype_name(dtype), now.value.error, now.slope.error);
    }
  }
}
