// A story as a page: the files of page/, with the story inside them as JSON.
#include <inttypes.h>
#include <string.h>

#include "grad/explain/story.h"

// The build makes this from page/.
extern const unsigned char tgi_explain_page[];
#define STORY_SLOT "\"STORY\""

// With every < escaped, no label can end the script element that the JSON stands in.
static void write_field(const char *key, const char *text, FILE *out) {
  if (!text) return;
  fprintf(out, ", \"%s\": \"", key);
  for (; *text; text++) {
    if (strchr("<>&\"\\\n", *text)) {
      fprintf(out, "\\u%04x", *text);
    } else {
      fputc(*text, out);
    }
  }
  fputc('"', out);
}

static void write_entry(const entry *e, FILE *out) {
  static const char *const KINDS[] = {[ENTRY_CONSTANT] = "constant",
                                      [ENTRY_VARIABLE] = "variable",
                                      [ENTRY_OPERATION] = "operation",
                                      [ENTRY_FOLD] = "fold"};
  fprintf(out, "{\"kind\": \"%s\"", KINDS[e->kind]);
  write_field("name", e->name, out);
  write_field("formula", e->formula, out);
  write_field("value", e->value, out);
  write_field("adjointName", e->adjoint_name, out);
  write_field("adjoint", e->adjoint, out);
  write_field("note", e->note, out);
  fputc('}', out);
}

static void write_contribution(const contribution *c, FILE *out) {
  fprintf(out, "{\"edge\": %d, \"warns\": %s", c->edge, c->warns ? "true" : "false");
  write_field("target", c->target, out);
  write_field("formula", c->formula, out);
  write_field("factors", c->factors, out);
  write_field("slope", c->slope, out);
  write_field("share", c->share, out);
  write_field("total", c->total, out);
  write_field("note", c->note, out);
  fputc('}', out);
}

static void write_story(const story *s, FILE *out) {
  fprintf(out, "{\"unlistedVariables\": %" PRId64, s->unlisted_variables);
  write_field("seedNote", s->seed_note, out);
  write_field("foldNote", s->fold_note, out);
  fputs(",\n\"entries\": [", out);
  for (int i = 0; i < s->entry_count; i++) {
    fputs(i ? ",\n" : "\n", out);
    write_entry(&s->entries[i], out);
  }
  fputs("],\n\"edges\": [", out);
  for (int i = 0; i < s->edge_count; i++) {
    fprintf(out, "%s\n{\"from\": %d, \"to\": %d}", i ? "," : "", s->edges[i].from, s->edges[i].to);
  }
  fputs("],\n\"contributions\": [", out);
  for (int i = 0; i < s->contribution_count; i++) {
    fputs(i ? ",\n" : "\n", out);
    write_contribution(&s->contributions[i], out);
  }
  fputs("]}", out);
}

void tgi_write_html(const story *s, FILE *out) {
  const char *page = (const char *)tgi_explain_page, *slot = strstr(page, STORY_SLOT);
  fwrite(page, 1, (size_t)(slot - page), out);
  write_story(s, out);
  fputs(slot + strlen(STORY_SLOT), out);
}
