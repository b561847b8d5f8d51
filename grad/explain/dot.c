// A story as a Graphviz graph. Values are black and adjoints red, and each edge bears what goes back along it.
#include "engine/support/markup.h"
#include "grad/explain/story.h"

#define ADJOINT_COLOUR "#b3261e"

// Inside an HTML-like label, where Graphviz also expands backslash sequences such as \N.
static void write_escaped(const char *text, FILE *out) {
  while (*text) {
    char character[5] = {*text++};
    for (int i = 1; i < 4 && (*text & 0xC0) == 0x80 && *character & 0x80; i++) character[i] = *text++;
    if (*character == '\n') {
      fputs("<br/>", out);
    } else {
      tgi_put_markup_text(out, *character == '\\' ? "\\\\" : character);
    }
  }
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
  const char *note = e->kind == ENTRY_FOLD ? s->fold_note : e->note;
  if (note) write_equation("\n", "", note, out);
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
    if (c->warns) write_equation(" \n", " ", c->note, out);
    fputs(" >]", out);
  }
  fputs(";\n", out);
}

void tgi_write_dot(const story *s, FILE *out) {
  fputs(
      "digraph tape {\n"
      "  graph [rankdir=LR, nodesep=0.35, ranksep=0.25, pad=0.15];\n"
      "  node [shape=box, style=\"rounded,filled\", color=\"#6b7280\", fontname=Helvetica, fontsize=12];\n"
      "  edge [color=\"#6b7280\", arrowsize=0.7, fontname=Helvetica, fontsize=11, fontcolor=\"" ADJOINT_COLOUR "\"];\n",
      out);
  for (int i = 0; i < s->entry_count; i++) write_node(s, i, out);
  for (int i = 0; i < s->edge_count; i++) write_edge(s, &s->edges[i], out);
  fputs("}\n", out);
}
