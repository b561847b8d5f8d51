// Finding the table in a CSV file: its delimiter, its sides and its header. The first SAMPLE_ROWS rows decide, and
// where they could be read two ways, that is an error. docs/csv.md gives the rules.
#include "train/io/csv.h"

enum { MOST_COLUMNS = 1000000, MOST_NOTES = 10 };
#define HEADER_OR_DATA "line %d could be a header or data, since %s; set the option header or skip_lines"
#define TWO_HEADERS "line %d and line %d could each be the header; if the first is a title, set the option skip_lines"
#define ONE_OR_TWO "line %d is a title over columns, or the header of one with decimal commas; set the option decimal"

static csv_row *sample_end(const csv_table *table) { return table->rows + smaller(table->row_count, SAMPLE_ROWS); }

// ---- The delimiter ----

// Of rows with this many cells. `numeric` ones hold numbers alone, and `rich` ones several, or start with a quote.
typedef struct {
  int64_t cells, rows, numeric, rich, score, votes;
} tally;

// "1," is a number and a delimiter. Commas would make three numbers of 1,234,567, so it scores as many.
static tally tally_of(const csv_row *row) {
  int numbers = 0, score = 1;
  FOR_EACH_CELL(cell, column, row) {
    if (!tgi_decimal_evidence(cell) || *cell == ',' || next_cell(cell)[-2] == ',') continue;
    numbers++;
    for (const char *comma = cell; comma; comma = strchr(comma + 1, ',')) score++;
  }
  const int votes = numbers ? SAMPLE_ROWS : 1;  // one row with a number outvotes any titles
  if (row->is_comment || row->fault) return (tally){0};
  return (tally){row->count, 1, numbers && numbers == row->filled, numbers > 1 || row->starts_quoted, score, votes};
}

static tally usual_rows(csv_table *table, char delimiter) {
  tally like[SAMPLE_ROWS] = {0}, best = {0};
  tgi_split_rows(table, delimiter, SAMPLE_ROWS);
  for (const csv_row *row = table->rows; row < sample_end(table); row++) {
    const tally one = tally_of(row);
    tally *sum = like;
    while (sum->cells && sum->cells != one.cells) sum++;
    sum->cells = one.cells, sum->rows += one.rows, sum->numeric += one.numeric;
    sum->rich += one.rich, sum->score += one.score, sum->votes += one.votes;
    if (sum->votes > best.votes || (sum->votes == best.votes && sum->cells > best.cells)) best = *sum;
  }
  return best;
}

static bool find_delimiter(csv_table *table) {
  const char decimal = table->options.decimal;
  const tally lines = usual_rows(table, '\1'), spaces = usual_rows(table, ' ');
  tally best = {0};
  table->delimiter = decimal == ',' ? ';' : ',';     // for a single column
  for (const char *each = "\t;|,"; *each; each++) {  // a comma loses a tie: "1,5;2,5" is two numbers
    const tally usual = usual_rows(table, *each);
    const bool may_be_one_column = *each == ',' && lines.numeric && lines.numeric >= usual.numeric;
    if (usual.cells < 2 || usual.score <= best.score || (may_be_one_column && decimal == ',')) continue;
    const csv_row *top = table->rows;
    while (top->is_comment) top++;
    const bool has_name = top->count == 1 && !tally_of(top).numeric && table->options.header != TG_CSV_NO;
    const bool in_doubt = may_be_one_column && has_name && !decimal && usual.rows == usual.numeric;
    if (in_doubt) return REFUSE(table, ONE_OR_TWO, top->line);
    table->delimiter = *each, best = usual;
  }
  // Spaces part the cells if that explains more rows. They may also set thousands apart, though not in NumPy's files.
  if (spaces.cells < 2 || 3 * spaces.rows < lines.rows) return true;
  const bool from_numpy = table->rows->is_comment && lines.rows == lines.numeric;
  const int64_t explained = best.cells ? best.rows : from_numpy ? 0 : lines.numeric;
  const bool under_one_name = !best.cells && lines.rows > lines.numeric && spaces.rows == spaces.numeric;
  if (spaces.rich > explained) table->delimiter = ' ';
  if (table->delimiter == ' ' || (best.cells && table->delimiter != ',') || !spaces.numeric) return true;
  if ((best.cells || under_one_name) && spaces.numeric < explained) return true;
  if (under_one_name && (table->options.columns || table->options.header == TG_CSV_YES)) return true;
  return REFUSE(table, "its spaces could part columns or thousands; set the option delimiter to a space or to another");
}

// ---- The header ----

// One text alone, over a wider table. But ",x" is a header whose first column has no name.
static bool is_title(const csv_table *table, const csv_row *row) {
  const int width = table->end - table->first;
  if (row->filled != 1 || width < 2 || (width == 2 && row->first == table->end - 1)) return false;
  return tgi_cell_kind(row->cells + row->first) >= MEASURE_CELL;
}

static bool holds_numbers(const csv_column *column) { return 2 * column->values > column->words; }

