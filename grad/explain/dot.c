// A story as a Graphviz graph. Values are black and adjoints red, and each edge bears what goes back along it.
#include <limits.h>

#include "engine/support/markup.h"
#include "grad/explain/story.h"

#define ADJOINT_COLOUR "#b3261e"

enum { NOTE_WIDTH = 60, CAPTION_WIDTH = 100 };

// Inside an HTML-like label, where Graphviz also expands backslash sequences such as \N. A line breaks at the first
// space past `width` characters.
static void write_wrapped(const char *text, int width, FILE *out) {
  for (int column = 0; *text; column++) {
    char character[5] = {*text++};
    for (int i = 1; i < 4 && (*text & 0xC0) == 0x80 && *character & 0x80; i++) character[i] = *text++;
    if (*character == '\n' || (*character == ' ' && column >= width)) {
      column = 0;
      fputs("<br/>", out);
    } else {
      tgi_put_markup_text(out, *character == '\\' ? "\\\\" : character);
    }
  }
}

static void write_escaped(const char *text, FILE *out) { write_wrapped(text, INT_MAX, out); }

// On lines of its own, if there is one.
static void write_note(const char *note, int width, FILE *out) {
  if (!note) return;
  fputs("<br/>", out);
  write_wrapped(note, width, out);
}

static void write_equation(const char *left, const char *sign, const char *right, FILE *out) {
  write_escaped(left, out);
  fputs(sign, out);
  write_escaped(right, out);
}

static void write_node(const story *s, int index, FILE *out) {
  static const char *const FILLS[] = {[ENTRY_CONSTANT] = "#f1f3f5",
                                      [ENTRY_VARIABLE] = "#dcebff",
                                      [ENTRY_OPERATION] = "white",
                                      [ENTRY_FOLD] = "#fff6dd"};
  const entry *e = &s->entries[index];
  fprintf(out, "  n%d [fillcolor=\"%s\", label=<", index, FILLS[e->kind]);
  write_escaped(e->name, out);
  if (e->formula) write_equation(e->value ? " =" : ":", " ", e->formula, out);
  if (e->value) write_equation(e->formula ? "\n" : " ", "= ", e->value, out);
  write_note(e->kind == ENTRY_FOLD ? s->fold_note : e->note, NOTE_WIDTH, out);
  if (e->adjoint) {
    fputs("<br/><font color=\"" ADJOINT_COLOUR "\">", out);
    write_equation(e->adjoint_name, " = ", e->adjoint, out);
    fputs("</font>", out);
  }
  fputs(">];\n", out);
}

static void write_edge(const story *s, const edge *e, FILE *out) {
  fprintf(out, "  n%d -> n%d", e->from, e->to);
  if (e->contribution >= 0) {
    const contribution *c = &s->contributions[e->contribution];
    fputs(" [label=< ", out);
    write_equation(c->target, " += ", c->formula, out);
    if (c->share) write_equation(" \n", " = ", c->share, out);
    if (c->warns) write_note(c->note, NOTE_WIDTH, out);
    fputs(" >]", out);
  }
  fputs(";\n", out);
}

// What the graph is of, and the conclusions if the nodes alone do not tell them.
static void write_caption(const story *s, FILE *out) {
  bool needs_conclusions = s->problem != NULL;
  for (int i = 0; i < s->conclusion_count; i++) needs_conclusions |= s->conclusions[i].note != NULL;
  if (!s->title && !needs_conclusions) return;
  fputs("  graph [labelloc=t, fontname=Helvetica, fontsize=14, label=< ", out);
  if (s->title) write_wrapped(s->title, CAPTION_WIDTH, out);
  write_note(s->lead, CAPTION_WIDTH, out);
  write_note(s->problem, CAPTION_WIDTH, out);
  for (int i = 0; needs_conclusions && i < s->conclusion_count; i++) {
    const conclusion *each = &s->conclusions[i];
    fputs("<br/><font color=\"" ADJOINT_COLOUR "\">", out);
    write_equation(each->label, " = ", each->value, out);
    if (each->note) write_equation(" (", "", each->note, out);
    fputs(each->note ? ")</font>" : "</font>", out);
  }
  fputs("<br/> >];\n", out);
}

void tgi_write_dot(const story *s, FILE *out) {
  fputs(
      "digraph tape {\n"
      "  graph [rankdir=LR, nodesep=0.35, ranksep=0.25, pad=0.15];\n"
      "  node [shape=box, style=\"rounded,filled\", color=\"#6b7280\", fontname=Helvetica, fontsize=12];\n"
      "  edge [color=\"#6b7280\", arrowsize=0.7, fontname=Helvetica, fontsize=11, fontcolor=\"" ADJOINT_COLOUR "\"];\n",
      out);
  write_caption(s, out);
  for (int i = 0; i < s->entry_count; i++) write_node(s, i, out);
  for (int i = 0; i < s->edge_count; i++) write_edge(s, &s->edges[i], out);
  fputs("}\n", out);
}
