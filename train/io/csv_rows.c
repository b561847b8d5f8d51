// The text of a CSV file, and its rows.
#include <csv.h>
#include <iconv.h>

#include "train/io/csv.h"

enum { LARGEST_CSV = 1 << 30, LONGEST_ROW = 16 << 20 };

struct csv_memory {
  _Alignas(max_align_t) struct csv_memory *older;
  size_t bytes;
};

void *tgi_csv_memory(csv_table *table, int64_t count, size_t element_size) {
  const size_t bytes = sizeof *table->memory + (size_t)count * element_size;
  struct csv_memory *taken = tgi_allocate(table->in.tape, bytes);
  if (!taken) return NULL;
  *taken = (struct csv_memory){table->memory, bytes};
  table->memory = taken;
  return memset(taken + 1, 0, bytes - sizeof *taken);
}

void tgi_free_csv_memory(tg_tape *tape, struct csv_memory **list) {
  for (struct csv_memory *newest = *list; newest; newest = *list) {
    *list = newest->older;
    tgi_release(tape, newest, newest->bytes);
  }
}

// ---- The text ----

// The length of a gzip file's text is not known until it is read, so the room doubles.
static char *read_whole(csv_table *table, size_t *length) {
  char *text = NULL;
  for (int64_t room = table->in.size + 1; larger(table->in.size, (int64_t)*length) <= LARGEST_CSV;
       room = smaller(2 * room, LARGEST_CSV + 1)) {
    char *wider = tgi_csv_memory(table, room, 1);
    if (!wider) return NULL;
    text = text ? memcpy(wider, text, *length) : wider;
    tgi_free_csv_memory(table->in.tape, &table->memory->older);
    *length += tgi_read_some(&table->in, text + *length, (size_t)room - *length);
    if (*length < (size_t)room) return failed(table->in.tape) ? NULL : text;
  }
  REFUSE(table, "it is larger than the limit of 1 GiB for CSV; split it, or convert it to NPY");
  return NULL;
}

static char *as_utf8(csv_table *table, char *bytes, size_t *length) {
  const char *encoding = table->options.encoding;
  iconv_t convert = iconv_open("UTF-8", encoding);
  if ((intptr_t)convert == -1) {
    tgi_fail(table->in.tape, TG_ERROR_ARGUMENT, "the option encoding is \"%s\", which iconv lacks", SHOWN(encoding));
    return NULL;
  }
  size_t left = *length, room = 3 * left;
  char *text = tgi_csv_memory(table, (int64_t)room + 1, 1), *out = text;
  if (text && (iconv(convert, &bytes, &left, &out, &room) || iconv(convert, NULL, NULL, &out, &room))) {  // and flush
    REFUSE(table, "byte %zu is not %s; correct the option encoding", *length - left + 1, SHOWN(encoding));
  }
  iconv_close(convert);
  *length = (size_t)(out - text);
  return failed(table->in.tape) ? NULL : text;
}

static bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

// With its ending: LF, CR LF or CR.
static size_t line_length(const char *line) {
  const size_t length = strcspn(line, "\r\n");
  return length + (starts_with(line + length, "\r\n") ? 2 : line[length] != '\0');
}

bool tgi_read_csv_text(csv_table *table) {
  size_t length = 0;
  char *text = tgi_check_kind(&table->in, "a CSV file") ? read_whole(table, &length) : NULL;
  if (text && table->options.encoding) text = as_utf8(table, text, &length);
  if (!text) return false;
  if (strlen(text) < length)
    return REFUSE(table, "it has a NUL byte; if it is UTF-16, set the option encoding to that");
  while (starts_with(text, "\uFEFF")) text += strlen("\uFEFF");
  if (starts_with(text, "sep=") && strcspn(text, "\r\n") == 5 && !table->options.skip_lines) {
    table->options.skip_lines = 1;  // a note for Excel, which names the delimiter
    if (!table->options.delimiter && strchr(",;\t|:^~", text[4])) table->options.delimiter = text[4];
  }
  for (int i = 0; i < table->options.skip_lines && *text; i++) text += line_length(text);
  table->text = text;

  int lines = 0;
  for (const char *line = text; *line; line += line_length(line)) lines += *line != '\r' && *line != '\n';
  if (lines > MOST_ROWS) return REFUSE(table, "it has %d lines; the limit is %d", lines, MOST_ROWS);
  table->cell_space = tgi_csv_memory(table, (int64_t)strlen(text) + 2, 1);  // a zero before and after each cell
  table->rows = table->cell_space ? tgi_csv_memory(table, lines, sizeof(csv_row)) : NULL;
  return table->rows != NULL;
}

