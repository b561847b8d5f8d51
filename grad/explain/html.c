// A story as a page: the files of page/, with the story inside them as JSON.
#include <inttypes.h>
#include <string.h>

#include "engine/support/markup.h"
#include "grad/explain/story.h"

// The build makes this from page/.
extern const unsigned char tgi_explain_page[];
#define TITLE_SLOT "TITLE"
#define STORIES_SLOT "\"STORIES\""

// With every < escaped, no label can end the script element that the JSON stands in.
static void write_string(const char *text, FILE *out) {
  fputc('"', out);
  for (; *text; text++) {
    if ((unsigned char)*text < ' ' || strchr("<>&\"\\", *text)) {
      fprintf(out, "\\u%04x", *text);
    } else {
      fputc(*text, out);
    }
  }
  fputc('"', out);
}

// Any but an object's first. A null text leaves it out.
static void write_field(const char *key, const char *text, FILE *out) {
  if (!text) return;
  fprintf(out, ", \"%s\": ", key);
  write_string(text, out);
}

static void write_entry(const entry *e, FILE *out) {
  static const char *const KINDS[] = {[ENTRY_CONSTANT] = "constant",
                                      [ENTRY_VARIABLE] = "variable",
                                      [ENTRY_OPERATION] = "operation",
                                      [ENTRY_FOLD] = "fold"};
  fprintf(out, "{\"kind\": \"%s\", \"warns\": %s", KINDS[e->kind], e->warns ? "true" : "false");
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
  write_field("point", s->point, out);
  write_field("lead", s->lead, out);
  write_field("problem", s->problem, out);
  write_field("heading", s->heading, out);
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
  fputs("],\n\"conclusions\": [", out);
  for (int i = 0; i < s->conclusion_count; i++) {
    fprintf(out, "%s\n{\"label\": ", i ? "," : "");
    write_string(s->conclusions[i].label, out);
    write_field("value", s->conclusions[i].value, out);
    write_field("note", s->conclusions[i].note, out);
    fputc('}', out);
  }
  fputs("]}", out);
}

// Numbers go in strings, since JSON has no NaN and the locale may have a decimal comma.
static void write_curve(const page *p, FILE *out) {
  const curve *c = p->curve;
  fprintf(out, ",\n\"curve\": {\"scale\": \"%.17g %.17g\"", c->low, c->high);
  write_field("along", p->along, out);
  write_field("name", p->curve_name, out);
  write_field("slopeName", p->slope_name, out);
  fputs(",\n\"points\": [", out);
  for (int64_t i = 0; i < c->count; i++) fprintf(out, "%s\"%.17g %.17g\"", i ? ", " : "", c->x[i], c->y[i]);
  fputs("],\n\"tangents\": [", out);
  for (int i = 0; i < p->count; i++) {
    const story *s = &p->stories[i];
    fprintf(out, "%s\"%.17g %.17g %.17g\"", i ? ", " : "", s->x, s->y, s->slope);
  }
  fputs("]}", out);
}

// Writes the page from `rest` up to a slot, and returns what follows that.
static const char *write_up_to(const char *rest, const char *slot, FILE *out) {
  const char *found = strstr(rest, slot);
  fwrite(rest, 1, (size_t)(found - rest), out);
  return found + strlen(slot);
}

void tgi_write_html(const page *p, FILE *out) {
  const story *first = p->stories;
  const entry *y = &first->entries[first->entry_count - 1];
  const char *rest = (const char *)tgi_explain_page;
  for (int i = 0; i < 2; i++) {  // the tab, then the heading
    rest = write_up_to(rest, TITLE_SLOT, out);
    tgi_put_markup_text(out, first->title ? first->title : y->name);
    if (first->title || !y->formula) continue;
    fputs(" = ", out);
    tgi_put_markup_text(out, y->formula);
  }
  rest = write_up_to(rest, STORIES_SLOT, out);
  fprintf(out, "{\"opensAt\": %d", p->opens_at);
  write_field("hint", p->hint, out);
  if (p->curve) write_curve(p, out);
  fputs(",\n\"stories\": [", out);
  for (int i = 0; i < p->count; i++) {
    fputs(i ? ",\n" : "\n", out);
    write_story(&p->stories[i], out);
  }
  fputs("]}", out);
  fputs(rest, out);
}
