// A story as plain text.
#include <inttypes.h>
#include <string.h>

#include "grad/explain/story.h"

static void write_note(const char *note, FILE *out) {
  while (note && *note) {
    const int length = (int)strcspn(note, "\n");
    fprintf(out, "    (%.*s)\n", length, note);
    note += length + (note[length] == '\n');
  }
}

static void write_entry(const entry *e, FILE *out) {
  if (e->kind == ENTRY_FOLD) {
    fprintf(out, "  %s: %s\n", e->name, e->formula);
  } else if (e->formula) {
    fprintf(out, "  %s = %s = %s\n", e->name, e->formula, e->value);
  } else {
    fprintf(out, "  %s = %s%s\n", e->name, e->value, e->kind == ENTRY_CONSTANT ? "  (constant)" : "");
  }
  write_note(e->note, out);
}

static void write_contribution(const contribution *c, FILE *out) {
  fprintf(out, "  %s += %s", c->target, c->formula);
  if (c->factors) fprintf(out, " = %s", c->factors);
  if (c->share) fprintf(out, " = %s", c->share);
  if (c->total) fprintf(out, "  (%s is now %s)", c->target, c->total);
  fputc('\n', out);
  write_note(c->note, out);
}

static void write_conclusions(const char *heading, const conclusion *list, int count, FILE *out) {
  if (count) fprintf(out, "\n%s\n", heading);
  for (const conclusion *each = list; count--; each++) {
    fprintf(out, "  %s = %s", each->label, each->value);
    if (each->note) fprintf(out, "  (%s)", each->note);
    fputc('\n', out);
  }
}

void tgi_write_text(const story *s, FILE *out) {
  if (s->lead) fprintf(out, "%s\n\n", s->lead);
  fputs("Forward\n", out);
  for (int i = 0; i < s->entry_count; i++) write_entry(&s->entries[i], out);
  if (s->problem) fprintf(out, "\n%s\n", s->problem);
  fprintf(out, "\nReverse: %s\n", s->seed_note);
  const entry *y = &s->entries[s->entry_count - 1];
  if (y->adjoint) fprintf(out, "  %s = %s\n", y->adjoint_name, y->adjoint);
  for (int i = 0; i < s->contribution_count; i++) write_contribution(&s->contributions[i], out);
  write_note(s->fold_note, out);
  write_conclusions(s->heading, s->conclusions, s->conclusion_count, out);
  if (y->adjoint && s->unlisted_variables)
    fprintf(out, "  ... and %" PRId64 " more variables\n", s->unlisted_variables);
  write_conclusions("By each variable alone", s->own_derivatives, s->own_derivative_count, out);
}