// By what it has in the columns of numbers. A MIXED_ROW has both words and numbers there.
typedef enum { OTHER_ROW, HEADER_ROW, DATA_ROW, MIXED_ROW } row_kind;

static row_kind kind_of_row(const csv_table *table, const csv_row *row) {
  if (!fits(table, row) || is_title(table, row)) return OTHER_ROW;
  unsigned kinds = 0;
  FOR_EACH_CELL(cell, column, row) kinds |= holds_numbers(&table->columns[column]) << tgi_cell_kind(cell);
  if (kinds & 1 << WORD_CELL) return kinds & 1 << NUMBER_CELL ? MIXED_ROW : HEADER_ROW;
  return !row->is_comment && (row->filled > 1 || table->end - table->first == 1) ? DATA_ROW : OTHER_ROW;
}

// R's write.table has no heading over its row names, so this gives them an empty one. Other short headers are errors.
static void head_row_names(csv_table *table, csv_row *head) {
  const csv_row *row = head + 1, *last = sample_end(table) - 1;
  const csv_column *names = table->columns;
  if (head->count != table->end - 1 || head->is_comment || kind_of_row(table, row) == HEADER_ROW) return;
  const bool has_fractions = (names->evidence | tgi_decimal_evidence(row->cells)) & ~SAYS_NOTHING;
  if (has_fractions || (last > row && strcmp(row->cells, last->cells) == 0)) return;
  const bool count = last > row && strcmp(row->cells, "1") == 0 && strtol(last->cells, NULL, 10) == last - head;
  const bool no_decimal_commas = table->delimiter != ',' || memchr(row->cells, '.', (size_t)(last->cells - row->cells));
  const bool words = holds_text(names) && strchr("\t ", table->delimiter) && head->count && holds_numbers(names + 1);
  if ((head->starts_quoted && row->starts_quoted && (head->count > 1 || tally_of(row).score > 1)) ||
      (head->count > 1 && ((count && no_decimal_commas) || words))) {
    head->cells--, head->count++, head->first++, head->end++;
  }
}

// Labels recur, and names do not.
static bool recurs(csv_table *table, const csv_row *header) {
  tgi_visit_row(table, header);
  for (const csv_row *row = header + 1; row < sample_end(table) && fits(table, row); row++) {
    FOR_EACH_CELL(cell, column, row) if (*cell && strcmp(cell, table->columns[column].cell) == 0) return true;
  }
  return false;
}

// The header is the row with the chosen name, or else the last row of words before the data. There may be none.
static bool find_row_of_names(csv_table *table, const char *name) {
  csv_row *words = NULL, *rival = NULL;
  const int width = table->end - table->first;
  int notes = 0, widest_note = 0;
  for (csv_row *row = table->rows; row < sample_end(table); row++) {
    const row_kind kind = kind_of_row(table, row);
    bool has_name = false;
    FOR_EACH_CELL(cell, column, row) has_name |= name && tgi_compare_to_name(cell, name) == 0;
    if (has_name && kind == HEADER_ROW && !row->is_comment) return (table->header = row) != NULL;
    const bool is_first = !notes && (row->is_comment || (!table->header && (!words || words->is_comment)));
    if (has_name && is_first && fits(table, row) && !is_title(table, row)) table->header = row;
    if (!name && row->filled > 1 && tally_of(row).numeric) break;  // this is data, whatever its width
    if (kind == HEADER_ROW && row->filled > widest_note) rival = words, words = row;
    if (kind != DATA_ROW) continue;
    if (++notes > MOST_NOTES || (name ? words && words->filled == width : words || table->options.header)) break;
    widest_note = (int)larger(widest_note, row->filled);
  }
  if (table->header || !(table->header = words)) return true;
  if (!table->options.header && recurs(table, words)) return REFUSE(table, HEADER_OR_DATA, words->line, "it recurs");
  // An earlier row of as many words is a title if it is a comment, above a blank line, or a phrase over one column.
  if (!rival || rival->filled < words->filled || rival->is_comment || rival->line + 1 < rival[1].line) return true;
  if (width == 1 && !table->options.header && strchr(rival->cells + rival->first, ' ')) return true;
  return REFUSE(table, TWO_HEADERS, rival->line, words->line);
}

// With no row of names in sight, `top` is data, unless the caller says otherwise or there is room for doubt.
static bool judge_first_row(csv_table *table, csv_row *top, const char *name) {
  bool has_numbers = false, years = true, counts = top->filled > 2 - (top->first > table->first);  // as pandas names
  for (int column = 0; column < table->end; column++) has_numbers |= holds_numbers(&table->columns[column]);
  FOR_EACH_CELL(cell, column, top) {
    const long value = cell[strspn(cell, "0123456789")] ? -1 : strtol(cell, NULL, 10);
    years &= !tgi_decimal_evidence(cell) || (value >= 1800 && value < 2200);
    counts &= !*cell || (value == column - top->first && fits(table, top) && table->columns[column].decimal);
  }
  const row_kind kind = kind_of_row(table, top);
  if (!table->options.header && (has_numbers || (!name && table->row_count > 1))) {
    const char *doubt = kind == MIXED_ROW || is_title(table, top) ? "it mixes words with numbers or gaps" : NULL;
    if (counts || !has_numbers) doubt = counts ? "it counts from 0" : "no column holds numbers";
    return !doubt || !fits(table, top) || REFUSE(table, HEADER_OR_DATA, top->line, doubt);
  }
  table->header = top;
  if (top == table->rows) return true;  // or else the line above could be a header that lacks some names
  const bool in_doubt = (kind == DATA_ROW && !years && !counts) || (top[-1].is_comment && fits(table, top - 1));
  return !in_doubt || REFUSE(table, TWO_HEADERS, top[-1].line, top->line);
}

