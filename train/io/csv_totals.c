// Whether the last row of a CSV table holds the sums of its columns, too well for chance. Every column of numbers
// counts, chosen or not, so that all reads of one file have the same rows.
#include <math.h>

#include "train/io/csv.h"

enum { ODDS_NEEDED = 200, ODDS_OF_OWN_LABEL = 4 };

typedef struct {
  double sum, lowest, highest, step, recent[2];  // `step` is the greatest common divisor, to six decimals
  int addends;                                   // that are not zero
  bool last_recurs;
} column_sum;

static double value_in(const csv_column *column, const char *cell) {
  plain_number number;
  return tgi_plain_number(cell, column->decimal ? column->decimal : '.', number) ? strtod(number, NULL) : NAN;
}

static double divisor(double a, double b) { return b >= 1 ? divisor(b, fmod(a, b)) : a; }
static double common_step(double a, double b) { return divisor(round(1e6 * a), round(1e6 * fabs(b))) / 1e6; }

// The odds against the last number being the sum by chance, or 0 if it is not the sum. They are the number of values
// that it could have taken, times n^(sum / largest) for its being so far beyond the n others.
static double odds_of(const column_sum *of, double last) {
  const double size = fabs(of->sum), miss = fabs(last - of->sum), before = of->recent[0];
  const bool doubles = last == 2 * before && before == 2 * of->recent[1];
  if (isnan(last) || of->addends < 2 || doubles || (of->addends == 2 && size < 3.5 * of->step)) return 1;  // or 1, 2, 3
  const double rounding = fmax(1e-5 * size, fmin(common_step(of->step, last) * sqrt(of->addends), size / 50));
  if (!(miss <= rounding)) return 0;
  const double largest = fmax(of->highest, -of->lowest), span = last == 0 ? 0 : fmax(size, of->highest - of->lowest);
  return fmax(1, span / (2 * miss + of->step) * (size > largest ? pow(of->addends, size / largest) : 1));
}

bool tgi_check_no_totals(csv_table *table) {
  column_sum *sums = tgi_csv_memory(table, table->end, sizeof *sums);
  if (!sums) return false;
  const csv_row *last = table->rows + table->row_count - 1;
  tgi_visit_row(table, last);
  for (const csv_row *row = table->rows; row < last; row++) {
    FOR_EACH_CELL(cell, column, row) {
      column_sum *of = &sums[column];
      const double value = value_in(&table->columns[column], cell);
      of->last_recurs |= isnan(value) && strcmp(cell, table->columns[column].cell) == 0;
      if (!isfinite(value) || value == 0) continue;
      of->sum += value, of->lowest = fmin(of->lowest, value), of->highest = fmax(of->highest, value);
      of->recent[1] = of->recent[0], of->recent[0] = value;
      if (of->addends++ < SAMPLE_ROWS) of->step = common_step(of->step, value);
    }
  }
  double odds = 1, of_label = 1, matches = 0, misses = 0;
  for (int column = table->first; column < table->end; column++) {
    const double value = value_in(&table->columns[column], table->columns[column].cell);
    const double own = odds_of(&sums[column], value);
    odds *= fmax(own, 1), matches += own > 1, misses += own == 0;
    if (isnan(value) && !sums[column].last_recurs) of_label = ODDS_OF_OWN_LABEL;
  }
  if (odds * of_label / pow(misses + 1, 2 * matches) < ODDS_NEEDED) return true;  // a miss is one more try, and a doubt
  return REFUSE(table, "line %d is a row of totals, by its sums; set the option totals to yes or no", last->line);
}
