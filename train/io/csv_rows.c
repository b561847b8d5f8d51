// The text of a CSV file, and its rows.
#include <csv.h>

#include "engine/shape.h"
#include "train/io/csv.h"

// ---- Memory ----

struct csv_memory {
  _Alignas(max_align_t) csv_memory *older;
  size_t bytes;
};

static void *take_memory(csv_table *table, size_t bytes) {
  csv_memory *taken = tgi_allocate(table->in.tape, sizeof *taken + bytes);
  if (!taken) return NULL;
  *taken = (csv_memory){table->memory, sizeof *taken + bytes};
  table->memory = taken;
  return taken + 1;
}

void *tgi_csv_memory(csv_table *table, int64_t count, size_t element_size) {
  void *memory = take_memory(table, (size_t)count * element_size);
  return memory ? memset(memory, 0, (size_t)count * element_size) : NULL;
}

static void free_memory(tg_tape *tape, csv_memory **list) {
  while (*list) {
    csv_memory *newest = *list;
    *list = newest->older;
    tgi_release(tape, newest, newest->bytes);
  }
}

void tgi_free_csv_memory(csv_table *table) { free_memory(table->in.tape, &table->memory); }

// ---- The text ----

// The length of a gzip file's text is not known until it is read, so the room doubles.
static bool read_whole(csv_table *table) {
  for (int64_t room = table->in.size + 1; table->in.size <= LARGEST_CSV; room = smaller(2 * room, LARGEST_CSV + 1)) {
    char *text = take_memory(table, (size_t)room);
    if (!text) return false;
    if (table->length) memcpy(text, table->text, table->length);
    free_memory(table->in.tape, &table->memory->older);
    table->text = text;
    table->length += tgi_read_some(&table->in, text + table->length, (size_t)room - table->length);
    if (table->length > LARGEST_CSV) break;
    if (table->length == (size_t)room) continue;
    text[table->length] = '\0';
    return !failed(table->in.tape);
  }
  return tgi_refuse_file(&table->in, "it is larger than the limit of 1 GiB for CSV; split it, or convert it to NPY");
}

static bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

// With its ending: LF, CR LF or CR.
static size_t line_length(const char *line) {
  const size_t length = strcspn(line, "\r\n");
  return length + (starts_with(line + length, "\r\n") ? 2 : line[length] != '\0');
}

bool tgi_read_csv_text(csv_table *table) {
  if (!read_whole(table)) return false;
  const char *text = table->text;
  if (starts_with(text, "PK\3\4") || starts_with(text, "\xD0\xCF\x11\xE0")) {
    return tgi_refuse_file(&table->in, "it is a workbook or a zip archive, not CSV; save it as CSV");
  }
  if (starts_with(text, "\xFF\xFE") || starts_with(text, "\xFE\xFF") || strlen(text) < table->length) {
    return tgi_refuse_file(&table->in, "it is UTF-16 or binary; save it as CSV in UTF-8");
  }
  while (starts_with(text, "\uFEFF")) text += strlen("\uFEFF");
  if (starts_with(text, "sep=") && strcspn(text, "\r\n") == 5 && !table->options.skip_lines) {
    table->options.skip_lines = 1;  // a note for Excel, which names the delimiter
    if (!table->options.delimiter && strchr(",;\t|:^~", text[4])) table->options.delimiter = text[4];
  }
  for (int i = 0; i < table->options.skip_lines && *text; i++) text += line_length(text);
  table->length -= (size_t)(text - table->text);
  table->text = text;

  int lines = 0;
  for (const char *line = text; *line; line += line_length(line)) lines += *line != '\r' && *line != '\n';
  if (lines > MOST_ROWS) return tgi_refuse_file(&table->in, "it has %d lines; the limit is %d", lines, MOST_ROWS);
  table->cell_space = take_memory(table, table->length + 1);  // each cell's zero stands in for what follows the cell
  table->rows = table->cell_space ? take_memory(table, (size_t)lines * sizeof(csv_row)) : NULL;
  return table->rows != NULL;
}

// ---- Rows ----

typedef struct {
  struct csv_parser parser;
  char *out;
  csv_row row;
  bool row_ended;
} splitter;

// Control characters and spaces, with the no-break one that comes from web pages.
static void trim(const char **cell, size_t *length) {
  const char *start = *cell, *end = start + *length;
  for (;;) {
    if (start < end && (unsigned char)*start <= ' ') {
      start++;
    } else if (start < end && (unsigned char)end[-1] <= ' ') {
      end--;
    } else if (end - start >= 2 && memcmp(start, "\u00A0", 2) == 0) {
      start += 2;
    } else if (end - start >= 2 && memcmp(end - 2, "\u00A0", 2) == 0) {
      end -= 2;
    } else {
      break;
    }
  }
  *cell = start;
  *length = (size_t)(end - start);
}

static void on_cell(void *text, size_t length, void *context) {
  splitter *split = context;
  const char *cell = text;
  trim(&cell, &length);
  if (!length && csv_get_delim(&split->parser) == ' ') return;  // a run of spaces is one delimiter
  memcpy(split->out, cell, length);
  split->out[length] = '\0';
  split->out += length + 1;
  csv_row *row = &split->row;
  if (length && !row->filled++) row->first = row->count;
  if (length) row->end = row->count + 1;
  row->count++;
}

static void on_row(int ending, void *context) {
  (void)ending;
  ((splitter *)context)->row_ended = true;
}

// Feeds libcsv a line at a time until a row ends. Returns the text after it, or null if nothing more can be split.
static const char *split_row(splitter *split, const char *text, int *line) {
  split->row = (csv_row){.cells = split->out, .line = *line};
  split->row_ended = false;
  const char *const start = text;
  row_fault fault = WELL_FORMED;
  while (!fault && !split->row_ended && *text) {
    const size_t length = line_length(text);
    if (text + length - start > LONGEST_ROW) {
      fault = TOO_LONG;
    } else if (csv_parse(&split->parser, text, length, on_cell, on_row, split) != length) {
      fault = text == start ? STRAY_QUOTE : OPEN_QUOTE;
    }
    text += length;
    ++*line;
  }
  if (!fault && !split->row_ended && csv_fini(&split->parser, on_cell, on_row, split)) fault = OPEN_QUOTE;
  if (fault) split->row = (csv_row){.line = split->row.line, .fault = fault};
  return fault == WELL_FORMED || fault == STRAY_QUOTE ? text : NULL;
}

static void start_parser(splitter *split, char delimiter) {
  enum { GROWTH = 64 << 10 };
  csv_init(&split->parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  csv_set_delim(&split->parser, (unsigned char)delimiter);
  csv_set_blk_size(&split->parser, GROWTH);
}

bool tgi_split_rows(csv_table *table, char delimiter, int most) {
  splitter split = {.out = table->cell_space};
  start_parser(&split, delimiter);
  table->row_count = 0;
  const char *text = table->text;
  for (int line = *text ? table->options.skip_lines + 1 : 0; text && *text && table->row_count < most;) {
    text = split_row(&split, text, &line);
    if (csv_error(&split.parser) == CSV_ENOMEM) {
      tgi_fail(table->in.tape, TG_ERROR_MEMORY, "out of memory for a CSV cell");
      break;
    }
    if (split.row.filled || split.row.fault) table->rows[table->row_count++] = split.row;
    if (!split.row.fault) continue;
    csv_free(&split.parser);  // a title may hold a stray quote, so the rows after it still count
    start_parser(&split, delimiter);
  }
  csv_free(&split.parser);
  return !failed(table->in.tape);
}