// ---- Rows ----

typedef struct {
  const char *text;
  char *out;
  int line;
  csv_row row;
  struct csv_parser parser;
  bool row_ended;
} splitter;

// `text` is null for an empty cell that is not in quotes. Control characters and spaces, no-break too, are trimmed.
static void on_cell(void *text, size_t length, void *context) {
  splitter *split = context;
  csv_row *row = &split->row;
  const unsigned char *cell = text ? text : "", *end = cell + length;
  while (cell < end && (*cell <= ' ' || (end - cell > 1 && !memcmp(cell, "\u00A0", 2)))) cell += 1 + (*cell > ' ');
  while (cell < end && (end[-1] <= ' ' || (end - cell > 1 && !memcmp(end - 2, "\u00A0", 2))))
    end -= 1 + (end[-1] > ' ');
  // A run of spaces is one delimiter, and the # of a comment is no cell.
  if (csv_get_delim(&split->parser) == ' ' && (!text || (row->is_comment && !row->count && *cell == '#'))) return;
  split->out = (char *)memcpy(split->out, cell, (size_t)(end - cell)) + (end - cell);
  *split->out++ = '\0';
  if (end > cell && !row->filled++) row->first = row->count;
  if (end > cell) row->end = row->count + 1;
  row->count++;
}

static void on_row(int ending __attribute__((unused)), void *split) { ((splitter *)split)->row_ended = true; }

// R writes \" for a quote inside quotes, where libcsv knows only "".
static bool feed(splitter *split, const char *text, size_t length, bool escapes) {
  for (size_t at = 0, step = escapes ? 1 : length; at < length; at += step) {
    const char *piece = escapes && starts_with(text + at, "\\\"") ? "\"" : text + at;
    if (csv_parse(&split->parser, piece, step, on_cell, on_row, split) != step) return false;
  }
  return true;
}

// Feeds libcsv a line at a time until a row ends. Each row starts afresh, since a title may hold a stray quote.
static splitter split_row(tg_tape *tape, const splitter *before, char delimiter, bool escapes) {
  const char *const start = before->text, *opening = start + strspn(start, " ");
  const bool is_comment = *opening == '#' && strchr(" \r\n", opening[1]);
  splitter split = {start, before->out, before->line};
  split.row = (csv_row){split.out, split.line, .starts_quoted = *opening == '"', .is_comment = is_comment};
  csv_init(&split.parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
  csv_set_delim(&split.parser, (unsigned char)delimiter);
  unsigned char fault = 0;
  for (size_t length = 0; !fault && !split.row_ended && *split.text; split.text += length, split.line++) {
    length = line_length(split.text);
    csv_set_blk_size(&split.parser, (size_t)(split.text - start) + length + 1);
    if (split.text + length - start > LONGEST_ROW) fault = TOO_LONG;
    if (!fault && !feed(&split, split.text, length, escapes)) fault = split.text == start ? STRAY_QUOTE : OPEN_QUOTE;
  }
  if (csv_error(&split.parser) == CSV_ENOMEM) tgi_fail(tape, TG_ERROR_MEMORY, "out of memory for a CSV cell");
  if (!fault && !split.row_ended && csv_fini(&split.parser, on_cell, on_row, &split)) fault = OPEN_QUOTE;
  csv_free(&split.parser);
  if (fault)
    split.row =
        (csv_row){before->out - 1, before->line, .fault = fault, .is_comment = is_comment && fault < OPEN_QUOTE};
  return fault == STRAY_QUOTE && !escapes && !is_comment && !failed(tape) ? split_row(tape, before, delimiter, true)
                                                                          : split;
}

bool tgi_split_rows(csv_table *table, char delimiter, int most) {
  splitter at = {table->text, table->cell_space + 1, *table->text ? table->options.skip_lines + 1 : 0};
  for (table->row_count = 0;
       *at.text && at.row.fault < OPEN_QUOTE && table->row_count < most && !failed(table->in.tape);) {
    at = split_row(table->in.tape, &at, delimiter, false);
    const bool is_empty_cell = at.row.count == 1 && at.row.starts_quoted;  // "" alone is not a blank line
    if (at.row.filled || at.row.fault || is_empty_cell) table->rows[table->row_count++] = at.row;
  }
  return !failed(table->in.tape);
}