// Returns the first row of data.
static csv_row *find_header(csv_table *table) {
  const tg_csv_options *options = &table->options;
  const char *name = NULL;  // a chosen one that cannot be a column's number
  for (int i = options->column_count - 1; i >= 0; i--) {
    const char *each = options->columns[i];
    if (each[strspn(each, "0123456789")] || strtoll(each, NULL, 10) > table->end) name = each;
  }
  csv_row *top = table->rows, *row = top, *last = sample_end(table) - 1;
  while (row < last && (!fits(table, row) || is_title(table, row) || row->is_comment)) row++;
  tgi_survey_columns(table, row + (last + 1 - row) / 2, last + 1);  // these are too far down to be titles
  if (options->header != TG_CSV_NO && row > top && fits(table, row)) head_row_names(table, row - 1);
  for (; top < last && (top->is_comment || is_title(table, top)); top++) {
    const bool may_be_row = fits(table, top) && holds_text(&table->columns[top->first]) && top->line + 1 == top[1].line;
    if (may_be_row && !top->is_comment && !name && options->header != TG_CSV_YES) break;  // whose other cells are empty
  }
  if (options->header == TG_CSV_NO) return top;
  if (find_row_of_names(table, name) && !table->header) judge_first_row(table, top, name);
  return table->header && !(table->header->is_comment && table->header < top) ? table->header + 1 : top;
}

// ---- The whole ----

static bool check_row(const csv_table *table, const csv_row *row) {
  static const char *const FAULTS[] = {
      [STRAY_QUOTE] = "has a stray quote; put its cell in quotes and double that one, or set the option delimiter",
      [OPEN_QUOTE] = "opens a quote that is not closed at the end of a cell",
      [TOO_LONG] = "starts a row that is longer than 16 MiB; is a quote left open?"};
  if (row->fault) return REFUSE(table, "line %d %s", row->line, FAULTS[row->fault]);
  if (fits(table, row)) return true;
  const int count = row->count < table->end ? row->count : row->end;
  const bool is_top = row == (table->header ? table->header : table->rows);
  const char *remedy = is_top ? "; name each column, or if it is a title, set the option skip_lines" : "";
  if (table->end == 1 && table->delimiter == ',') remedy = "; if the commas are decimal ones, set the option decimal";
  return REFUSE(table, "line %d has %d cell%s, but the table has %d column%s%s", row->line, count,
                count == 1 ? "" : "s", table->end, table->end == 1 ? "" : "s", remedy);
}

bool tgi_find_table(csv_table *table) {
  if (!(table->delimiter = table->options.delimiter) && !find_delimiter(table)) return false;
  const int cells = table->first = (int)usual_rows(table, table->delimiter).cells;
  if (!tgi_split_rows(table, table->delimiter, MOST_ROWS)) return false;
  int above_footer = table->row_count;  // NumPy's, which cannot be rows if it is below numbers
  while (above_footer && table->rows[above_footer - 1].is_comment) above_footer--;
  if (above_footer && tgi_decimal_evidence(table->rows[above_footer - 1].cells)) table->row_count = above_footer;
  for (const csv_row *row = table->rows; row < sample_end(table); row++) {
    if (row->count != cells || row->is_comment) continue;
    table->end = (int)larger(table->end, row->end);
    if (row->filled > 1 || table->first == cells) table->first = (int)smaller(table->first, row->first);
  }
  if (table->end > MOST_COLUMNS) return REFUSE(table, "it has %d columns; the limit is %d", table->end, MOST_COLUMNS);
  if (!table->end && table->row_count && table->rows->fault) return check_row(table, table->rows);
  if (!table->end) return REFUSE(table, "it has no rows, or none within %d lines of the top", SAMPLE_ROWS);
  if (!(table->columns = tgi_csv_memory(table, table->end, sizeof *table->columns))) return false;

  csv_row *top = find_header(table);
  table->row_count -= (int)(top - table->rows) + (table->options.totals == TG_CSV_YES);
  const int above = top > table->rows ? top[-1].line : 0;
  table->rows = top;
  if (failed(table->in.tape) || (table->header && !check_row(table, table->header))) return false;
  table->first = table->header ? table->header->first : table->end - 1;
  for (const csv_row *row = top; row < top + table->row_count; row++) {
    if (!check_row(table, row)) return false;
    table->first = (int)smaller(table->first, row->first);
  }
  return table->row_count > 0 || REFUSE(table, "it has no data below line %d", above);
}
